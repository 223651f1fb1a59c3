#include "schedule/host_slots.h"

#include <string.h>

#include "driver/pointer.h"
#include "kernels/host_reduce.h"

/* A copy would touch the padding between pairs. A single pair's lies past the buffer's end. */
static bool has_inner_padding(const call_t *call)
{
    const size_t size = element_size(call->element);
    return element_has_padding(call->element) &&
           (call->element == ELEMENT_I16_I32 || call->bytes > size);
}

/* Whether a few 2D copies can pack or unpack the buffer. */
static bool has_few_rows(const call_t *call, space_t space)
{
    enum { MOST_COPIES = 32 };
    const block_list_t *list = call->layouts[space];
    const memory_t *memory = &call_buffer(call, space)->memory;
    bool has = !list || (memory_on_device(memory) && list->count <= MOST_COPIES);
    for (int i = 0; has && list && i < list->count; i++) {
        strides_t s;
        has = layout_block_strides(&list->blocks[i], &s) && s.level_count <= 1;
        const struct stride_level rows =
            s.level_count ? s.levels[0] : (struct stride_level){1, (int64_t)s.run};
        has = has && rows.stride >= (int64_t)s.run && (size_t)rows.stride <= CUDA_MAX_PITCH &&
              memory_holds(memory, s.address, (rows.count - 1) * (size_t)rows.stride + s.run);
    }
    return has;
}

bool slot_copies_fit(const team_t *team, const call_t *call)
{
    if (team->spans_hosts || team->size == 1 || has_inner_padding(call))
        return false;
    const bool fits = call_is_pairwise(call) ? call->input.bytes <= HOST_SLOT_BYTES
                                             : call->bytes <= HOST_SLOT_BYTES ||
                                                   (call_has_own_layout(call) &&
                                                    call_longest_flow(call) <= HOST_SLOT_BYTES);
    return fits && has_few_rows(call, SPACE_INPUT) && has_few_rows(call, SPACE_OUTPUT);
}

static bool is_on_device(const buffer_t *buffer)
{
    return memory_on_device(&buffer->memory);
}

/* The root of a Bcast has one buffer, which it only reads. The others only write theirs. */
static size_t bytes_used(const call_t *call, space_t space)
{
    return call_uses_buffer(call, call->rank, space) ? call_buffer(call, space)->bytes : 0;
}

/* Flow number `index` without a last pair's padding. It is empty unless this rank receives it. */
static flow_t received_flow(const call_t *call, int index)
{
    flow_t flow = call_flow(call, SPACE_OUTPUT, index);
    flow.bytes = ranks_include(flow.to, call->rank)
                     ? min_size(flow.bytes, bytes_used(call, SPACE_OUTPUT))
                     : 0;
    return flow;
}

shunt_status_t slot_copies_begin(slot_copies_t *copies)
{
    const call_t *call = copies->call;
    copies->status = SHUNT_OK;
    copies->is_copying = false;
    copies->staging = (staging_t){0};
    copies->received_bytes = 0;
    for (int index = 0; index < call_flow_count(call); index++)
        copies->received_bytes += received_flow(call, index).bytes;
    const size_t size = max_size(bytes_used(call, SPACE_INPUT), copies->received_bytes);
    return size > 0 ? staging_acquire(&copies->staging, copies->gpu, size) : SHUNT_OK;
}

void slot_copies_end(slot_copies_t *copies)
{
    staging_release(&copies->staging);
}

/* A buffer may go on from one reservation of VMM memory into the next, but a copy may not. */
static size_t bytes_in_one_range(const buffer_t *buffer, uintptr_t address, size_t bytes)
{
    const memory_t memory =
        memory_holds(&buffer->memory, address, 1) ? buffer->memory : pointer_query(address);
    return memory_holds(&memory, address, 1) ? min_size(bytes, memory.base + memory.size - address)
                                             : bytes;
}

static shunt_status_t enqueue_block(const layout_block_t *block, space_t space, uintptr_t host,
                                    CUstream stream)
{
    strides_t s;
    layout_block_strides(block, &s);
    if (s.level_count == 0)
        return space == SPACE_INPUT ? CUDA_CALL(MemcpyAsync, host, s.address, s.run, stream)
                                    : gpu_enqueue_upload(s.address, host, s.run, stream);
    const size_t pitch = (size_t)s.levels[0].stride, rows = s.levels[0].count;
    return space == SPACE_INPUT
               ? gpu_enqueue_copy_2d(host, s.run, s.address, pitch, s.run, rows, stream)
               : gpu_enqueue_copy_2d(s.address, pitch, host, s.run, s.run, rows, stream);
}

/* A flow consists of whole blocks. */
static void enqueue_blocks(slot_copies_t *copies, space_t space, extent_t extent, const char *host)
{
    const block_list_t *list = copies->call->layouts[space];
    for (int i = 0; i < list->count && copies->status == SHUNT_OK; i++) {
        const size_t offset = list->blocks[i].start - extent.offset;
        if (offset >= extent.bytes)
            continue;
        copies->status =
            enqueue_block(&list->blocks[i], space, (uintptr_t)host + offset, copies->gpu->stream);
        copies->is_copying = true;
    }
}

/* Downloads a part of the input to `host`, or uploads a part of the output from there. */
static void enqueue(slot_copies_t *copies, space_t space, extent_t extent, const char *host)
{
    const buffer_t *buffer = call_buffer(copies->call, space);
    CUstream stream = copies->gpu->stream;
    if (copies->call->layouts[space]) {
        enqueue_blocks(copies, space, extent, host);
        return;
    }
    for (size_t done = 0, bytes; done < extent.bytes && copies->status == SHUNT_OK; done += bytes) {
        const uintptr_t device = buffer->address + extent.offset + done;
        const uintptr_t staged = (uintptr_t)host + done;
        bytes = bytes_in_one_range(buffer, device, extent.bytes - done);
        copies->status = space == SPACE_INPUT
                             ? CUDA_CALL(MemcpyAsync, staged, device, bytes, stream)
                             : gpu_enqueue_upload(device, staged, bytes, stream);
        copies->is_copying = true;
    }
}

/* Even after a failure, earlier copies may still be using the staging buffer. */
static bool copies_have_ended(slot_copies_t *copies, team_wait_t *wait)
{
    static const awaited_t awaited = {"its GPU", .only_warns = true};
    const CUresult result = copies->is_copying ? context_poll(copies->gpu->stream) : CUDA_SUCCESS;
    if (result == CUDA_ERROR_NOT_READY)
        return wait_goes_on(wait, copies->team, &awaited, NULL);
    if (copies->status == SHUNT_OK)
        copies->status = cuda_check(result, "cuStreamQuery");
    copies->is_copying = false;
    return wait_is_over(wait);
}

/* The slot gets the layout of the input. A gap between blocks on the host may be unreadable. */
static void fill_slot(const slot_copies_t *copies, const char *input)
{
    const call_t *call = copies->call;
    unsigned char *slot = copies->team->slots.host[call->rank].bytes;
    if (!call_is_pairwise(call))
        memcpy(slot, input, call->input.bytes);
    for (int rank = 0; rank < call->ranks && call_is_pairwise(call); rank++) {
        const extent_t block = call->portions[rank].input;
        memcpy(slot + block.offset, input + block.offset, block.bytes);
    }
}

/*
 * The slots are not registered with the driver, since undoing a registration waits for every kernel
 * of the context. So the data passes through this process's pinned buffer.
 */
bool slot_copies_load(slot_copies_t *copies, team_wait_t *wait)
{
    const buffer_t *input = &copies->call->input;
    if (bytes_used(copies->call, SPACE_INPUT) == 0)
        return true;
    if (is_on_device(input) && !copies->is_copying)
        enqueue(copies, SPACE_INPUT, (extent_t){0, input->bytes}, copies->staging.bytes);
    if (!copies_have_ended(copies, wait))
        return false;
    if (copies->status == SHUNT_OK)
        fill_slot(copies, is_on_device(input) ? copies->staging.bytes : (char *)input->address);
    return true;
}

static void combine(const slot_copies_t *copies, const flow_t *flow, char *result)
{
    const call_t *call = copies->call;
    const void *sources[MAX_RANKS];
    for (int i = 0; i < flow->from.count; i++) {
        const int sender = flow->from.first + i;
        const portion_t *portions =
            call_is_pairwise(call) ? copies->portions[sender] : call->portions;
        sources[i] =
            copies->team->slots.host[sender].bytes + flow_offset(flow, portions, SPACE_INPUT);
    }
    host_reduce(call->op, call->element, result, sources, flow->from.count, flow->bytes);
}

/* An output without gaps is one upload. Otherwise each flow is one, and they are staged packed. */
static void post_store(slot_copies_t *copies)
{
    const call_t *call = copies->call;
    const bool uploads = is_on_device(&call->output);
    const bool packs = uploads && copies->received_bytes != call->output.bytes;
    char *base = uploads ? copies->staging.bytes : (char *)call->output.address;
    size_t packed = 0;
    for (int index = 0; index < call_flow_count(call); index++) {
        const flow_t flow = received_flow(call, index);
        if (flow.bytes == 0)
            continue;
        const extent_t extent = {flow_offset(&flow, call->portions, SPACE_OUTPUT), flow.bytes};
        combine(copies, &flow, base + (packs ? packed : extent.offset));
        if (packs)
            enqueue(copies, SPACE_OUTPUT, extent, base + packed);
        packed += flow.bytes;
    }
    if (uploads && !packs)
        enqueue(copies, SPACE_OUTPUT, (extent_t){0, packed}, base);
}

bool slot_copies_store(slot_copies_t *copies, team_wait_t *wait)
{
    if (!copies->is_copying)
        post_store(copies);
    return copies_have_ended(copies, wait);
}
