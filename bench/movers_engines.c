/* A copy that ends while a kernel holds every thread of every SM has run on a copy engine. */
#include "movers.h"

#include "base/util.h"
#include "movers_rig.h"

#include <stdio.h>

#define HOLD_NS (30 * MILLISECOND)

static void hold_all_sms(void)
{
    int threads = 0;
    MUST(DeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
         rig.gpu->device);
    rig_spin(2 * (unsigned)rig.gpu->multiprocessors, (unsigned)threads / 2, HOLD_NS);
}

/* From the arena's start, on another stream than the rig's, through the graph if there is one. */
static uint64_t time_copy(uint64_t to, size_t bytes, CUgraphExec graph)
{
    CUstream stream = rig.gpu->lockstep_stream;
    uint64_t start = clock_ns();
    if (graph)
        RIG_MUST(GraphLaunch, graph, stream);
    else
        MUST(MemcpyAsync, to, rig.arena, bytes, stream);
    MUST(StreamSynchronize, stream);
    return clock_ns() - start;
}

static void probe(const char *name, uint64_t to, size_t bytes, CUgraphExec graph)
{
    time_copy(to, bytes, graph);
    uint64_t alone = time_copy(to, bytes, graph);
    hold_all_sms();
    uint64_t held = time_copy(to, bytes, graph);
    MUST(StreamSynchronize, rig.stream);
    printf("%-20s %6zu KiB %8.1f %8.1f  %s\n", name, bytes / KIB, (double)alone / MICROSECOND,
           (double)held / MICROSECOND, held > HOLD_NS / 2 ? "waits for an SM" : "needs no SM");
}

void probe_copy_engines(void)
{
    static const size_t sizes[] = {64 * KIB, 4 * MIB, 128 * MIB};
    const uint64_t to = rig.arena + ARENA_BYTES / 2;
    printf("\ncuMemcpyAsync: microseconds alone, and with all SMs held for %d ms\n",
           (int)(HOLD_NS / MILLISECOND));
    probe("to the host", (uintptr_t)rig_host_memory(sizes[0]), sizes[0], NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        capture_begin();
        MUST(MemcpyAsync, to, rig.arena, sizes[i], rig.stream);
        CUgraphExec graph = capture_end();
        probe("on the GPU", to, sizes[i], NULL);
        probe("on the GPU, replayed", to, sizes[i], graph);
        RIG_MUST(GraphExecDestroy, graph);
    }
}
