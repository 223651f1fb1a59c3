#include "schedule/host_pass.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/host_reduce.h"
#include "memory/transfer.h"
#include "team/messages.h"
#include "team/rounds.h"

/* A step moves one flow, or in a pairwise call one from each rank. The arrays are by space_t. */
typedef struct {
    extent_t extents[2]; /* In the buffers. Either is empty unless this rank takes part. */
    size_t places[2];    /* In the pass's data. */
    bool repeats_input;  /* An earlier step has loaded the same bytes. */
    ranks_t from;
    const eager_message_t *posted; /* The input, for ranks that detach too. */
} pass_step_t;

struct host_pass {
    const call_t *call; /* NULL once the pass is detached. */
    const buffer_owner_t *owners;
    const team_t *team;
    uint64_t signature;
    op_t op;
    element_t element;
    char *data;
    unsigned windows; /* The number that have been passed. */
    int step_count;
    pass_step_t steps[];
};

/* A sender may have another size than its receivers expect, so its own buffer says what it is. */
static extent_t extent_of(const call_t *call, const flow_t *flow, space_t space)
{
    if (flow->from.count == 0 || !flow_touches(flow, call->rank, space, call->in_place))
        return (extent_t){0};
    const bool is_all_input =
        space == SPACE_INPUT && flow->is_copy && flow->portion[space] == WHOLE_BUFFER;
    return (extent_t){flow_offset(flow, call->portions, space),
                      is_all_input ? call->input.bytes : flow->bytes};
}

/* Returns the size of the data. */
static size_t list_steps(host_pass_t *pass, const call_t *call)
{
    const pass_step_t *latest = NULL;
    size_t bytes = 0;
    for (int i = 0; i < pass->step_count; i++) {
        const int to = call_is_pairwise(call) ? (call->rank + i) % call->ranks : i;
        const int from = call_is_pairwise(call) ? (call->rank + call->ranks - i) % call->ranks : i;
        const flow_t sent = call_flow(call, SPACE_INPUT, to);
        const flow_t received = call_flow(call, SPACE_OUTPUT, from);
        pass_step_t *step = &pass->steps[i];
        step->extents[SPACE_INPUT] = extent_of(call, &sent, SPACE_INPUT);
        step->extents[SPACE_OUTPUT] = extent_of(call, &received, SPACE_OUTPUT);
        step->from = ranks_include(received.to, call->rank) ? received.from : (ranks_t){0};
        if (call->in_place && received.is_copy && received.from.first == call->rank)
            step->from.count = 0;
        step->repeats_input =
            latest && memcmp(latest->extents, step->extents, sizeof(extent_t)) == 0;
        step->places[SPACE_INPUT] = step->repeats_input ? latest->places[SPACE_INPUT] : bytes;
        bytes += step->repeats_input ? 0 : step->extents[SPACE_INPUT].bytes;
        step->places[SPACE_OUTPUT] = bytes;
        bytes += step->extents[SPACE_OUTPUT].bytes;
        latest = step->extents[SPACE_INPUT].bytes > 0 ? step : latest;
    }
    return bytes;
}

typedef struct {
    transfer_t transfer;
    bool is_on_host;
    char *next;
} copier_t;

static void copy_run(void *context, uintptr_t address, size_t bytes)
{
    copier_t *copier = context;
    if (!copier->is_on_host)
        transfer_add(&copier->transfer, address, (uintptr_t)copier->next, bytes);
    else if (copier->transfer.direction == TO_STAGING)
        memcpy(copier->next, (const void *)address, bytes);
    else
        memcpy((void *)address, copier->next, bytes);
    copier->next += bytes;
}

/* A flow begins with a block. Without a layout, a last pair's padding lies past the buffer's end.
 */
static void copy_extent(copier_t *copier, const call_t *call, space_t space, extent_t extent)
{
    const buffer_t *buffer = call_buffer(call, space);
    const block_list_t *list = call->layouts[space];
    if (!list)
        copy_run(copier, buffer->address + extent.offset,
                 min_size(extent.bytes, buffer->bytes - extent.offset));
    for (int i = 0; list && i < list->count; i++) {
        const layout_block_t *block = &list->blocks[i];
        const size_t before = block->start - extent.offset;
        if (before >= extent.bytes)
            continue;
        const size_t bytes = min_size(block->bytes, extent.bytes - before);
        if (block->layout)
            layout_visit(block->layout, block->origin, block->extent, bytes, copy_run, copier);
        else
            copy_run(copier, block->origin, bytes);
    }
}

static void copy_steps(copier_t *copier, const host_pass_t *pass, space_t space)
{
    for (int i = 0; i < pass->step_count; i++) {
        const pass_step_t *step = &pass->steps[i];
        copier->next = pass->data + step->places[space];
        if (step->extents[space].bytes > 0 && !(space == SPACE_INPUT && step->repeats_input))
            copy_extent(copier, pass->call, space, step->extents[space]);
    }
}

static shunt_status_t copy_buffer(const host_pass_t *pass, space_t space, direction_t direction)
{
    const buffer_owner_t *owner = &pass->owners[space];
    copier_t copier = {
        {CU_STREAM_LEGACY, &call_buffer(pass->call, space)->memory, .direction = direction},
        .is_on_host = !owner->context};
    if (copier.is_on_host) {
        copy_steps(&copier, pass, space);
        return SHUNT_OK;
    }
    gpu_t *gpu;
    context_scope_t scope;
    shunt_status_t status = context_enter(owner->context, &scope);
    if (status != SHUNT_OK)
        return status;
    if (owner->gpu && gpu_get_background(owner->gpu, &gpu) == SHUNT_OK)
        copier.transfer.stream = gpu->stream;
    copy_steps(&copier, pass, space);
    status = transfer_end(&copier.transfer);
    const shunt_status_t waited = context_wait(copier.transfer.stream, &pass->team->progress);
    context_leave(&scope);
    return status != SHUNT_OK ? status : waited;
}

static uint64_t signature_of(const call_t *call)
{
    return hash_add(call->collective + 1, (uint64_t)call->root << 8);
}

shunt_status_t host_pass_load(host_pass_t **result, const call_t *call,
                              const buffer_owner_t owners[], const team_t *team)
{
    const int count = call_flow_count(call);
    host_pass_t *pass = *result = calloc(1, sizeof *pass + (size_t)count * sizeof *pass->steps);
    if (pass) {
        *pass = (host_pass_t){
            call, owners, team, signature_of(call), call->op, call->element, .step_count = count};
        pass->data = malloc(list_steps(pass, call) + 1);
    }
    if (!pass || !pass->data)
        return log_no_memory("a call's data");
    const shunt_status_t status = copy_buffer(pass, SPACE_INPUT, TO_STAGING);
    /* A reduction leaves the padding of its elements as it is. */
    return status == SHUNT_OK && element_has_padding(call->element)
               ? copy_buffer(pass, SPACE_OUTPUT, TO_STAGING)
               : status;
}

/* A copy may be shorter than its receiver expects, as MPIs allow. */
static shunt_status_t check_size(const host_pass_t *pass, pass_step_t *step, int sender,
                                 size_t sent)
{
    size_t *expected = &step->extents[SPACE_OUTPUT].bytes;
    if (sent > *expected || (sent < *expected && pass->op != OP_COPY))
        return log_failure(SHUNT_ERROR_ARGUMENT,
                           "the ranks disagree: rank %d sends %zu bytes to rank %d, which expects "
                           "%zu",
                           sender, sent, pass->team->rank, *expected);
    *expected = sent;
    return SHUNT_OK;
}

/* Only in a pairwise call does a rank send different data to different ranks. */
static uint64_t tag_of(const call_t *call, uint64_t key, int sender, int receiver)
{
    const int pair = sender * MAX_RANKS + (call_is_pairwise(call) ? receiver : 0);
    return hash_add(hash_add(key, signature_of(call)), (uint64_t)pair);
}

/* The other ranks whose data this one needs, in a call in which it can detach. */
static ranks_t senders_to(const call_t *call)
{
    if (call_only_sends(call))
        return (ranks_t){0};
    return call_reduces(call) ? (ranks_t){0, call->rank} : (ranks_t){call->root, 1};
}

static const eager_message_t *find_message(const call_t *call, const team_t *team, uint64_t key,
                                           int sender)
{
    return message_find(team->slots.block, tag_of(call, key, sender, call->rank));
}

bool host_pass_can_detach(const call_t *call, const team_t *team, uint64_t key)
{
    const ranks_t senders = senders_to(call);
    bool can = call_only_sends(call) || call_spreads_from_root(call);
    for (int sender = senders.first; ranks_include(senders, sender) && can; sender++)
        can = find_message(call, team, key, sender) != NULL;
    return can;
}

/* An empty block of a scatter is posted too, since it shows that the root has detached. */
static void post_inputs(host_pass_t *pass, uint64_t key)
{
    const call_t *call = pass->call;
    for (int i = 0; i < pass->step_count && call_spreads_from_root(call); i++) {
        pass_step_t *step = &pass->steps[i];
        const size_t bytes = step->extents[SPACE_INPUT].bytes;
        if (call_is_pairwise(call) ? i > 0 && call->rank == call->root
                                   : bytes > 0 && !step->repeats_input)
            step->posted =
                message_post(pass->team->slots.block,
                             tag_of(call, key, call->rank, (call->rank + i) % call->ranks),
                             pass->data + step->places[SPACE_INPUT], bytes);
    }
}

static shunt_status_t receive_posted(host_pass_t *pass, pass_step_t *step, uint64_t key)
{
    const call_t *call = pass->call;
    const void *sources[MAX_RANKS];
    for (int i = 0; i < step->from.count; i++) {
        const int sender = step->from.first + i;
        const bool is_own = sender == call->rank;
        if (!is_own && !ranks_include(senders_to(call), sender))
            return SHUNT_OK; /* The flow is empty. */
        const eager_message_t *message =
            is_own ? NULL : find_message(call, pass->team, key, sender);
        sources[i] = message ? (const char *)message->data : pass->data + step->places[SPACE_INPUT];
        const shunt_status_t status = check_size(
            pass, step, sender, message ? message->bytes : step->extents[SPACE_INPUT].bytes);
        if (status != SHUNT_OK)
            return status;
    }
    if (step->from.count > 0)
        host_reduce(pass->op, pass->element, pass->data + step->places[SPACE_OUTPUT], sources,
                    step->from.count, step->extents[SPACE_OUTPUT].bytes);
    return SHUNT_OK;
}

shunt_status_t host_pass_detach(host_pass_t *pass, uint64_t key)
{
    shunt_status_t status = SHUNT_OK;
    post_inputs(pass, key);
    for (int i = 0; i < pass->step_count && status == SHUNT_OK; i++)
        status = receive_posted(pass, &pass->steps[i], key);
    if (status == SHUNT_OK)
        status = copy_buffer(pass, SPACE_OUTPUT, FROM_STAGING);
    pass->call = NULL;
    return status;
}

void host_pass_withdraw(host_pass_t *pass)
{
    for (int i = 0; pass && i < pass->step_count; i++) {
        message_withdraw(pass->team->slots.block, pass->steps[i].posted);
        pass->steps[i].posted = NULL;
    }
}

static size_t window_bytes(const team_t *team)
{
    return team->slots.host ? HOST_SLOT_BYTES / 2 : OFFER_BYTES;
}

/*
 * A rank has two windows. It fills one again only after the round that followed the others'
 * reading. Without host slots the offers serve, since the vote is over.
 */
static unsigned char *window_of(const host_pass_t *pass, int rank)
{
    const slots_t *slots = &pass->team->slots;
    const size_t half = pass->windows % 2;
    return slots->host ? slots->host[rank].bytes + half * window_bytes(pass->team)
                       : slots->data[rank].offers[half];
}

static size_t bytes_in_window(const host_pass_t *pass, size_t bytes, size_t offset)
{
    return offset < bytes ? min_size(bytes - offset, window_bytes(pass->team)) : 0;
}

static shunt_status_t receive(host_pass_t *pass, pass_step_t *step, const size_t sizes[],
                              size_t offset)
{
    const void *sources[MAX_RANKS];
    for (int i = 0; i < step->from.count; i++) {
        const int sender = step->from.first + i;
        const shunt_status_t status = check_size(pass, step, sender, sizes[sender]);
        if (status != SHUNT_OK)
            return status;
        sources[i] = window_of(pass, sender);
    }
    const size_t bytes = bytes_in_window(pass, step->extents[SPACE_OUTPUT].bytes, offset);
    if (bytes > 0)
        host_reduce(pass->op, pass->element, pass->data + step->places[SPACE_OUTPUT] + offset,
                    sources, step->from.count, bytes);
    return SHUNT_OK;
}

/* After a failure in *received the rank still sends, so that the ranks stay in step. */
static shunt_status_t run_step(host_pass_t *pass, pass_step_t *step, shunt_status_t *received)
{
    const team_t *team = pass->team;
    const size_t sent = step->extents[SPACE_INPUT].bytes;
    size_t sizes[MAX_RANKS], longest = 1;
    for (size_t offset = 0; offset < longest; offset += window_bytes(team), pass->windows++) {
        if (offset < sent)
            memcpy(window_of(pass, team->rank), pass->data + step->places[SPACE_INPUT] + offset,
                   bytes_in_window(pass, sent, offset));
        const shunt_status_t status = team_allgather(team, &sent, sizes, sizeof sent);
        if (status != SHUNT_OK)
            return status;
        for (int rank = 0; rank < team->size; rank++)
            longest = max_size(longest, sizes[rank]);
        if (*received == SHUNT_OK)
            *received = receive(pass, step, sizes, offset);
    }
    return SHUNT_OK;
}

shunt_status_t host_pass_run(host_pass_t *pass, const team_t *team, shunt_status_t loaded)
{
    /* After this round no rank is still reading the slots for the vote or for a route. */
    shunt_status_t status = team_agree(team, loaded, NULL), received = SHUNT_OK;
    bool is_same = false;
    if (status == SHUNT_OK)
        status = team_all_equal(team, pass->signature, &is_same);
    if (status != SHUNT_OK)
        return status;
    if (!is_same)
        return log_failure(SHUNT_ERROR_ARGUMENT,
                           "the ranks disagree on the collective or its root");
    for (int i = 0; i < pass->step_count && status == SHUNT_OK; i++)
        status = run_step(pass, &pass->steps[i], &received);
    if (status == SHUNT_OK && received == SHUNT_OK && pass->call)
        received = copy_buffer(pass, SPACE_OUTPUT, FROM_STAGING);
    return status == SHUNT_OK ? team_agree(team, received, NULL) : status;
}

void host_pass_destroy(host_pass_t *pass)
{
    if (pass)
        free(pass->data);
    free(pass);
}
