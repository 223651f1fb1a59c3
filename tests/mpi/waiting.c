/* Whether a waiting rank spins or yields. The runs bind the ranks, and preload libspy.so. */
#include "base/util.h"
#include "spy.h"
#include "trial.h"

#include <unistd.h>

/*
 * Every wait yields after a millisecond, so the question is how soon the first yield comes. A busy
 * machine can only make that later.
 */
static bool yields_at_once(int late_rank)
{
    bool does = false;
    memory_t buffer = memory_new(DEVICE, sizeof(int));
    for (int round = 0; round < 200; round++) {
        MPI_Barrier(comm);
        if (rank == late_rank)
            usleep(2000);
        spy()->first_yield();
        double start = (double)clock_ns() / SECOND;
        MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_INT, MPI_MAX, comm);
        double yield = spy()->first_yield();
        does |= yield > 0 && yield - start < 0.0009;
    }
    memory_free(buffer);
    return does;
}

/* Both ranks are bound to one core, however many the machine has. */
static void yields_on_a_shared_core(void)
{
    EXPECT(yields_at_once(1) || rank == 1);
}

static void spins_on_a_core_of_its_own(void)
{
    EXPECT(!yields_at_once(1));
    EXPECT_ROUTE("peer", HEAP);
}

/* Each rank has one core, which NCCL's proxy thread needs too. */
static void yields_to_nccl(void)
{
    EXPECT(yields_at_once(-1));
    EXPECT_ROUTE("nccl", "");
}

const test_t waiting_tests[] = {
    {"yields_on_a_shared_core", yields_on_a_shared_core, .by_name = true},
    {"spins_on_a_core_of_its_own", spins_on_a_core_of_its_own, .by_name = true},
    {"yields_to_nccl", yields_to_nccl, .by_name = true},
    {0},
};
