#include "harness.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* The driver that the program is linked with need not have the functions for green contexts. */
#define GREEN(name) ((__typeof__(name) *)find_function(RTLD_DEFAULT, #name))

/* No rank of a benchmark has a reason to be late, and a hang should not hold the GPU for long. */
enum { TIMEOUT_SECONDS = 20 };

shunt_team_t *team;
CUstream stream;
static CUevent before, after;
static bool is_resting;
static int partition_sms, hidden_sms;
static CUgreenCtx green;
static CUcontext primary;

void check_shunt(shunt_status_t status, const char *call)
{
    if (status != SHUNT_OK)
        fail("%s: %s", call, shunt_last_error());
}

void *find_function(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        fail("%s", dlerror());
    return function;
}

static CUdevice current_device(void)
{
    CUdevice device = 0;
    CUDA(cuCtxGetDevice(&device));
    return device;
}

/* Every rank splits the GPU in the same way. Multiples of eight SMs leave room for any cluster. */
static CUdevResource own_part(CUdevice device)
{
    CUdevResource all, *parts = allocate((size_t)ranks * sizeof *parts);
    CUDA(GREEN(cuDeviceGetDevResource)(device, &all, CU_DEV_RESOURCE_TYPE_SM));
    const unsigned step = 8;
    unsigned count = 0;
    for (unsigned sms = all.sm.smCount / (unsigned)ranks / step * step; count < (unsigned)ranks;
         sms -= step) {
        if (sms == 0)
            fail("the GPU's %u SMs cannot be cut into %d parts", all.sm.smCount, ranks);
        count = (unsigned)ranks;
        CUDA(GREEN(cuDevSmResourceSplitByCount)(parts, &count, &all, NULL, 0, sms));
    }
    CUdevResource own = parts[rank];
    free(parts);
    return own;
}

/*
 * Makes a green context with this rank's SMs current. MPS's percentage only limits how many SMs a
 * rank uses, so two ranks could be given the same ones and slow each other down.
 */
static void enter_partition(void)
{
    CUdevice device = current_device();
    CUdevResourceDesc description = NULL;
    CUcontext context = NULL;
    CUDA(cuCtxGetCurrent(&primary));
    CUdevResource own = own_part(device);
    CUDA(GREEN(cuDevResourceGenerateDesc)(&description, &own, 1));
    CUDA(GREEN(cuGreenCtxCreate)(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM));
    CUDA(GREEN(cuCtxFromGreenCtx)(&context, green));
    CUDA(cuCtxSetCurrent(context));
    partition_sms = (int)own.sm.smCount;
}

void harness_open(bool partitions)
{
    if (partitions)
        enter_partition();
    SHUNT(shunt_team_create(MPI_COMM_WORLD, &team));
    SHUNT(shunt_team_set_timeout(team, TIMEOUT_SECONDS));
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuEventCreate(&before, CU_EVENT_DEFAULT));
    CUDA(cuEventCreate(&after, CU_EVENT_DEFAULT));
}

void harness_close(void)
{
    shunt_team_destroy(team);
    CUDA(cuEventDestroy(after));
    CUDA(cuEventDestroy(before));
    CUDA(cuStreamDestroy(stream));
    if (green) {
        CUDA(cuCtxSetCurrent(primary));
        CUDA(GREEN(cuGreenCtxDestroy)(green));
    }
    bench_end();
}

int harness_sms(void)
{
    int sms = 0;
    CUDA(cuDeviceGetAttribute(&sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, current_device()));
    return partition_sms ? partition_sms : sms - hidden_sms;
}

void harness_hide_sms(int sms)
{
    hidden_sms = sms;
}

void harness_print_machine(void)
{
    char card[128] = "";
    CUDA(cuDeviceGetName(card, sizeof card, current_device()));
    printf("%d ranks on %s, %d SMs each", ranks, card, harness_sms());
}

void harness_drain(void)
{
    SHUNT(shunt_team_synchronize(team, stream));
    PMPI_Barrier(MPI_COMM_WORLD);
}

bool on_all_ranks(bool holds)
{
    int all = holds;
    PMPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return all;
}

int harness_middle_rank(void)
{
    return ranks / 2;
}

void harness_rest(bool rests)
{
    is_resting = rests;
}

void work_enqueue(work_t work, int calls)
{
    for (int i = 0; i < calls && !is_resting; i++)
        work.enqueue(work.context);
}

CUgraphExec work_capture(work_t work, int calls)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    work_enqueue(work, calls);
    CUDA(cuStreamEndCapture(stream, &graph));
    CUDA(cuGraphInstantiate(&executable, graph, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY));
    CUDA(cuGraphDestroy(graph));
    return executable;
}

static void launch_graph(void *graph)
{
    CUDA(cuGraphLaunch(graph, stream));
}

work_t work_of_graph(CUgraphExec graph)
{
    return (work_t){launch_graph, graph};
}

double work_time(work_t work, int calls, work_t lead_in)
{
    float milliseconds = 0;
    PMPI_Barrier(MPI_COMM_WORLD);
    work_enqueue(lead_in, 1);
    CUDA(cuEventRecord(before, stream));
    work_enqueue(work, calls);
    CUDA(cuEventRecord(after, stream));
    /* This wait spins, so the GPU has little time to cool down between samples. */
    CUDA(cuEventSynchronize(after));
    SHUNT(shunt_team_status(team));
    CUDA(cuEventElapsedTime(&milliseconds, before, after));
    double seconds = 1e-3 * milliseconds / calls;
    PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

void samples_add(samples_t *samples, double value)
{
    samples->values[samples->count++] = value;
}

static double quantile(const samples_t *sorted, double fraction)
{
    double place = fraction * (sorted->count - 1);
    int below = (int)place, above = below + 1 < sorted->count ? below + 1 : below;
    return sorted->values[below] +
           (place - below) * (sorted->values[above] - sorted->values[below]);
}

summary_t samples_summary(const samples_t *samples)
{
    samples_t sorted = *samples;
    qsort(sorted.values, (size_t)sorted.count, sizeof(double), compare_doubles);
    return (summary_t){quantile(&sorted, 0.5),
                       (quantile(&sorted, 0.75) - quantile(&sorted, 0.25)) / 2};
}

summary_t samples_difference(const samples_t *a, const samples_t *b)
{
    samples_t differences = {0};
    for (int i = 0; i < a->count; i++)
        samples_add(&differences, a->values[i] - b->values[i]);
    return samples_summary(&differences);
}
