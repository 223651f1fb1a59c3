/* Copies between a buffer and the heap by way of host memory. See bounce_post(). */
#include "base/log.h"
#include "schedule/executor.h"

/* This many bytes go to the host and back in about the time of a change of process. */
#define MOST_BYTES (2 * MIB)

static shunt_status_t create(const gpu_t *gpu, void *host)
{
    (void)gpu;
    return CUDA_CALL(MemHostAlloc, host, MOST_BYTES, CU_MEMHOSTALLOC_PORTABLE);
}

static void destroy(void *part, bool alive)
{
    void *host = *(void **)part;
    if (alive && host)
        CUDA_RELEASE(MemFreeHost, host);
}

/* One direction of the bounce, for all of a step's copies. */
typedef struct {
    const executor_t *executor;
    bool uploads;
    CUdeviceptr host; /* Where the next copy lies in the host buffer. */
    shunt_status_t status;
} pass_t;

static void copy(void *context, const move_t *move)
{
    pass_t *pass = context;
    CUstream stream = pass->executor->gpu->stream;
    CUdeviceptr device = address_of(&pass->executor->table, move->places[pass->uploads]);
    if (pass->status == SHUNT_OK)
        pass->status = pass->uploads
                           ? gpu_enqueue_upload(device, pass->host, move->bytes, stream)
                           : CUDA_CALL(MemcpyAsync, pass->host, device, move->bytes, stream);
    pass->host += move->bytes;
}

static bool enqueue(const executor_t *e, void *host, bool uploads)
{
    pass_t pass = {e, uploads, (uintptr_t)host, SHUNT_OK};
    e->schedule->list_moves(e->state, &e->step, copy, &pass);
    return pass.status == SHUNT_OK;
}

typedef struct {
    size_t bytes;
    bool has_single_byte;
} total_t;

static void add_to_total(void *context, const move_t *move)
{
    total_t *total = context;
    total->bytes += move->bytes;
    total->has_single_byte |= move->bytes == 1;
}

/* A kernel may go on from one reservation of VMM memory into the next, but a copy may not. */
static bool is_in_one_range(const buffer_t *buffer)
{
    return buffer->bytes == 0 || memory_holds(&buffer->memory, buffer->address, buffer->bytes);
}

static bool suits(const executor_t *e)
{
    const call_t *call = e->call;
    total_t total = {0};
    if (element_has_padding(call->element) || call_has_layouts(call) ||
        !is_in_one_range(&call->input) || !is_in_one_range(&call->output))
        return false;
    e->schedule->list_moves(e->state, &e->step, add_to_total, &total);
    return total.bytes > 0 && total.bytes <= MOST_BYTES && !total.has_single_byte &&
           !e->gpu->has_mps;
}

void bounce_give_up(const executor_t *e)
{
    CUDA_RELEASE(StreamSynchronize, e->gpu->stream);
    log_fallback("a kernel makes the copies through the heap");
}

bool bounce_post(const executor_t *e)
{
    static const gpu_resource_t kind = {sizeof(void *), create, destroy, .is_exclusive = true};
    if (!suits(e))
        return false;
    void *const *host = gpu_resource(e->gpu, &kind);
    if (host && enqueue(e, *host, false) && enqueue(e, *host, true))
        return true;
    bounce_give_up(e);
    return false;
}
