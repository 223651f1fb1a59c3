/* Graphs that are replayed TEST_REPLAYS times, each with other inputs than the last. */
#include "script.h"
#include "suite.h"

static void replay(rig_t *rig, case_t c)
{
    run_script(rig, &c, 1, "g", test_option("TEST_REPLAYS", 3));
}

static void replayed_collectives(void)
{
    rig_t rig = rig_open();
    for (call_t call = 0; call < FIRST_GEMM; call++) {
        case_t large = large_case(call, SHUNT_FP32);
        large.shape = call == ALLTOALLV ? MIXED : EVEN;
        replay(&rig, small_case(call, SHUNT_BF16));
        if (call != PAIRS)
            replay(&rig, large);
        if (call != PAIRS && call != PIPELINED)
            replay(&rig, symmetric(large));
    }
    rig_close(&rig);
}

/* Each call in each type. One type goes through the scratch, and one through symmetric memory. */
static void replayed_gemms(void)
{
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        for (shunt_type_t type = SHUNT_FP16; type <= SHUNT_FP64; type++) {
            bool is_large = type == SHUNT_BF16 || type == SHUNT_FP32;
            case_t c = is_large ? large_case(call, type) : small_case(call, type);
            c.options.chunks = 2;
            if (call == GEMM_REDUCE_SCATTER) /* So that a large case's first chunk is large too. */
                c.count += c.count / 2;
            c.beta = type == SHUNT_FP64;
            replay(&rig, type == SHUNT_BF16 ? symmetric(c) : c);
        }
    }
    replay(&rig, whole_shards_case(GEMM_REDUCE_SCATTER));
    replay(&rig, whole_shards_case(GEMM_ALLREDUCE));
    rig_close(&rig);
}

/*
 * On 4 ranks the first chunk goes as packets in 32 blocks, which wait on many SMs. If the ranks
 * share a GPU, the last one's GEMM must find room beside those, which a large cluster now and then
 * cannot.
 */
static void replayed_gemm_beside_packets(void)
{
    rig_t rig = rig_open();
    case_t c = large_case(GEMM_REDUCE_SCATTER, SHUNT_BF16);
    c.options.chunks = 2;
    c.count += c.count / 2;
    replay(&rig, symmetric(c));
    rig_close(&rig);
}

const test_t replay_cases[] = {
    {"replayed_gemm_beside_packets", .run = replayed_gemm_beside_packets},
    {"replayed_collectives", .run = replayed_collectives},
    {"replayed_gemms", .run = replayed_gemms},
    {0},
};
