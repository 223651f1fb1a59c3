/* The calls without a GEMM, in every type, size, layout and kind of memory. */
#include "elements.h"
#include "script.h"
#include "suite.h"

static void check_both_sizes(rig_t *rig, case_t c)
{
    c.count = small_case(c.call, c.type).count;
    check_case(rig, c);
    c.count = large_case(c.call, c.type).count;
    check_case(rig, c);
}

static void every_reduction(void)
{
    rig_t rig = rig_open();
    for (shunt_type_t type = 0; type <= SHUNT_FP64; type++) {
        for (shunt_op_t op = 0; op <= SHUNT_MAX; op++) {
            check_both_sizes(&rig, (case_t){ALLREDUCE, type, .op = op});
            check_both_sizes(&rig, (case_t){REDUCE_SCATTER, type, op, .shape = UNEVEN});
        }
    }
    rig_close(&rig);
}

static void every_type_moves(void)
{
    static const call_t calls[] = {ALLGATHERV, ALLTOALLV, PIPELINED, RING};
    rig_t rig = rig_open();
    for (shunt_type_t type = 0; type <= SHUNT_FP64; type++) {
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            check_both_sizes(&rig, (case_t){calls[i], type, .shape = UNEVEN});
    }
    rig_close(&rig);
}

static void around_the_packet_limit(void)
{
    static const size_t counts[] = {0, 1, PACKET_LIMIT / 2, PACKET_LIMIT / 2 + 1};
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            check_case(&rig, (case_t){call, SHUNT_BF16, .count = counts[i]});
    }
    rig_close(&rig);
}

static void small_calls_are_one_kernel(void)
{
    static const call_t calls[] = {ALLREDUCE, ALLGATHERV, REDUCE_SCATTER, ALLTOALLV, RING};
    if (!sim || best_route_is("nccl")) {
        skip("only the simulated driver counts launches, and not NCCL's");
        return;
    }
    rig_t rig = rig_open();
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        long before = sim->launches();
        check_eagerly(&rig, (case_t){calls[i], SHUNT_FP32, .count = PACKET_LIMIT / 4});
        check_eagerly(&rig, (case_t){calls[i], SHUNT_INT8, .count = 3, .is_misaligned = true});
        EXPECT(sim->launches() == before + 2);
    }
    rig_close(&rig);
}

/* Under SHUNT_HEAP_SIZE=2M. */
static void larger_than_the_scratch(void)
{
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        size_t count = 5 * MIB / 2 / sizeof(double) + 1;
        bool has_pieces = call > ALLREDUCE && call < RING;
        case_t c = {call, SHUNT_FP64, .count = has_pieces ? count / (size_t)(ranks - 1) : count,
                    .shape = has_pieces ? UNEVEN : EVEN, .in_place = call != ALLGATHERV};
        run_script(&rig, &c, 1, "eg", 2);
    }
    rig_close(&rig);
}

static void full_tiny_and_empty_pieces(void)
{
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        check_both_sizes(&rig, (case_t){call, SHUNT_INT32, .shape = MIXED});
        check_both_sizes(&rig, (case_t){call, SHUNT_FP16, .shape = MIXED, .has_gaps = true});
    }
    rig_close(&rig);
}

static void element_alignment(void)
{
    static const shunt_type_t types[] = {SHUNT_UINT8, SHUNT_BF16, SHUNT_FP32, SHUNT_INT64};
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        for (size_t i = 0; i < COUNT_OF(types) && call <= RING; i++)
            check_both_sizes(&rig,
                             (case_t){call, types[i], .shape = UNEVEN, .is_misaligned = true});
    }
    rig_close(&rig);
}

static void in_place(void)
{
    rig_t rig = rig_open();
    for (call_t call = ALLREDUCE; call <= REDUCE_SCATTER; call++) {
        case_t c = {call, SHUNT_FP32, .in_place = true};
        check_both_sizes(&rig, c);
        check_both_sizes(&rig, symmetric(c));
        c.shape = UNEVEN;
        c.has_gaps = c.is_misaligned = true;
        check_both_sizes(&rig, c);
        check_both_sizes(&rig, symmetric(c));
    }
    rig_close(&rig);
}

static void kinds_of_memory(void)
{
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        check_both_sizes(&rig, (case_t){call, SHUNT_FP32, .arena = IN_POOL});
        check_case(&rig,
                   (case_t){call, SHUNT_FP64, .count = PACKET_LIMIT / 4, .arena = IN_SYMMETRIC});
    }
    rig_close(&rig);
}

static void symmetric_buffers(void)
{
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        check_both_sizes(&rig, symmetric((case_t){call, .type = SHUNT_FP32}));
        for (shape_t shape = UNEVEN; shape < SHAPES; shape++) {
            case_t c = symmetric(large_case(call, SHUNT_BF16));
            c.shape = shape;
            c.is_misaligned = shape == UNEVEN;
            check_case(&rig, c);
        }
    }
    rig_close(&rig);
}

static void few_and_many_sms(void)
{
    static const int budgets[] = {1, 3, 1000};
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        for (size_t i = 0; i < COUNT_OF(budgets) && call <= RING; i++) {
            check_both_sizes(&rig, (case_t){call, SHUNT_FP32, .options.sms = budgets[i]});
            check_both_sizes(&rig,
                             symmetric((case_t){call, SHUNT_FP32, .options.sms = budgets[i]}));
        }
    }
    rig_close(&rig);
}

static void any_bits_survive(void)
{
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        check_both_sizes(&rig, (case_t){call, SHUNT_FP32, .data = NEGATIVE_ZEROS});
        check_case(&rig, (case_t){call, SHUNT_BF16, .count = 99, .data = NEGATIVE_ZEROS});
        check_both_sizes(&rig, (case_t){call, SHUNT_UINT64, SHUNT_MAX, .data = ALL_ONES});
    }
    rig_close(&rig);
}

static void ranks_differ_in_displacements(void)
{
    rig_t rig = rig_open();
    for (int has_gaps = 0; has_gaps < 2; has_gaps++) {
        case_t c = small_case(ALLGATHERV, SHUNT_INT32);
        c.spells_out_places = rank > 0;
        c.has_gaps = rank > 0 && has_gaps;
        check_both_sizes(&rig, c);
    }
    rig_close(&rig);
}

const test_t type_cases[] = {
    {"every_reduction", .run = every_reduction},
    {"every_type_moves", .run = every_type_moves},
    {"any_bits_survive", .run = any_bits_survive},
    {0},
};

const test_t size_cases[] = {
    {"around_the_packet_limit", .run = around_the_packet_limit},
    {"small_calls_are_one_kernel", .run = small_calls_are_one_kernel},
    {"larger_than_the_scratch", .run = larger_than_the_scratch},
    {"full_tiny_and_empty_pieces", .run = full_tiny_and_empty_pieces},
    {"few_and_many_sms", .run = few_and_many_sms},
    {0},
};

const test_t buffer_cases[] = {
    {"element_alignment", .run = element_alignment},
    {"in_place", .run = in_place},
    {"kinds_of_memory", .run = kinds_of_memory},
    {"symmetric_buffers", .run = symmetric_buffers},
    {"ranks_differ_in_displacements", .run = ranks_differ_in_displacements},
    {0},
};
