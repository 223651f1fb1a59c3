#include "routes/detour.h"

#include "base/log.h"
#include "base/util.h"

/* So many bytes go to the host and back in about the time of a change of process. */
#define MOST_BYTES (2 * MIB)

/* The driver puts a smaller upload among its commands to the SMs, unless that has several rows. */
#define LEAST_PLAIN_UPLOAD (64 * KIB)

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

static shunt_status_t copy_two_rows(CUdeviceptr to, CUdeviceptr from, size_t width, CUstream stream)
{
    const CUDA_MEMCPY2D rows = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = from,
        .srcPitch = width,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = to,
        .dstPitch = width,
        .WidthInBytes = width,
        .Height = 2,
    };
    return CUDA_CALL(Memcpy2DAsync, &rows, stream);
}

/* Of two bytes or more. */
static shunt_status_t upload(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    if (bytes >= LEAST_PLAIN_UPLOAD)
        return CUDA_CALL(MemcpyAsync, to, from, bytes, stream);
    shunt_status_t status = copy_two_rows(to, from, bytes / 2, stream);
    if (status == SHUNT_OK && bytes % 2)
        status = copy_two_rows(to + bytes - 2, from + bytes - 2, 1, stream);
    return status;
}

/* One way, for all moves of a phase. Each has one source and one destination. */
typedef struct {
    const worker_t *worker;
    bool goes_up;
    CUdeviceptr host; /* The next move's place. */
    shunt_status_t status;
} packet_peer_t;

static void copy(void *context, const move_t *move)
{
    packet_peer_t *leg = context;
    CUstream stream = leg->worker->job->gpu->stream;
    CUdeviceptr device = worker_address(leg->worker, &move->places[leg->goes_up]);
    if (leg->status == SHUNT_OK)
        leg->status = leg->goes_up ? upload(device, leg->host, move->bytes, stream)
                                   : CUDA_CALL(MemcpyAsync, leg->host, device, move->bytes, stream);
    leg->host += move->bytes;
}

static bool enqueue(const worker_t *worker, size_t phase, void *host, bool goes_up)
{
    packet_peer_t leg = {worker, goes_up, (uintptr_t)host, SHUNT_OK};
    plan_visit(worker->plan, phase, worker->team->rank, copy, &leg);
    return leg.status == SHUNT_OK;
}

typedef struct {
    size_t bytes;
    bool has_lone_byte;
} load_t;

static void weigh(void *context, const move_t *move)
{
    load_t *load = context;
    load->bytes += move->bytes;
    load->has_lone_byte |= move->bytes == 1;
}

/* A kernel may go on from one reservation of VMM memory into the next, but a copy may not. */
static bool is_in_one_range(const buffer_t *buffer)
{
    return buffer->bytes == 0 || memory_holds(&buffer->memory, buffer->address, buffer->bytes);
}

static bool can_be_copied(const call_t *call)
{
    return !element_has_padding(call->element) && is_in_one_range(&call->input) &&
           is_in_one_range(&call->output);
}

static bool suits(const worker_t *worker, size_t phase)
{
    const job_t *job = worker->job;
    int rank = worker->team->rank;
    load_t load = {0};
    if (worker->plan->launcher_of[rank] == rank || !can_be_copied(job->call))
        return false;
    plan_visit(worker->plan, phase, rank, weigh, &load);
    return load.bytes > 0 && load.bytes <= MOST_BYTES && !load.has_lone_byte &&
           !gpu_has_mps(job->gpu);
}

/* A phase's moves do not write what they read, so a kernel can make any of them again. */
bool detour_run(const worker_t *worker, size_t phase)
{
    static const gpu_part_t kind = {sizeof(void *), create, destroy};
    if (!suits(worker, phase))
        return false;
    gpu_t *gpu = worker->job->gpu;
    void *const *host = gpu_part(gpu, &kind);
    if (host) {
        if (enqueue(worker, phase, *host, false) && enqueue(worker, phase, *host, true) &&
            context_wait(gpu->stream, &worker->team->progress) == SHUNT_OK)
            return true;
        CUDA_RELEASE(StreamSynchronize, gpu->stream);
    }
    log_step_down("a kernel makes the copies through the heap");
    return false;
}
