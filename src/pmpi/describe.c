#include "pmpi/describe.h"

#include "base/util.h"
#include "core/mismatch.h"
#include "driver/pointer.h"
#include "pmpi/awareness.h"
#include "pmpi/bounds.h"
#include "pmpi/error.h"

/*
 * MPI's datatype queries raise errors on no communicator in particular, and accept a type that is
 * not committed. A send to nobody checks it as the collective would, on the right communicator.
 */
static int read_type(const arguments_t *a, MPI_Datatype handle, datatype_t *storage,
                     const datatype_t **type)
{
    *type = datatype_find(handle);
    if (*type)
        return MPI_SUCCESS;
    int code = PMPI_Send(storage, 1, handle, MPI_PROC_NULL, 0, a->comm);
    if (code != MPI_SUCCESS)
        return code;
    *type = storage;
    shunt_status_t status = datatype_read(handle, storage);
    return status == SHUNT_OK ? MPI_SUCCESS : mpi_raise(a->comm, a->function, status);
}

static int read_types(const arguments_t *a, description_t *d)
{
    int code = read_type(a, a->recv.type, &d->types[0], &d->output.type);
    d->input.type = d->output.type;
    if (code == MPI_SUCCESS && !d->call.in_place && a->send.type != a->recv.type)
        code = read_type(a, a->send.type, &d->types[1], &d->input.type);
    return code;
}

static void locate(description_t *d)
{
    pattern_t pattern = d->call.pattern;
    region_locate(&d->output);
    if (d->call.in_place && (pattern == PATTERN_ALLREDUCE || pattern == PATTERN_ALLTOALL))
        d->input = d->output;
    else
        region_locate(&d->input);
    d->call.data_bytes = pattern == PATTERN_ALLTOALL
                             ? d->input.data_bytes
                             : max_size(d->input.data_bytes, d->output.data_bytes);
}

/* Of a region whose blocks are plain runs of bytes. */
static extent_t extent_of(const region_t *region, int index)
{
    block_t block = region_block(region, index);
    size_t bytes = (size_t)(block.count * region->type->size);
    uintptr_t address = region_origin(region, block) + (uintptr_t)region->type->true_lb;
    return (extent_t){bytes ? address - region->span.address : 0, bytes};
}

static bool overlaps_output(const description_t *d, const buffer_t *sent)
{
    const call_t *call = &d->call;
    for (int rank = 0; rank < d->output.block_count; rank++) {
        extent_t output = call->portions[rank].output;
        if (buffer_overlaps(sent, call->output.address + output.offset, output.bytes))
            return true;
    }
    return false;
}

/* The two buffers' blocks may lie between each other. Too many to compare in pairs count as so. */
static bool blocks_overlap(const description_t *d)
{
    enum { MOST_BLOCKS = 512 };
    const call_t *call = &d->call;
    if (call->in_place || !buffer_overlaps(&call->input, call->output.address, call->output.bytes))
        return false;
    if (d->input.block_count > MOST_BLOCKS)
        return true;
    for (int index = 0; index < d->input.block_count; index++) {
        extent_t input = extent_of(&d->input, index);
        if (overlaps_output(d,
                            &(buffer_t){call->input.address + input.offset, .bytes = input.bytes}))
            return true;
    }
    return false;
}

/* For an erroneous call that some MPIs let pass. */
static reason_t warn(const arguments_t *a, warning_t warning, const char *fault)
{
    if (control_block_claim_warning(warning))
        log_at(LOG_WARN, "%s: %s; the call is erroneous, and goes to the MPI", a->function, fault);
    return REASON_ARGUMENTS;
}

static reason_t warn_of_overlap(const arguments_t *a)
{
    return warn(a, WARNING_OVERLAP, "the send and receive buffers overlap");
}

static reason_t warn_of_operation(const arguments_t *a, const datatype_t *type)
{
    if (type->family != FAMILY_BYTE)
        return warn(a, WARNING_OPERATION, "the operation is not defined for the datatype");
    return warn(a, WARNING_BYTE_ARITHMETIC,
                "MPI_BYTE has only bitwise operations, so an array of wider numbers, such as BF16, "
                "that is passed as bytes gets a wrong result");
}

static reason_t describe_copy(const arguments_t *a, int rank, portion_t portions[],
                              description_t *d)
{
    call_t *call = &d->call;
    if (!region_is_plain(&d->output) || !region_is_plain(&d->input))
        return REASON_LAYOUT;
    call->bytes = call->data_bytes;
    call->op = OP_COPY;
    call->element = ELEMENT_U8;
    if (call->pattern == PATTERN_BROADCAST) {
        call->input = call->output = rank == call->root ? d->input.span : d->output.span;
        return REASON_NONE;
    }
    bool exchanges = call->pattern == PATTERN_ALLTOALL;
    for (int other = 0; other < d->output.block_count; other++)
        portions[other] = (portion_t){exchanges ? extent_of(&d->input, other) : (extent_t){0},
                                      extent_of(&d->output, other)};
    size_t own_bytes = exchanges ? portions[rank].input.bytes : call->input.bytes;
    size_t room = portions[rank].output.bytes;
    if (own_bytes < room) {
        mismatch_warn_of_short_message(call->collective, rank, rank, own_bytes, room);
        return REASON_MISMATCH;
    }
    return own_bytes > room    ? REASON_ARGUMENTS
           : blocks_overlap(d) ? warn_of_overlap(a)
                               : REASON_NONE;
}

static bool has_host_buffer(const description_t *d)
{
    return d->input.span.memory.kind == MEMORY_HOST || d->output.span.memory.kind == MEMORY_HOST ||
           region_has_migrated_to_host(&d->input) || region_has_migrated_to_host(&d->output);
}

static reason_t describe_host_call(const arguments_t *a, const description_t *d)
{
    op_t unused;
    const datatype_t *type = d->input.type;
    if (pattern_reduces(d->call.pattern) && type->family == FAMILY_BYTE &&
        datatype_operation(type, a->op, &unused) == REASON_ARGUMENTS)
        warn_of_operation(a, type);
    return REASON_HOST_BUFFER;
}

/* The call counts whole elements, padding and all. The kernels leave the padding alone. */
static reason_t describe_reduction(const arguments_t *a, int ranks, portion_t portions[],
                                   description_t *d)
{
    call_t *call = &d->call;
    const datatype_t *type = d->input.type;
    reason_t reason = datatype_operation(type, a->op, &call->op);
    if (reason != REASON_NONE)
        return reason == REASON_ARGUMENTS ? warn_of_operation(a, type) : reason;
    if (!call->in_place && buffer_overlaps(&call->input, call->output.address, call->output.bytes))
        return warn_of_overlap(a);
    call->element = type->element;
    call->bytes = (size_t)(d->input.block.count * type->extent);
    size_t offset = 0;
    for (int rank = 0; rank < ranks && call->pattern == PATTERN_REDUCE_SCATTER; rank++) {
        size_t bytes = (size_t)(operands_share(a, rank) * type->extent);
        portions[rank] = (portion_t){.input = {bytes ? offset : 0, bytes}};
        offset += bytes;
    }
    return REASON_NONE;
}

/* A rank with no data in an Alltoallv goes along on its pointers' GPU, unless they are the host's.
 */
static bool suggest_gpu(const arguments_t *a, call_t *call)
{
    const void *pointers[] = {a->recv.buffer, call->in_place ? NULL : a->send.buffer};
    for (size_t i = 0; i < COUNT_OF(pointers) && call->output.memory.kind == MEMORY_NONE; i++) {
        memory_t memory = pointer_query((uintptr_t)pointers[i]);
        if (memory_on_device(&memory))
            call->output.memory = memory;
    }
    return call->output.memory.kind != MEMORY_NONE || (!pointers[0] && !pointers[1]);
}

static reason_t describe_call(const arguments_t *a, const communicator_t *communicator,
                              description_t *d)
{
    call_t *call = &d->call;
    bool is_empty = d->input.data_bytes == 0 && d->output.data_bytes == 0;
    if ((d->output.is_mixed && bounds_check(&d->output, "receive") != SHUNT_OK) ||
        (d->input.is_mixed && bounds_check(&d->input, "send") != SHUNT_OK))
        return REASON_OVERRUN;
    if (has_host_buffer(d))
        return describe_host_call(a, d);
    if (is_empty && call_has_common_size(call))
        return REASON_EMPTY;
    if (!communicator->dispatcher)
        return communicator->obstacle;
    if (d->input.is_mixed || d->output.is_mixed)
        return REASON_TWO_ALLOCATIONS;
    portion_t *portions = dispatcher_portions(communicator->dispatcher);
    call->portions = portions;
    call->root = a->root;
    call->shares_ipc = mpi_is_cuda_aware();
    call->sends_empty_messages = call->collective == ALLTOALLV && mpi_sends_empty_messages();
    call->input = d->input.span;
    call->output = d->output.span;
    if (is_empty && !suggest_gpu(a, call))
        return REASON_EMPTY;
    return pattern_reduces(call->pattern) ? describe_reduction(a, communicator->size, portions, d)
                                          : describe_copy(a, communicator->rank, portions, d);
}

int describe(const arguments_t *arguments, const communicator_t *communicator, description_t *d)
{
    d->input.span.memory = d->output.span.memory = (memory_t){.kind = MEMORY_NONE};
    d->obstacle = communicator->is_inter ? REASON_INTERCOMMUNICATOR : REASON_ARGUMENTS;
    d->call.collective = arguments->collective;
    d->call.pattern = collective_pattern(arguments->collective);
    d->call.data_bytes = 0;
    d->rank = communicator->rank;
    d->call.in_place = arguments->send.buffer == MPI_IN_PLACE || arguments->collective == BCAST;
    if (!operands_exist(arguments, communicator))
        return MPI_SUCCESS;
    int code = read_types(arguments, d);
    if (code != MPI_SUCCESS)
        return code;
    operands_lay_out(arguments, communicator, &d->input, &d->output);
    locate(d);
    d->obstacle = describe_call(arguments, communicator, d);
    return MPI_SUCCESS;
}
