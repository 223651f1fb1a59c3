/* Contexts that come late, change, are reset, or must not be made at all. */
#include "trial.h"

#include <stdlib.h>
#include <string.h>

static void late_context(void)
{
    int sum = 1, count;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(sum == ranks);
    EXPECT_ROUTE("mpi", "host buffer");
    EXPECT(!sim || cuDeviceGetCount(&count) == CUDA_ERROR_NOT_INITIALIZED);
    gpu_open();
    trial_run_all((trial_t){.count = 100}, "");
}

static void expect_contexts_only_on(CUdevice allowed)
{
    for (CUdevice other = 0; other < gpu_count(); other++) {
        unsigned flags;
        int active;
        CUDA(cuDevicePrimaryCtxGetState(other, &flags, &active));
        EXPECT(active == (other == allowed));
    }
}

static void expect_current(CUcontext expected)
{
    CUcontext current;
    CUDA(cuCtxGetCurrent(&current));
    EXPECT(current == expected);
}

static void no_stray_contexts(void)
{
    int sum = 1;
    CUDA(cuInit(0));
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    expect_contexts_only_on(-1);
    expect_current(NULL);
    gpu_open();
    trial_run_all((trial_t){.count = 100}, "");
    trial_run_all((trial_t){.count = 100, .input_kind = POOL, .output_kind = POOL}, HEAP);
    expect_contexts_only_on(device);
    expect_current(context);
}

static void without_a_current_context(void)
{
    for (kind_t kind = DEVICE; kind <= POOL; kind++) {
        memory_t buffer = memory_new(kind, sizeof(long double));
        copy(buffer.bytes, &(long double){1}, sizeof(long double));
        CUDA(cuCtxSetCurrent(NULL));
        MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_LONG_DOUBLE, MPI_SUM, comm);
        EXPECT_ROUTE(cpu_reduction_route(), "no kernel for the datatype");
        if (strcmp(cpu_reduction_route(), "mpi") == 0)
            CUDA(cuCtxSetCurrent(NULL)); /* A CUDA-aware MPI may set one itself. */
        MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, (int)buffer.size, MPI_BYTE, MPI_BOR, comm);
        EXPECT_OFFLOADED(MPI_BYTE, MPI_BOR, kind == POOL ? HEAP : "");
        expect_current(NULL);
        CUDA(cuCtxSetCurrent(context));
        long double sum;
        copy(&sum, buffer.bytes, sizeof sum);
        EXPECT(sum == ranks);
        memory_free(buffer);
    }
}

static void try_every_route(void)
{
    trial_run_all((trial_t){.count = 100}, "");
    trial_run_all((trial_t){.count = 100, .input_kind = POOL, .output_kind = POOL}, HEAP);
    trial_run((trial_t){ALLREDUCE, .count = 20000, .input_kind = POOL}, HEAP);
    if (strcmp(fallback_route(), "staged") == 0) /* A CUDA-aware MPI does not survive a reset. */
        trial_run((trial_t){ALLREDUCE, .count = 20000, .input_kind = PAGEABLE}, "host buffer");
}

/* The last reset is followed by nothing but MPI_Comm_free and MPI_Finalize. */
static void device_reset(void)
{
    for (int round = 0; round < 3; round++) {
        gpu_open();
        try_every_route();
        if (round > 0 || rank == 0)
            gpu_reset();
    }
}

static void switch_to(CUdevice next)
{
    device = next;
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
}

static void changing_gpus(void)
{
    if (gpu_count() < 2) {
        skip("needs two GPUs");
        return;
    }
    CUdevice home = device, next = (device + 1) % gpu_count();
    memory_t send = memory_with(&rank, sizeof rank);
    try_every_route();
    /* Some ranks come to share a GPU, unless the routes need one for each. */
    bool stays = rank % 2 && !kernels_wait_for_peers(comm);
    switch_to(stays ? home : next);
    expect_even_ranks_moved(!kernels_wait_for_peers(comm));
    try_every_route();
    expect_even_ranks_moved(false);

    memory_t recv = memory_new(DEVICE, sizeof rank);
    MPI_Allreduce(send.bytes, recv.bytes, 1, MPI_INT, MPI_MAX, comm);
    EXPECT_ROUTE(fallback_route(), stays ? OTHER_RANK : "buffers in two contexts");
    EXPECT_BYTES(recv.bytes, &(int){ranks - 1}, sizeof rank);
    memory_free(recv);

    CUdevice away = device;
    switch_to(home);
    try_every_route();
    memory_free(send);
    CUDA(cuDevicePrimaryCtxRelease(away));
    CUDA(cuDevicePrimaryCtxRelease(home));
}

/* Of the ranks with one UUID, only the lowest launches, and only once. A call with a root
 * runs on the root's GPU alone, or with more than two GPUs on all the others. */
static void one_kernel_per_gpu(void)
{
    if (!sim) {
        skip("needs the simulated driver");
        return;
    }
    if (kernels_wait_for_peers(comm) || !buffers_are_mapped(comm)) {
        skip("needs the peer route on one host, and mapped buffers");
        return;
    }
    int lowest[MAX_TEST_RANKS], mine = lowest_rank_on_my_gpu(), gpus = 0;
    PMPI_Allgather(&mine, 1, MPI_INT, lowest, 1, MPI_INT, comm);
    for (int r = 0; r < ranks; r++)
        gpus += lowest[r] == r;
    const bool is_lowest = mine == rank;
    /* The host slots cannot replace the kernel of so large a call. */
    const int count = SLOT_BYTES / sizeof(float) + 1;
    trial_run((trial_t){ALLREDUCE, .count = count}, ""); /* A first call checks peer access too. */
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++) {
        long before = sim->launches();
        const trial_t trial = {collective, .count = count};
        trial_run(trial, "");
        long launches = sim->launches() - before;
        const bool has_root = collective == BCAST || collective == REDUCE;
        const bool is_at_root = lowest[rank] == lowest[trial_root(trial)];
        const bool works = is_lowest && (!has_root || is_at_root == (gpus <= 2));
        /* A kernel's argument has room for the moves of an exchange among four ranks. */
        EXPECT(exchanges(collective) && ranks > 4 ? (launches > 0) == works : launches == works);
    }
}

static bool launches_for(collective_t collective, int count)
{
    long before = sim->launches();
    trial_run((trial_t){collective, type_of(MPI_UINT8_T), .count = count, .input_kind = POOL,
                        .output_kind = POOL},
              HEAP);
    return sim->launches() > before;
}

/* On one simulated GPU. Without MPS, a kernel of any rank but the first costs a change of process.
 */
static void few_bytes_go_round_by_the_host(void)
{
    bool needs_kernel = rank == 0 || gpu_has_mps();
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++) {
        EXPECT(launches_for(collective, 1) == gpu_has_mps());
        EXPECT(launches_for(collective, SLOT_BYTES + 1) == needs_kernel);
        EXPECT(launches_for(collective, 200001) == needs_kernel);
    }
    /* A scatter's results are shorter than its input, so their uploads are small ones. */
    EXPECT(launches_for(REDUCE_SCATTER, (int)(SLOT_BYTES / ranks | 1) + 2) == needs_kernel);
    EXPECT(launches_for(ALLREDUCE, 4000000));
    const MPI_Datatype padded[] = {MPI_SHORT_INT, MPI_LONG_INT, MPI_DOUBLE_INT};
    for (size_t i = 0; i < COUNT_OF(padded); i++)
        trial_run((trial_t){ALLREDUCE, type_of(padded[i]), operation_of(MPI_MINLOC), .count = 131,
                            .input_kind = POOL, .output_kind = POOL},
                  HEAP);
    sim->fail("cuMemcpy2DAsync", 0);
    EXPECT(launches_for(REDUCE_SCATTER, SLOT_BYTES / 2));
    sim->fail(NULL, 0);
}

static bool last_kernel_is(const char *prefix)
{
    return strncmp(sim->last_kernel(), prefix, strlen(prefix)) == 0;
}

/* On one simulated GPU without MPS. The windows are too long to go by way of the host. */
static void copies_take_the_copy_kernel(void)
{
    trial_t trial = {ALLREDUCE, .count = 600000, .input_kind = POOL, .output_kind = POOL};
    trial_run(trial, HEAP);
    EXPECT(last_kernel_is(rank == 0 ? "shunt_SUM_F32" : "shunt_COPY_U8"));
    trial.type = type_of(MPI_DOUBLE_INT);
    trial.operation = operation_of(MPI_MINLOC);
    trial.count = 1000;
    trial_run(trial, HEAP);
    EXPECT(last_kernel_is("shunt_MINLOC_F64_I32"));
}

/* Pool memory has no context, and the unfinished copy is on the default stream of the program's. */
static void pool_memory_in_another_context(void)
{
    enum { COUNT = 16 };
    int values[COUNT], sums[COUNT];
    CUcontext own = gpu_create_context();
    memory_t buffer = memory_new(POOL, sizeof values);
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < COUNT; i++) {
            values[i] = round;
            sums[i] = round * ranks;
        }
        CUDA(cuMemcpyHtoD((CUdeviceptr)buffer.bytes, values, sizeof values));
        MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, COUNT, MPI_INT, MPI_SUM, comm);
        EXPECT_OFFLOADED(MPI_INT, MPI_SUM, HEAP);
        EXPECT_BYTES(buffer.bytes, sums, sizeof sums);
    }
    memory_free(buffer);
    MPI_Barrier(comm);
    CUDA(cuCtxDestroy(own));
    CUDA(cuCtxSetCurrent(context));
}

/* It lies on a GPU whose primary context is not in use, and only `user` has access to it. */
static memory_t memory_elsewhere(CUdevice user)
{
    const CUmemAllocationProp properties = {
        CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, (device + 1) % gpu_count()}};
    const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, user},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle chunk;
    CUdeviceptr base;
    CUDA(cuMemCreate(&chunk, VMM_CHUNK, &properties, 0));
    CUDA(cuMemAddressReserve(&base, VMM_CHUNK, 0, 0, 0));
    CUDA(cuMemMap(base, VMM_CHUNK, 0, chunk, 0));
    CUDA(cuMemRelease(chunk));
    CUDA(cuMemSetAccess(base, VMM_CHUNK, &access, 1));
    return (memory_t){(char *)base, VMM_CHUNK, VMM};
}

static void memory_on_an_unused_gpu(void)
{
    memory_t lent = memory_elsewhere(device), kept = memory_elsewhere((device + 1) % gpu_count());
    trial_run((trial_t){ALLREDUCE, .count = 99, .in_place = true, .output_arena = lent.bytes},
              HEAP);
    MPI_Allreduce(MPI_IN_PLACE, kept.bytes, 99, MPI_INT, MPI_BOR, comm);
    EXPECT_ROUTE("peer", HEAP);
    CUDA(cuCtxSynchronize()); /* No kernel of this GPU has touched it. */
    memory_free(lent);
    memory_free(kept);
}

const test_t context_tests[] = {
    {"without_a_current_context", .run = without_a_current_context},
    {"changing_gpus", .run = changing_gpus},
    {"one_kernel_per_gpu", .run = one_kernel_per_gpu},
    {"few_bytes_go_round_by_the_host", few_bytes_go_round_by_the_host, .by_name = true},
    {"copies_take_the_copy_kernel", copies_take_the_copy_kernel, .by_name = true},

    {"pool_memory_in_another_context", pool_memory_in_another_context, .by_name = true},
    {"memory_on_an_unused_gpu", memory_on_an_unused_gpu, .by_name = true},
    {"device_reset", device_reset, .by_name = true},
    {"late_context", late_context, .by_name = true, .no_context = true},
    {"no_stray_contexts", no_stray_contexts, .by_name = true, .no_context = true},
    {0},
};
