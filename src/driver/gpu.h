/*
 * Shunt's state in one CUDA context. A device reset destroys all that the context held and then
 * reuses its handle, so a gpu_t lasts for one life of the context, and is dead after it.
 */
#ifndef SHUNT_DRIVER_GPU_H
#define SHUNT_DRIVER_GPU_H

#include "driver/context.h"

#include <pthread.h>

typedef struct gpu gpu_t;

/* Something that a higher layer keeps for each GPU: the kernels, the mapping cache. */
typedef struct {
    size_t size;
    /* Fills in zeroed memory. On failure, destroy() is given what was built so far. */
    shunt_status_t (*create)(const gpu_t *gpu, void *part);
    /* If the context is alive it is current. If not, what it owned is gone already. */
    void (*destroy)(void *part, bool alive);
} gpu_part_t;

enum { GPU_MAX_PARTS = 6 };

struct gpu {
    CUcontext context;
    CUdevice device;
    CUuuid uuid;
    size_t memory_bytes;
    int multiprocessors;
    int bulk_shared_bytes; /* What a block can have for bulk copies; 0 if the GPU has none. */
    bool has_multicast, has_fabric_handles; /* So the driver says. Only trying them tells. */
    bool has_rdma; /* Memory from cuMemCreate can be made fit for a network card. */
    _Atomic bool has_tried_kernels; /* See module_get_gpu(). */
    uint32_t serial;                /* Tells this process's gpu_t objects apart. Never 0. */

    /*
     * Kernels that wait for other ranks have a stream of their own, so that they hold up nothing.
     */
    CUstream stream, lockstep_stream;
    CUevent default_stream_mark;

    /*
     * A zeroed word for each stream's kernels, and a spare one. The context lives as long as this
     * allocation.
     */
    CUdeviceptr counter;
    uint64_t counter_id;

    /* Private to gpu.c. */
    gpu_t *next;
    bool dead;
    pthread_mutex_t parts_lock;
    struct {
        const gpu_part_t *_Atomic kind;
        void *state;
    } parts[GPU_MAX_PARTS];
};

/* The state of the current context, which is on device `ordinal`. Valid until gpu_close_all(). */
shunt_status_t gpu_get(CUcontext context, int ordinal, gpu_t **gpu);

bool gpu_is_alive(const gpu_t *gpu);

/* In the current context. Other ranks wait for its work, so that goes ahead of the program's. */
shunt_status_t gpu_create_stream(CUstream *result, unsigned flags);

/* Between any two addresses, on the lockstep stream, and waits for it. The context is current. */
shunt_status_t gpu_copy(const gpu_t *gpu, uintptr_t to, uintptr_t from, size_t bytes,
                        const progress_t *progress);

/* For whoever holds the heap's lock, or owns the gpu_t. */
static inline CUdeviceptr gpu_spare_word(const gpu_t *gpu)
{
    return gpu->counter + 2 * sizeof(uint32_t);
}

/*
 * Any use of the default stream, even a query, fails while another thread captures a graph on a
 * blocking stream, and ruins that capture. An event in the GPU's own blocking stream follows the
 * default stream without using it. Only where `gpu` is NULL, after a failure, is it used itself.
 *
 * The second function is CUDA_ERROR_NOT_READY until the work before the first one is done.
 */
CUresult gpu_mark_default_stream(const gpu_t *gpu);
CUresult gpu_poll_default_stream(const gpu_t *gpu);
/* Both, and the wait in between. */
shunt_status_t gpu_await_default_stream(const gpu_t *gpu, const progress_t *progress);

/* Makes the GPU's context current, if it is still alive. */
bool gpu_enter(const gpu_t *gpu, context_scope_t *scope);

/* The GPU's part of this kind, or NULL if it has not been made. */
void *gpu_find_part(const gpu_t *gpu, const gpu_part_t *kind);

/* The same, made on first use in the current context. NULL after a logged failure. */
void *gpu_part(gpu_t *gpu, const gpu_part_t *kind);

void gpu_close_all(void);

/* A state of the current context that is the caller's alone, and outlasts gpu_close_all(). */
shunt_status_t gpu_open(CUcontext context, int ordinal, gpu_t **gpu);
void gpu_close(gpu_t *gpu);

/* Whether the processes that use this GPU run their kernels at once. */
bool gpu_has_mps(const gpu_t *gpu);

#endif
