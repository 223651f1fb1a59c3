/*
 * Shunt's state in one CUDA context. A device reset destroys everything in the context and then
 * reuses its handle, so a gpu_t is dead after a reset, and the next call creates a new one.
 */
#ifndef SHUNT_DRIVER_GPU_H
#define SHUNT_DRIVER_GPU_H

#include "driver/context.h"

#include <pthread.h>

typedef struct gpu gpu_t;

/* Describes a resource that a higher layer keeps for each GPU, such as the loaded kernels. */
typedef struct {
    size_t size;
    /* Fills in zeroed memory. If it fails, destroy() receives what it has built so far. */
    shunt_status_t (*create)(const gpu_t *gpu, void *state);
    /* If `alive`, the context is current. Otherwise the driver has freed all that it owned. */
    void (*destroy)(void *state, bool alive);
    bool is_exclusive; /* One call uses it at a time, so the background state has its own. */
} gpu_resource_t;

enum { GPU_MAX_RESOURCES = 11 };

struct gpu {
    CUcontext context;
    CUdevice device;
    CUuuid uuid;
    size_t memory_bytes;
    int multiprocessors;
    int bulk_shared_bytes; /* A block's most shared memory, or 0 if the GPU has no bulk copies. */
    bool has_multicast, has_fabric_handles; /* The driver reports these, but they may still fail. */
    bool has_rdma;                          /* cuMemCreate can allocate for GPUDirect RDMA. */
    bool has_mps;                           /* The kernels of several processes can run at once. */
    _Atomic bool has_tried_kernels;         /* See module_get_gpu(). */
    uint32_t serial;                        /* Unique within the process, and never 0. */

    gpu_t *foreground;      /* NULL unless this is from gpu_get_background(). */
    _Atomic int open_calls; /* The nonblocking calls that have a buffer in this context. */

    /* Kernels that wait for other ranks use the second stream, so that they delay no other work. */
    CUstream stream, barrier_stream;
    CUevent default_stream_event;

    /*
     * Three zeroed words: a counter of finished blocks for each stream, and a spare. The buffer id
     * of this allocation changes when the context is destroyed, which gpu_is_alive() tests.
     */
    CUdeviceptr counter;
    uint64_t counter_id;

    /* Private to gpu.c. */
    gpu_t *next, *_Atomic background;
    bool dead;
    pthread_mutex_t resources_lock;
    struct {
        const gpu_resource_t *_Atomic kind;
        void *state;
    } resources[GPU_MAX_RESOURCES];
};

/*
 * Returns the shared state of `context`, which must be current and on device `ordinal`. The
 * pointer is valid until gpu_close_all().
 */
shunt_status_t gpu_get(CUcontext context, int ordinal, gpu_t **gpu);
void gpu_close_all(void);

/*
 * Returns a second state of the same context, which must be current, for nonblocking calls. It has
 * its own streams and heap, so that such a call never waits for a blocking one. None of its streams
 * follows the default stream. Only one thread may call this at a time.
 */
shunt_status_t gpu_get_background(gpu_t *foreground, gpu_t **gpu);

static inline bool gpu_is_background(const gpu_t *gpu)
{
    return gpu->foreground != NULL;
}

/* Like gpu_get(), but creates a state that the caller owns and that gpu_close_all() leaves open. */
shunt_status_t gpu_open(CUcontext context, int ordinal, gpu_t **gpu);
void gpu_close(gpu_t *gpu);

bool gpu_is_alive(const gpu_t *gpu);

/* Makes the GPU's context current. Returns false if that fails or the context was destroyed. */
bool gpu_enter(const gpu_t *gpu, context_scope_t *scope);

/* Creates a stream in the current context, at top priority because other ranks wait for it. */
shunt_status_t gpu_create_stream(CUstream *result, unsigned flags);

/* Enqueues a copy of `rows` runs of `width` bytes, between any two addresses. */
static inline shunt_status_t gpu_enqueue_copy_2d(CUdeviceptr to, size_t to_pitch, CUdeviceptr from,
                                                 size_t from_pitch, size_t width, size_t rows,
                                                 CUstream stream)
{
    const CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = from,
        .srcPitch = from_pitch,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = to,
        .dstPitch = to_pitch,
        .WidthInBytes = width,
        .Height = rows,
    };
    return CUDA_CALL(Memcpy2DAsync, &copy, stream);
}

/*
 * Enqueues a copy from pinned host memory within one allocation. Unless it is a single byte, it
 * needs no SM, and so costs no change of process on a GPU that is shared without MPS.
 */
shunt_status_t gpu_enqueue_upload(CUdeviceptr to, uintptr_t from, size_t bytes, CUstream stream);

/* Copies between any two addresses on the barrier stream, and waits. The context is current. */
shunt_status_t gpu_copy(const gpu_t *gpu, uintptr_t to, uintptr_t from, size_t bytes,
                        const progress_t *progress);

/* The counter of finished blocks for the barrier stream. */
static inline CUdeviceptr gpu_barrier_counter(const gpu_t *gpu)
{
    return gpu->counter + sizeof(uint32_t);
}

/* Only the holder of the heap's lock, or the caller of gpu_open(), may use this device word. */
static inline CUdeviceptr gpu_spare_word(const gpu_t *gpu)
{
    return gpu->counter + 2 * sizeof(uint32_t);
}

/*
 * Any use of the default stream, even a query, fails while another thread captures a graph on a
 * blocking stream, and invalidates that capture. So these functions record an event in the GPU's
 * own blocking stream, which implicitly waits for the default stream. They query the default
 * stream itself only if `gpu` is NULL because its set-up failed.
 *
 * The poll returns CUDA_ERROR_NOT_READY until the work enqueued before the mark is complete.
 * gpu_await_default_stream() marks, and then polls until that is so.
 */
CUresult gpu_mark_default_stream(const gpu_t *gpu);
CUresult gpu_poll_default_stream(const gpu_t *gpu);
shunt_status_t gpu_await_default_stream(const gpu_t *gpu, const progress_t *progress);

/* Returns the GPU's resource of this kind, or NULL if it has not been created. */
void *gpu_find_resource(const gpu_t *gpu, const gpu_resource_t *kind);

/* Also creates it on first use, in the current context. Logs a failure and returns NULL. */
void *gpu_resource(gpu_t *gpu, const gpu_resource_t *kind);

#endif
