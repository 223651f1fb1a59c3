/* Launches: a grid's blocks, or its clusters, run one after another on the stream's thread. */
#include "launch.h"

#include "context.h"
#include "device.h"
#include "fibers.h"
#include "links.h"
#include "module.h"
#include "multicast.h"
#include "stream.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ARGUMENT_BYTES = 4096 };

struct grid {
    CUfunction function;
    const sim_kernel_t *kernel;
    unsigned blocks, threads, shared_bytes;
    bool faults, is_late;
    size_t offsets[SIM_MAX_PARAMETERS]; /* Of the arguments in `values`. */
    alignas(16) char values[MAX_ARGUMENT_BYTES];
};

static _Thread_local CUcontext running_context;
static _Thread_local unsigned grids_run;
static _Thread_local uint64_t running_grid;
static _Thread_local int running_gpu, switch_fault;
static _Thread_local bool peer_access_is_faulty;
static _Thread_local char *shared_memory;
static _Thread_local size_t shared_bytes_per_block;

static _Noreturn void fault(uint64_t address, size_t bytes)
{
    violation(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel made a bad access of %zu bytes at %#llx", bytes,
              (CUdeviceptr)address);
    fibers_abandon();
}

/* A word's bytes are a power of two. */
static region_t *checked_region(uint64_t address, size_t bytes, bool is_multicast)
{
    fibers_step();
    region_t *region = region_find(address);
    if (!region || (address & (bytes - 1)) != 0 || address + bytes > region->base + region->size ||
        !region_is_accessible(region, running_context) ||
        region_is_multicast(region) != is_multicast)
        fault(address, bytes);
    return region;
}

int sim_switch_fault(void)
{
    return switch_fault;
}

void *sim_access(uint64_t address, size_t bytes, sim_direction_t direction)
{
    static _Thread_local alignas(16) char elsewhere[16];
    region_t *region = checked_region(address, bytes, false);
    if (region->kind == REGION_MANAGED && region->last_grid != running_grid) {
        region->last_grid = running_grid;
        region_migrate(region, region->base, region->size);
    }
    if (region->backing && region->backing->header->gpu != running_gpu) {
        if (peer_access_is_faulty)
            return elsewhere;
        links_count_memory(region->backing->header->gpu, direction, bytes);
        links_count_kernel(running_gpu, direction, bytes);
    }
    return region->data + (address - region->base);
}

void *sim_shared(uint32_t address, size_t bytes, size_t alignment)
{
    if (!shared_memory || address % alignment != 0 ||
        address / SIM_SHARED_STRIDE >= sim_place()->members ||
        address % SIM_SHARED_STRIDE + bytes > shared_bytes_per_block)
        fault(address, bytes);
    return shared_memory + address;
}

sim_switch_t sim_multicast_access(uint64_t address, size_t bytes, sim_direction_t direction,
                                  void *words[])
{
    region_t *view = checked_region(address, bytes, true);
    int members = multicast_resolve(view, address - view->base, bytes, words);
    if (members == 0)
        fault(address, bytes);
    /* The switch reaches the kernel's own GPU over its link, as it does every member. */
    for (int i = 0; i < members; i++)
        links_count_memory(view->members[i]->header->gpu, direction, bytes);
    links_count_kernel(running_gpu, direction, bytes);
    return (sim_switch_t){members, (int)(grids_run % (unsigned)members)};
}

static CUresult run(CUcontext context, void *data)
{
    grid_t *grid = data;
    running_context = context;
    running_gpu = device_gpu(context->device);
    switch_fault = sim_option("SIM_SWITCH_FAULT", 0);
    peer_access_is_faulty = sim_option("SIM_PEER_FAULT", 0);
    static _Atomic uint64_t last_grid;
    running_grid = ++last_grid;
    grids_run++;
    if (grid->is_late)
        sleep(4);
    const unsigned members = grid->kernel->cluster_size;
    shared_bytes_per_block = SIM_STATIC_SHARED_BYTES + (size_t)grid->shared_bytes;
    shared_memory = grid->shared_bytes ? malloc((size_t)members * SIM_SHARED_STRIDE) : NULL;
    require(shared_memory || !grid->shared_bytes, "malloc");
    void *arguments[SIM_MAX_PARAMETERS];
    for (size_t i = 0; i < grid->kernel->parameter_count; i++)
        arguments[i] = grid->values + grid->offsets[i];
    bool ok = !grid->faults;
    for (unsigned block = 0; block < grid->blocks && ok; block += members) {
        sim_place_t place = {0, grid->threads, block, grid->blocks, 0, members};
        ok = fibers_run_cluster(grid->kernel->run, arguments, place);
    }
    free(shared_memory);
    links_end_launch();
    return ok ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

/* A cluster must lie within one GPC. */
static unsigned resident_clusters(const sim_kernel_t *kernel)
{
    const unsigned sms = device_sms(), gpc_sms = (unsigned)sim_option("SIM_GPC_SMS", (int)sms);
    return sms / gpc_sms * (gpc_sms / kernel->cluster_size);
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    const sim_kernel_t *kernel = function_kernel(function);
    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    if (config->gridDimX % kernel->cluster_size != 0 ||
        config->sharedMemBytes > function_shared_bytes(function))
        return violation(CUDA_ERROR_INVALID_VALUE, "a bad configuration for %s", kernel->name);
    *clusters = (int)resident_clusters(kernel);
    return CUDA_SUCCESS;
}

static void capture(grid_t *grid, void **arguments)
{
    size_t used = 0;
    for (size_t i = 0; i < grid->kernel->parameter_count; i++) {
        size_t bytes = grid->kernel->parameter_sizes[i];
        require(used + bytes <= sizeof grid->values, "a kernel's arguments are over 4 KiB");
        memcpy(grid->values + used, arguments[i], bytes);
        grid->offsets[i] = used;
        used += (bytes + 15) / 16 * 16;
    }
}

CUresult grid_create(const CUDA_KERNEL_NODE_PARAMS *parameters, grid_t **grid)
{
    const sim_kernel_t *kernel = function_kernel(parameters->func);
    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    const unsigned blocks = parameters->gridDimX, threads = parameters->blockDimX,
                   shared_bytes = parameters->sharedMemBytes;
    unsigned most_threads = kernel->thread_bound ? kernel->thread_bound : MAX_BLOCK_THREADS;
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > most_threads ||
        shared_bytes > function_shared_bytes(parameters->func))
        return violation(CUDA_ERROR_INVALID_VALUE,
                         "a launch of %s with %u x %u threads and %u bytes of shared memory",
                         kernel->name, blocks, threads, shared_bytes);
    if (blocks % kernel->cluster_size != 0 || resident_clusters(kernel) == 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "%u blocks of %s cannot run as clusters", blocks,
                         kernel->name);
    if (parameters->gridDimY != 1 || parameters->gridDimZ != 1 || parameters->blockDimY != 1 ||
        parameters->blockDimZ != 1 || parameters->extra)
        return violation(CUDA_ERROR_NOT_SUPPORTED, "only plain 1-D launches are simulated");

    *grid = allocate(sizeof **grid);
    **grid = (grid_t){parameters->func, kernel, blocks, threads, .shared_bytes = shared_bytes};
    capture(*grid, parameters->kernelParams);
    return CUDA_SUCCESS;
}

grid_t *grid_copy(const grid_t *grid)
{
    return memcpy(allocate(sizeof *grid), grid, sizeof *grid);
}

CUresult grid_launch(grid_t *grid, CUstream stream, const void *caller)
{
    if (!function_kernel(grid->function)) { /* A graph may outlive its kernel's module. */
        free(grid);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    grid->faults = should_fail("kernel", caller);
    grid->is_late = should_fail("punctuality", caller);
    count_launch(grid->kernel->name);
    if (sim_option("SIM_LOG_LAUNCHES", 0))
        fprintf(stderr, "launch by rank %d: %s, %u blocks\n", sim_rank(), grid->kernel->name,
                grid->blocks);
    return stream_enqueue(stream, run, grid);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void **arguments, void **extra)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    const CUDA_KERNEL_NODE_PARAMS parameters = {function,  grid_x,        grid_y,  grid_z,
                                                block_x,   block_y,       block_z, shared_bytes,
                                                arguments, .extra = extra};
    grid_t *grid = NULL;
    CUresult result = grid_create(&parameters, &grid);
    if (!grid)
        return result;
    result = grid_launch(grid, stream, __builtin_return_address(0));
    end_launch();
    return result;
}
