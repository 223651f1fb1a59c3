#include "memory/transfer.h"

#include "driver/pointer.h"
#include "kernels/launch.h"
#include "memory/symmetric.h"

#include <string.h>

/* Returns how many of the bytes one copy can take, which may not cross allocations, or 0. */
static size_t bytes_in_one_copy(const memory_t *memory, uintptr_t address, size_t bytes)
{
    if (memory_on_device(memory))
        return allocation_bytes_left(memory, address, bytes);
    return is_surely_host_memory(address) || byte_may_be_readable(address) ? bytes : 0;
}

static shunt_status_t enqueue_run(const transfer_t *t)
{
    shunt_status_t status = SHUNT_OK;
    for (size_t done = 0, bytes; done < t->width && status == SHUNT_OK; done += bytes) {
        const uintptr_t address = t->address + done, staged = t->staged + done;
        const memory_t memory =
            memory_holds(t->memory, address, 1) ? *t->memory : pointer_query(address);
        bytes = bytes_in_one_copy(&memory, address, t->width - done);
        if (bytes == 0)
            return log_failure(SHUNT_ERROR_ARGUMENT,
                               "the buffer is too small: it ends %zu bytes into a run of %zu", done,
                               t->width);
        if (t->direction == TO_STAGING)
            status = CUDA_CALL(MemcpyAsync, staged, address, bytes, t->stream);
        else if (memory_on_device(&memory) && !t->is_concurrent)
            status = gpu_enqueue_upload(address, staged, bytes, t->stream);
        else
            status = CUDA_CALL(MemcpyAsync, address, staged, bytes, t->stream);
    }
    return status;
}

static shunt_status_t enqueue_rows(const transfer_t *t)
{
    if (t->rows == 1)
        return enqueue_run(t);
    if (t->direction == TO_STAGING)
        return gpu_enqueue_copy_2d(t->staged, t->staged_pitch, t->address, t->pitch, t->width,
                                   t->rows, t->stream);
    return gpu_enqueue_copy_2d(t->address, t->pitch, t->staged, t->staged_pitch, t->width, t->rows,
                               t->stream);
}

shunt_status_t transfer_end(transfer_t *t)
{
    if (t->rows > 0 && t->status == SHUNT_OK)
        t->status = enqueue_rows(t);
    t->rows = 0;
    return t->status;
}

/* Whether the next row lies `distance` after the first, at a pitch that the driver accepts. */
static bool continues(const transfer_t *t, size_t pitch, size_t distance)
{
    return t->rows == 1 ? distance >= t->width && distance <= CUDA_MAX_PITCH
                        : distance == t->rows * pitch;
}

void transfer_add(transfer_t *t, uintptr_t address, uintptr_t staged, size_t bytes)
{
    const size_t distance = address - t->address, staged_distance = staged - t->staged;
    if (t->rows == 1 && distance == t->width && staged_distance == t->width) {
        t->width += bytes;
    } else if (t->rows > 0 && bytes == t->width && continues(t, t->pitch, distance) &&
               continues(t, t->staged_pitch, staged_distance) &&
               memory_holds(t->memory, t->address, distance + bytes)) {
        t->pitch = distance / t->rows;
        t->staged_pitch = staged_distance / t->rows++;
    } else {
        transfer_end(t);
        t->address = address;
        t->staged = staged;
        t->width = bytes;
        t->rows = 1;
    }
}

bool transfer_by_kernel(const transfer_t *t, gpu_t *gpu, packing_t *p, const layout_t *layout)
{
    enum { WIDEST_WORD = 16, BLOCKS_PER_SM = 4 };
    const module_t *module = module_get(gpu);
    if (!module)
        return false;
    const uint64_t address_bits =
        layout->address_bits | p->origin | (uint64_t)p->extent | p->packed | p->bytes | WIDEST_WORD;
    p->word_bytes = (uint32_t)(address_bits & -address_bits);
    p->unpacks = t->direction == FROM_STAGING;
    p->root = layout->root;
    if (!p->table && layout->children.count > 0)
        memcpy(p->children, layout->children.nodes, layout->children.count * sizeof *p->children);
    const size_t blocks = min_size(divide_up(p->bytes / p->word_bytes, PACKING_THREADS),
                                   (size_t)gpu->multiprocessors * BLOCKS_PER_SM);
    const grid_t grid = {module->packing, (unsigned)blocks, PACKING_THREADS, p, sizeof *p};
    return grid_launch(&grid, 0, t->stream) == SHUNT_OK;
}
