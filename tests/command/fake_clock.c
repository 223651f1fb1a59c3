/*
 * Preloaded before Shunt, this decides what `shunt tune` measures. Every call takes one second, but
 * an Allgather takes FAKE_GAIN seconds less while the mover is the one that FAKE_FAST_MOVER names.
 */
#include "config/settings.h"
#include "pmpi/steering.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static double now, gain;

double PMPI_Wtime(void)
{
    return now += 1;
}

void shunt_set_shapes(size_t blocks_per_multiprocessor, size_t lockstep_blocks, int mover)
{
    static const char *const names[MOVER_COUNT] = {
        [MOVER_AUTO] = "auto",          [MOVER_PLAIN] = "plain",
        [MOVER_BULK] = "bulk",          [MOVER_CLUSTER_2] = "cluster2",
        [MOVER_CLUSTER_4] = "cluster4", [MOVER_CLUSTER_8] = "cluster8"};
    const char *fast = getenv("FAKE_FAST_MOVER"), *seconds = getenv("FAKE_GAIN");
    gain = fast && seconds && strcmp(fast, names[mover]) == 0 ? strtod(seconds, NULL) : 0;

    __typeof__(shunt_set_shapes) *next;
    *(void **)&next = dlsym(RTLD_NEXT, __func__);
    next(blocks_per_multiprocessor, lockstep_blocks, mover);
}

int MPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    __typeof__(MPI_Allgather) *next;
    *(void **)&next = dlsym(RTLD_NEXT, __func__);
    now -= gain;
    return next(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm);
}
