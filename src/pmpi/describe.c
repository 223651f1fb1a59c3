#include "pmpi/describe.h"

#include "config/settings.h"
#include "core/mismatch.h"
#include "driver/pointer.h"
#include "pmpi/awareness.h"

/* Warns of an erroneous call that some MPIs let pass. */
static reason_t warn(const arguments_t *a, warning_t warning, const char *fault)
{
    if (control_block_claim_warning(warning))
        log_at(LOG_WARN, "%s: %s; the call is erroneous, and goes to the MPI", a->function, fault);
    return warning == WARNING_OVERLAP ? REASON_OVERLAP : REASON_OPERATION;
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

static reason_t describe_copy(const arguments_t *a, portion_t portions[], description_t *d)
{
    call_t *call = &d->call;
    const int rank = call->rank;
    call->bytes = call->data_bytes;
    call->op = OP_COPY;
    call->element = ELEMENT_U8;
    const reason_t reason = portions_find(call, &d->buffers, portions, d->layouts);
    if (reason == REASON_NONE && portions_are_too_deep(call))
        return REASON_LAYOUT;
    if (reason != REASON_NONE || has_one_buffer(d->buffers.info))
        return reason;

    /* A rank can check its message to itself without the others. */
    size_t sent = call_is_pairwise(call) ? call->portions[rank].input.bytes : call->input.bytes;
    size_t expected = call->portions[rank].output.bytes;
    if (sent < expected) {
        mismatch_warn_of_short_message(call->collective, rank, rank, sent, expected);
        return REASON_MISMATCH;
    }
    if (sent > expected)
        return REASON_ARGUMENTS;
    return portions_overlap(call) ? warn_of_overlap(a) : REASON_NONE;
}

/* The call's sizes include the padding of its elements, which the kernels leave unchanged. */
static void find_reduced_bytes(const arguments_t *a, portion_t portions[], description_t *d)
{
    const MPI_Count extent = d->buffers.input.type->extent;
    size_t offset = 0;
    d->call.bytes = (size_t)(d->buffers.input.block.count * extent);
    for (int rank = 0; rank < d->call.ranks && scatters_reduction(d->buffers.info); rank++) {
        size_t bytes = (size_t)(count_of_rank(&a->recv, rank) * extent);
        portions[rank] = (portion_t){.input = {bytes ? offset : 0, bytes}};
        offset += bytes;
    }
}

static reason_t describe_reduction(const arguments_t *a, portion_t portions[], description_t *d)
{
    call_t *call = &d->call;
    const datatype_t *type = d->buffers.input.type;
    const datatype_t *element = type->is_predefined ? type : type_cache_reduced_as(type);
    reason_t reason = datatype_operation(element, a->op, &call->op);
    if (reason == REASON_DATATYPE && !type->is_predefined)
        return REASON_DERIVED_REDUCTION;
    if (reason != REASON_NONE)
        return reason == REASON_ARGUMENTS ? warn_of_operation(a, element) : reason;
    if (!call->in_place && buffer_overlaps(&call->input, call->output.address, call->output.bytes))
        return warn_of_overlap(a);
    call->element = element->element;
    find_reduced_bytes(a, portions, d);
    return REASON_NONE;
}

static reason_t describe_host_call(const arguments_t *a, const description_t *d)
{
    op_t unused;
    const datatype_t *type = d->buffers.input.type;
    if (d->buffers.info->reduces && type->family == FAMILY_BYTE &&
        datatype_operation(type, a->op, &unused) == REASON_ARGUMENTS)
        warn_of_operation(a, type);
    return REASON_HOST_BUFFER;
}

/*
 * A rank that has no data may still have to join the others' call. It does so on the GPU that its
 * pointers point to, or on any GPU if they are NULL. Returns false if they point to host memory.
 */
static bool choose_gpu_without_data(const arguments_t *a, call_t *call)
{
    const void *pointers[] = {a->recv.buffer, call->in_place ? NULL : a->send.buffer};
    for (size_t i = 0; i < COUNT_OF(pointers) && call->output.memory.kind == MEMORY_NONE; i++) {
        memory_t memory = pointer_query((uintptr_t)pointers[i]);
        if (memory_on_device(&memory))
            call->output.memory = memory;
    }
    return call->output.memory.kind != MEMORY_NONE || (!pointers[0] && !pointers[1]);
}

static void describe_buffers(const arguments_t *a, const portion_t portions[], description_t *d)
{
    call_t *call = &d->call;
    call->portions = portions;
    call->root = a->root;
    call->shares_ipc = mpi_is_cuda_aware();
    call->sends_empty_messages =
        d->buffers.neighbors ||
        (a->collective == ALLTOALLV && is_open_mpi() && find_implementation().major == 4);
    call->input = d->buffers.input.span;
    call->output = d->buffers.output.span;
}

static reason_t describe_device_call(const arguments_t *a, const communicator_t *communicator,
                                     description_t *d)
{
    call_t *call = &d->call;
    const operand_t *input = &d->buffers.input, *output = &d->buffers.output;
    const bool is_empty = input->data_bytes == 0 && output->data_bytes == 0;
    if (is_empty && d->buffers.info->has_common_size)
        return REASON_EMPTY;
    if (!communicator->engine)
        return communicator->obstacle;
    if (input->leaves_allocation || output->leaves_allocation)
        return REASON_TWO_ALLOCATIONS;
    portion_t *portions = communicator->engine->portions;
    describe_buffers(a, portions, d);
    if (is_empty && !choose_gpu_without_data(a, call))
        return REASON_EMPTY;
    return d->buffers.info->reduces ? describe_reduction(a, portions, d)
                                    : describe_copy(a, portions, d);
}

/*
 * Only the host slots can offload a call with one buffer on a GPU and one on the host. `verify`
 * would repeat such a call in the program's own host buffer, so with it the MPI makes the call.
 */
static bool is_for_host_slots(const arguments_t *a, const communicator_t *communicator,
                              description_t *d)
{
    const operand_t *other =
        d->buffers.input.span.memory.kind == MEMORY_HOST ? &d->buffers.output : &d->buffers.input;
    return operand_on_device(other) && communicator->engine && !settings()->verify &&
           !operand_has_migrated_to_host(other) &&
           describe_device_call(a, communicator, d) == REASON_NONE &&
           slot_copies_fit(&communicator->engine->team, &d->call);
}

static reason_t describe_call(const arguments_t *a, const communicator_t *communicator,
                              description_t *d)
{
    const operand_t *input = &d->buffers.input, *output = &d->buffers.output;
    if (buffers_check_bounds(&d->buffers) != SHUNT_OK)
        return REASON_OVERRUN;
    if (input->span.memory.kind == MEMORY_HOST || output->span.memory.kind == MEMORY_HOST)
        return is_for_host_slots(a, communicator, d) ? REASON_NONE : describe_host_call(a, d);
    if (operand_has_migrated_to_host(input) || operand_has_migrated_to_host(output))
        return describe_host_call(a, d);
    return describe_device_call(a, communicator, d);
}

/* Only the root of a gather or a scatter holds the whole vector, but all ranks know its size. */
static size_t size_of_call(const buffers_t *b, const communicator_t *communicator, int root)
{
    const bool has_one_block = b->info->is_sparse && b->info->has_common_size &&
                               !communicator->is_inter && communicator->rank != root;
    return buffers_data_bytes(b) * (has_one_block ? (size_t)communicator->size : 1);
}

int describe(const arguments_t *a, communicator_t *communicator, description_t *d)
{
    const int code = buffers_find(a, communicator, &d->buffers);
    d->obstacle = communicator->is_inter ? REASON_INTERCOMMUNICATOR : REASON_ARGUMENTS;
    d->layouts[0] = d->layouts[1] = (layout_storage_t){0};
    d->call.collective = a->collective;
    d->call.rank = communicator->rank;
    d->call.ranks = communicator->size;
    d->call.data_bytes = size_of_call(&d->buffers, communicator, a->root);
    d->call.in_place = d->buffers.in_place;
    d->call.layouts[0] = d->call.layouts[1] = NULL;
    d->call.partners = NULL;
    if (code == MPI_SUCCESS && d->buffers.names_memory)
        d->obstacle = describe_call(a, communicator, d);
    return code;
}

static void release_layouts(description_t *d)
{
    for (int i = 0; i < 2; i++) {
        if (d->layouts[i].list.blocks || d->layouts[i].types)
            portions_release(&d->layouts[i]);
    }
}

void description_release(description_t *d)
{
    release_layouts(d);
    buffers_release(&d->buffers);
}

static bool is_null(const operand_t *operand)
{
    return operand->data_bytes > 0 && operand->span.address == 0;
}

shunt_status_t describe_operation(const arguments_t *a, const description_t *d, call_t *call)
{
    call->op = OP_COPY;
    call->element = ELEMENT_U8;
    if (!d->buffers.names_memory || is_null(&d->buffers.input) || is_null(&d->buffers.output))
        return log_failure(SHUNT_ERROR_ARGUMENT, "a buffer, count, datatype or root is illegal");
    if (!d->buffers.info->reduces)
        return SHUNT_OK;
    if (d->buffers.output.data_bytes > 0 && a->send.buffer == a->recv.buffer)
        return log_failure(SHUNT_ERROR_ARGUMENT, "the send and receive buffers are the same");
    /* Another rank's MPI has accepted a derived type, if this is one, by whatever handle. */
    const datatype_t *type = d->buffers.input.type;
    const datatype_t *repeated = type->is_predefined ? NULL : datatype_find_repeated(type);
    const datatype_t *element = repeated ? repeated : type;
    if (datatype_operation(element, a->op, &call->op) != REASON_NONE)
        return log_failure(SHUNT_ERROR_ARGUMENT,
                           "the operation or the datatype is illegal, or is not the other ranks'");
    call->element = element->element;
    return SHUNT_OK;
}

shunt_status_t describe_despite_obstacle(const arguments_t *a, const communicator_t *communicator,
                                         description_t *d)
{
    call_t *call = &d->call;
    portion_t *portions = communicator->engine->portions;
    const shunt_status_t status = buffers_check_bounds(&d->buffers);
    if (status != SHUNT_OK)
        return status;
    release_layouts(d);
    d->layouts[0] = d->layouts[1] = (layout_storage_t){0};
    call->layouts[0] = call->layouts[1] = NULL;
    call->in_place = d->buffers.in_place;
    describe_buffers(a, portions, d);
    /* No copy may rely on one allocation to hold all of such a buffer. */
    if (d->buffers.input.leaves_allocation)
        call->input.memory.size = 0;
    if (d->buffers.output.leaves_allocation)
        call->output.memory.size = 0;
    if (d->buffers.info->reduces) {
        find_reduced_bytes(a, portions, d);
        return SHUNT_OK;
    }
    call->bytes = call->data_bytes;
    const reason_t reason = portions_find(call, &d->buffers, portions, d->layouts);
    return reason == REASON_NONE      ? SHUNT_OK
           : reason == REASON_FAILURE ? SHUNT_ERROR_NO_MEMORY
                                      : SHUNT_ERROR_ARGUMENT;
}
