/* Collects moves and launches them, as one kernel unless they overflow a batch. */
#ifndef SHUNT_KERNELS_LAUNCH_H
#define SHUNT_KERNELS_LAUNCH_H

#include "kernels/layouts.h"
#include "kernels/module.h"

typedef struct {
    gpu_t *gpu;
    CUstream stream; /* A caller may replace this, but only if the launch has no completion flag. */
    const kernel_variants_t *kernel;
    shunt_status_t status;
    unsigned address_count;
    unsigned blocks;    /* The exact grid that a block barrier needs, or 0 if any grid will do. */
    unsigned sm_budget; /* The most SMs to use, or 0 for no limit. */
    unsigned kernels;   /* The number of kernels enqueued so far. */
    batch_t batch;
} launch_t;

void launch_begin(launch_t *launch, gpu_t *gpu, const kernel_variants_t *kernel, bool crosses_gpus);

/* Prepares for a block barrier. All ranks must pass the same barrier and number of blocks. */
void launch_with_block_barrier(launch_t *launch, const barrier_t *barrier, unsigned blocks);

/* Prepares for a stream call, which may use at most `sms` SMs, or any number if `sms` is 0. */
void launch_on_stream(launch_t *launch, const barrier_t *barrier, CUstream stream, unsigned sms);

/* `addresses` holds the sources and then the destinations. launch_end() reports any failure. */
void launch_add(launch_t *launch, size_t bytes, const uint64_t *addresses, int sources,
                int destinations);

/* The launch needs a barrier. Multicast addresses and `bytes` are multiples of VECTOR_BYTES. */
void launch_add_multicast(launch_t *launch, size_t bytes, uint64_t source, uint64_t destination,
                          move_kind_t kind);

/* Whether it has no moves, and has neither launched a kernel nor failed to. */
static inline bool launch_is_empty(const launch_t *launch)
{
    return launch->batch.header.move_count == 0 && launch->kernels == 0 &&
           launch->status == SHUNT_OK;
}

/* What the GPU does when all the moves are done. */
typedef struct {
    sync_t syncs;
    CUdeviceptr flag; /* A byte of mapped host memory that receives `flag_value`, or 0. */
    uint8_t flag_value;
} launch_completion_t;

shunt_status_t launch_end(launch_t *launch, const launch_completion_t *completion);

/*
 * These are in layouts.c. The first takes the call's tables, which must be on the GPU. It cuts the
 * flows into rows of `row_bytes`, unless that is 0 or the longest flow has less than a band of
 * them.
 */
void tiling_init(tiling_t *tiling, const call_t *call, size_t row_bytes, size_t longest);
size_t tiling_count_tiles(const tiling_t *tiling, size_t bytes);

/* Launches the batch's copies, whose tiling this fills in, ahead of the launch's own moves. */
void launch_layout_copies(launch_t *launch, layout_batch_t *batch, const call_t *call);

/* A kernel with one argument, of which it reads the first `bytes`. */
typedef struct {
    CUfunction function;
    unsigned blocks, threads;
    void *argument;
    size_t bytes;
} grid_t;

static inline shunt_status_t grid_launch(const grid_t *grid, unsigned shared_bytes, CUstream stream)
{
    return CUDA_CALL(LaunchKernel, grid->function, grid->blocks, 1, 1, grid->threads, 1, 1,
                     shared_bytes, stream, (void *[]){grid->argument}, NULL);
}

/* The same, but sooner, by way of a graph. The stream must not be capturing. See replay.c. */
shunt_status_t grid_replay(gpu_t *gpu, const grid_t *grid, CUstream stream);

/* Fills in the state from which a block barrier starts. */
void barrier_state_init(barrier_state_t *state);

/* Marks the barrier as broken on every rank, in stream order. Current and later waits then fail. */
void barrier_enqueue_break(const barrier_t *barrier, CUstream stream);

/* How one batch is launched. */
typedef struct {
    CUfunction bulk; /* A kernel on the bulk copy engine, or NULL for the plain mover. */
    unsigned blocks, warps_per_block;
} shape_t;

/* Chooses the mover and the grid for the current batch, and assigns warps to the batch's moves. */
shape_t shape_choose(launch_t *launch);

#endif
