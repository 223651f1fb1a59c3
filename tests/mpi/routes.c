/* The routes that settings and topologies lead to. Each test needs the set-up that it names. */
#include "api.h"
#include "pmpi/steering.h"
#include "trial.h"

#include <string.h>

/* SHUNT_MAPPINGS=none. */
static void all_through_the_heap(void)
{
    trial_run_all((trial_t){.count = 17000}, HEAP);
    EXPECT(!sim || sim->live(SIM_IPC_MAPPINGS) == 0);
}

/* GPUs that cannot map each other's memory, and no NCCL. */
static void no_peer_access(void)
{
    trial_run_all((trial_t){.count = 500}, "set-up failed");
}

/* An MPI that claims to be CUDA-aware. It cannot really take the device's memory, but gets none. */
static void declined_calls_are_untouched(void)
{
    CUdeviceptr address;
    CUDA(cuMemAlloc(&address, KIB));
    memory_t buffer = {(char *)address, KIB, DEVICE};
    MPI_Bcast(buffer.bytes, 1, MPI_INT, 0, MPI_COMM_SELF);
    EXPECT_ROUTE("peer", "");
    EXPECT(API(shunt_comm_set_routes)(MPI_COMM_SELF, "mpi") == SHUNT_OK);
    MPI_Bcast(buffer.bytes, 2, MPI_INT, 0, MPI_COMM_SELF);
    EXPECT_ROUTE("mpi", "routes is mpi");
    memory_free(buffer);
}

/* SHUNT_DISABLE=1. */
static void disabled(void)
{
    for (collective_t collective = 0; collective < COLLECTIVES; collective++) {
        trial_t trial = {collective, .count = 500, .input_kind = MANAGED, .output_kind = MANAGED};
        EXPECT(trial_try(trial) == MPI_SUCCESS);
        EXPECT_ROUTE("mpi", "disabled");
    }
    EXPECT(!sim || sim->live(SIM_STREAMS) == 0);
}

/* Known calls, for tests/checks to find in the report and the log. */
static void calls_to_report(void)
{
    for (int round = 0; round < 3; round++)
        trial_run((trial_t){ALLREDUCE, .count = 256}, "");
    trial_run((trial_t){ALLGATHERV, .count = 2, .input_kind = PAGEABLE}, "host buffer");
    trial_run((trial_t){ALLGATHERV, .count = 20000, .input_kind = PAGEABLE}, "host buffer");
    trial_run((trial_t){REDUCE_SCATTER, .count = 1, .input_kind = POOL}, HEAP);
}

static int call_while_finalizing(MPI_Comm self, int key, void *value, void *unused)
{
    (void)self, (void)key, (void)value, (void)unused;
    MPI_Comm world = MPI_COMM_WORLD;
    gpu_open();
    trial_run((trial_t){ALLREDUCE, .count = 10, .comm = &world}, "");
    gpu_close();
    return MPI_SUCCESS;
}

/* As libraries do that clean up from an attribute of MPI_COMM_SELF. */
static void during_finalize(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call_while_finalizing, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

const test_t route_tests[] = {
    {"all_through_the_heap", all_through_the_heap, .by_name = true},
    {"no_peer_access", no_peer_access, .by_name = true},
    {"declined_calls_are_untouched", declined_calls_are_untouched, .by_name = true},
    {"disabled", disabled, .by_name = true},
    {"calls_to_report", calls_to_report, .by_name = true},
    {"during_finalize", during_finalize, .by_name = true},
    {0},
};
