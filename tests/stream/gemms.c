/* The GEMM calls. */
#include "script.h"
#include "suite.h"

static void every_type_and_transpose(void)
{
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        for (shunt_type_t type = SHUNT_FP16; type <= SHUNT_FP64; type++) {
            for (int transposes = 0; transposes < 4; transposes++) {
                case_t c = small_case(call, type);
                c.transpose_a = transposes & 1;
                c.transpose_b = transposes & 2;
                /* So that each transpose meets both layouts, in one type or another. */
                c.has_gaps = (type + (unsigned)transposes) % 2;
                c.shape = c.has_gaps ? UNEVEN : EVEN;
                c.alpha = c.has_gaps ? 0.5 : 1;
                c.beta = type >= SHUNT_FP32 ? 2 * (transposes / 2) : 2 - 2 * (transposes / 2);
                check_case(&rig, c);
            }
        }
    }
    rig_close(&rig);
}

static void unequal_and_empty_shards(void)
{
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        for (int variant = 0; variant < 4; variant++) {
            case_t c = variant < 2 ? small_case(call, SHUNT_FP16) : large_case(call, SHUNT_FP32);
            c.shape = MIXED;
            c.beta = variant % 2;
            c.has_gaps = c.transpose_b = c.is_misaligned = variant == 1 || variant == 2;
            check_case(&rig, c);
        }
    }
    rig_close(&rig);
}

static void empty_products(void)
{
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        case_t no_columns = small_case(call, SHUNT_FP32), no_rows = no_columns;
        no_columns.count = no_rows.m = 0;
        check_case(&rig, no_columns);
        check_case(&rig, no_rows);
    }
    rig_close(&rig);
}

static void chunk_counts(void)
{
    static const int counts[] = {1, 2, 3, 8};
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < GEMM_OVERLAP; call++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            case_t c = large_case(call, SHUNT_FP64);
            c.shape = i % 2 ? UNEVEN : EVEN;
            c.beta = i >= 2;
            c.options = (shunt_options_t){.sms = (int)i, .chunks = counts[i]};
            check_case(&rig, c);
            check_case(&rig, symmetric(c));
        }
        case_t narrow = small_case(call, SHUNT_BF16);
        narrow.count = 3;
        narrow.options.chunks = 8;
        check_case(&rig, narrow);
    }
    rig_close(&rig);
}

/* Wide enough for Shunt to cut at whole tiles, and for only a part to run beside communication. */
static void chunks_that_shunt_chooses(void)
{
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        case_t c = small_case(call, SHUNT_FP32);
        c.m = 72;
        c.count = 1100;
        check_case(&rig, c);
        c.options.flags = SHUNT_EQUAL_K;
        c.transpose_b = true;
        check_case(&rig, symmetric(c));
    }
    rig_close(&rig);
}

/* A chunk has more than the heap's slots hold, so each half of them is reused. */
static void chunks_beyond_the_heap(void)
{
    rig_t rig = rig_open();
    for (call_t call = GEMM_REDUCE_SCATTER; call < CALLS; call++) {
        case_t c = small_case(call, SHUNT_FP64);
        c.m = 129;
        c.count = 1200;
        c.shape = UNEVEN;
        c.options.chunks = 1;
        check_case(&rig, c);
    }
    rig_close(&rig);
}

static void gemms_in_place(void)
{
    static const call_t calls[] = {ALLGATHER_GEMM, GEMM_ALLREDUCE};
    rig_t rig = rig_open();
    for (size_t i = 0; i < 2 * COUNT_OF(calls); i++) {
        case_t c = large_case(calls[i / 2], SHUNT_BF16);
        c.in_place = true;
        c.shape = i % 2 ? UNEVEN : EVEN;
        c.beta = (double)(i % 2);
        check_case(&rig, c);
        check_case(&rig, symmetric(c));
    }
    rig_close(&rig);
}

static void wide_padded_and_transposed(void)
{
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        case_t c = large_case(call, SHUNT_FP32);
        c.transpose_a = c.transpose_b = c.has_gaps = true;
        c.shape = UNEVEN;
        c.alpha = 2;
        c.beta = 0.5;
        c.options.chunks = 2;
        check_case(&rig, symmetric(c));
        c.arena = IN_POOL;
        check_case(&rig, c);
    }
    rig_close(&rig);
}

/* B's two columns, of one double each, are further apart than a 2-D copy's rows may be. */
static void columns_2_gib_apart(void)
{
    const size_t leading = 2048 * MIB / sizeof(double);
    rig_t rig = rig_open();
    size_t columns[MAX_RANKS], total = 2 * (size_t)rig.ranks;
    double expected[2 * MAX_RANKS];
    for (size_t i = 0; i < total; i++) {
        columns[i / 2] = 2;
        expected[i] = (double)i + 1;
    }
    memory_t a = memory_with(&(double){1}, sizeof(double));
    memory_t b = memory_new(DEVICE, (leading + 1) * sizeof(double));
    memory_t c = memory_new(DEVICE, sizeof expected),
             gathered = memory_new(DEVICE, sizeof expected);
    for (size_t i = 0; i < 2; i++)
        CUDA(cuMemcpyHtoD((CUdeviceptr)b.bytes + i * leading * sizeof(double),
                          &expected[2 * (size_t)rig.rank + i], sizeof(double)));
    const shunt_gemm_t gemm = {SHUNT_FP64,     .m = 1,       .n = total, .k = 1,
                               .alpha = 1,     .a = a.bytes, .lda = 1,   .b = b.bytes,
                               .ldb = leading, .c = c.bytes, .ldc = 1};
    OK(shunt_allgather_gemm(rig.team, &gemm, columns, gathered.bytes, NULL, rig.streams[0]));
    OK(shunt_team_synchronize(rig.team, rig.streams[0]));
    EXPECT_BYTES(gathered.bytes, expected, total * sizeof(double));
    EXPECT_BYTES(c.bytes, expected, total * sizeof(double));
    memory_free(a);
    memory_free(b);
    memory_free(c);
    memory_free(gathered);
    rig_close(&rig);
}

/* The first two ranks' products cancel. In any other order they would swallow a later one's. */
static void shards_are_summed_in_rank_order(void)
{
    rig_t rig = rig_open();
    size_t columns[MAX_RANKS];
    float ones[MAX_RANKS];
    for (int r = 0; r < rig.ranks; r++) {
        columns[r] = 1;
        ones[r] = 1;
    }
    const float factor = rig.rank == 0 ? 1e8F : rig.rank == 1 ? -1e8F : 1;
    memory_t a = memory_with(&factor, sizeof factor), b = memory_with(ones, sizeof ones);
    memory_t c = memory_new(DEVICE, sizeof(float));
    const shunt_gemm_t gemm = {
        SHUNT_FP32,   .m = 1,   .n = (size_t)rig.ranks, .k = 1,  .alpha = 1, .a = a.bytes, .lda = 1,
        .b = b.bytes, .ldb = 1, .c = c.bytes,           .ldc = 1};
    OK(shunt_gemm_reduce_scatter(rig.team, &gemm, columns,
                                 rig_lend(&rig, IN_SYMMETRIC, sizeof ones),
                                 &(shunt_options_t){SHUNT_SYMMETRIC, .chunks = 1}, rig.streams[0]));
    OK(shunt_team_synchronize(rig.team, rig.streams[0]));
    EXPECT_BYTES(c.bytes, &(float){(float)rig.ranks - 2}, sizeof(float));
    memory_free(a);
    memory_free(b);
    memory_free(c);
    rig_close(&rig);
}

/* Where the cuBLASLt that Shunt should load has "/nowhere" in its path, and is no library. */
static void cublaslt_is_missing(void)
{
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        trial_t trial = trial_new(&rig, small_case(call, SHUNT_FP32), 0);
        EXPECT_ERROR(trial_call(&trial, rig.streams[0]), SHUNT_ERROR_UNAVAILABLE, "/nowhere");
        trial_free(&trial);
    }
    check_case(&rig, small_case(ALLREDUCE, SHUNT_FP32));
    rig_close(&rig);
}

/* Under SHUNT_DETERMINISTIC=1, on nccl. */
static void nccl_is_not_deterministic(void)
{
    static const call_t calls[] = {ALLREDUCE, REDUCE_SCATTER, GEMM_REDUCE_SCATTER, GEMM_ALLREDUCE};
    rig_t rig = rig_open();
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        trial_t trial = trial_new(&rig, small_case(calls[i], SHUNT_FP32), 0);
        EXPECT_ERROR(trial_call(&trial, rig.streams[0]), SHUNT_ERROR_UNAVAILABLE,
                     "SHUNT_DETERMINISTIC");
        OK(shunt_team_status(rig.team));
        trial_free(&trial);
    }
    check_case(&rig, small_case(ALLGATHER_GEMM, SHUNT_FP32));
    rig_close(&rig);
}

const test_t gemm_cases[] = {
    {"every_type_and_transpose", .run = every_type_and_transpose},
    {"unequal_and_empty_shards", .run = unequal_and_empty_shards},
    {"empty_products", .run = empty_products},
    {"chunk_counts", .run = chunk_counts},
    {"chunks_that_shunt_chooses", .run = chunks_that_shunt_chooses},
    {"gemms_in_place", .run = gemms_in_place},
    {"wide_padded_and_transposed", .run = wide_padded_and_transposed},
    {"chunks_beyond_the_heap", chunks_beyond_the_heap, .by_name = true},
    {"shards_are_summed_in_rank_order", shards_are_summed_in_rank_order, .by_name = true},
    {"columns_2_gib_apart", columns_2_gib_apart, .by_name = true},
    {"cublaslt_is_missing", cublaslt_is_missing, .by_name = true},
    {"nccl_is_not_deterministic", nccl_is_not_deterministic, .by_name = true},
    {0},
};
