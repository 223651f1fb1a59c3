#include "pmpi/describe.h"

#include "config/settings.h"
#include "core/mismatch.h"
#include "driver/pointer.h"
#include "pmpi/awareness.h"
#include "pmpi/error.h"

/* The root only sends and the others only receive, so MPI gives such a collective one buffer. */
static bool has_one_buffer(const collective_info_t *info)
{
    return info->output == HOLDS_VECTOR_ELSEWHERE;
}

/* Whether the result of a reduction is divided among the ranks. */
static bool scatters_reduction(const collective_info_t *info)
{
    return info->reduces && holds_blocks(info->output);
}

static bool depends_on_root(holds_t holds)
{
    return holds == HOLDS_VECTOR_AT_ROOT || holds == HOLDS_VECTOR_ELSEWHERE;
}

static bool is_root(const arguments_t *a, const communicator_t *communicator)
{
    return a->root == (communicator->is_inter ? MPI_ROOT : communicator->rank);
}

/* Whether a buffer is significant on this rank, as the standard says. */
static bool is_significant(holds_t holds, bool at_root)
{
    return !depends_on_root(holds) || at_root == (holds == HOLDS_VECTOR_AT_ROOT);
}

static MPI_Count count_of_rank(const side_t *side, int rank)
{
    return side->counts ? int_array_at(side->counts, rank) : side->count;
}

static bool side_is_legal(const side_t *side, int peers)
{
    if (side->buffer == MPI_IN_PLACE || side->type == MPI_DATATYPE_NULL || side->count < 0 ||
        (side->displacements && !side->displacements->values))
        return false;
    bool is_legal = !side->counts || side->counts->values;
    for (int i = 0; side->counts && is_legal && i < peers; i++)
        is_legal = int_array_at(side->counts, i) >= 0;
    return is_legal;
}

/* Whether the arguments name some memory. If they do not, the MPI is left to judge them. */
static bool names_memory(const arguments_t *a, const communicator_t *communicator,
                         const collective_info_t *info)
{
    const int peers = scatters_reduction(info) ? communicator->size : communicator->remote_size;
    const bool at_root = is_root(a, communicator), receives = is_significant(info->output, at_root);
    if ((depends_on_root(info->input) || depends_on_root(info->output)) && !at_root &&
        (a->root < 0 || a->root >= peers))
        return false;
    if (a->send.buffer == MPI_IN_PLACE)
        return !communicator->is_inter && receives && side_is_legal(&a->recv, peers);
    return (!is_significant(info->input, at_root) || side_is_legal(&a->send, peers)) &&
           (!receives || side_is_legal(&a->recv, peers));
}

/*
 * MPI's datatype queries accept a type that is not committed, and raise their errors on no
 * communicator in particular. A send to MPI_PROC_NULL checks the type as the collective would.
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
    datatype_classify_f90(storage);
    return status == SHUNT_OK ? MPI_SUCCESS : error_raise(a->comm, a->function, status);
}

static int read_types(const arguments_t *a, description_t *d)
{
    int code = read_type(a, a->recv.type, &d->types[0], &d->output.type);
    d->input.type = d->output.type;
    if (code == MPI_SUCCESS && !d->call.in_place && a->send.type != a->recv.type)
        code = read_type(a, a->send.type, &d->types[1], &d->input.type);
    return code;
}

static void set_blocks(operand_t *operand, const side_t *side, holds_t holds, const arguments_t *a,
                       const communicator_t *communicator)
{
    operand->base = side->buffer;
    operand->block_count = 1;
    operand->counts = side->displacements ? side->counts : NULL;
    operand->displacements = side->displacements;
    operand->block = (block_t){0};
    if (!is_significant(holds, is_root(a, communicator)))
        return;
    if (holds != HOLDS_BLOCK_OF_EACH_RANK) {
        operand->block.count = count_of_rank(side, communicator->rank);
    } else if (collectives[a->collective].reduces) {
        /* A reduction's blocks have no displacements, so together they are one vector. */
        for (int rank = 0; rank < communicator->size; rank++)
            operand->block.count += count_of_rank(&a->recv, rank);
    } else {
        operand->block_count = communicator->remote_size;
        operand->block.count = side->count;
    }
}

static void find_operands(const arguments_t *a, const communicator_t *communicator,
                          description_t *d)
{
    const collective_info_t *info = d->info;
    operand_t *input = &d->input, *output = &d->output;
    set_blocks(output, &a->recv, info->output, a, communicator);
    operand_locate(output);
    if (input_is_output(d)) {
        *input = *output;
        return;
    }
    set_blocks(input, d->call.in_place ? &a->recv : &a->send, info->input, a, communicator);
    if (d->call.in_place && info->input == HOLDS_OWN_BLOCK) {
        input->counts = NULL;
        input->block = operand_block(output, communicator->rank);
    }
    /* On an intercommunicator, the root receives from the other group and contributes nothing. */
    if (communicator->is_inter && info->output == HOLDS_VECTOR_AT_ROOT && is_root(a, communicator))
        input->block.count = 0;
    operand_locate(input);
}

/* Returns where a block lies within its operand's span. The block must be contiguous. */
static extent_t extent_of(const operand_t *operand, int index)
{
    block_t block = operand_block(operand, index);
    size_t bytes = (size_t)(block.count * operand->type->size);
    uintptr_t address = operand_origin(operand, block) + (uintptr_t)operand->type->true_lb;
    return (extent_t){bytes ? address - operand->span.address : 0, bytes};
}

/*
 * The blocks of the two buffers may be interleaved, so overlapping spans prove nothing. If there
 * are too many blocks to compare in pairs, they are taken to overlap.
 */
static bool blocks_overlap(const description_t *d)
{
    enum { MOST_BLOCKS = 512 };
    const call_t *call = &d->call;
    if (call->in_place || !buffer_overlaps(&call->input, call->output.address, call->output.bytes))
        return false;
    if (d->input.block_count > MOST_BLOCKS)
        return true;
    for (int index = 0; index < d->input.block_count; index++) {
        const extent_t input = extent_of(&d->input, index);
        const buffer_t sent = {call->input.address + input.offset, .bytes = input.bytes};
        for (int rank = 0; rank < d->output.block_count; rank++) {
            extent_t output = call->portions[rank].output;
            if (buffer_overlaps(&sent, call->output.address + output.offset, output.bytes))
                return true;
        }
    }
    return false;
}

/* Warns of an erroneous call that some MPIs let pass. */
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

static reason_t describe_copy(const arguments_t *a, portion_t portions[], description_t *d)
{
    call_t *call = &d->call;
    const int rank = d->call.rank;
    if (!operand_is_contiguous(&d->output) || !operand_is_contiguous(&d->input))
        return REASON_LAYOUT;
    call->bytes = call->data_bytes;
    call->op = OP_COPY;
    call->element = ELEMENT_U8;
    if (has_one_buffer(d->info)) {
        call->input = call->output = rank == call->root ? d->input.span : d->output.span;
        return REASON_NONE;
    }
    const bool sends_blocks = d->info->input == HOLDS_BLOCK_OF_EACH_RANK;
    for (int other = 0; other < d->output.block_count; other++)
        portions[other] = (portion_t){sends_blocks ? extent_of(&d->input, other) : (extent_t){0},
                                      extent_of(&d->output, other)};

    /* A rank can check its message to itself without the others. */
    size_t sent = sends_blocks ? portions[rank].input.bytes : call->input.bytes;
    size_t expected = portions[rank].output.bytes;
    if (sent < expected) {
        mismatch_warn_of_short_message(call->collective, rank, rank, sent, expected);
        return REASON_MISMATCH;
    }
    if (sent > expected)
        return REASON_ARGUMENTS;
    return blocks_overlap(d) ? warn_of_overlap(a) : REASON_NONE;
}

/* The call's sizes include the padding of its elements, which the kernels leave unchanged. */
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
    for (int rank = 0; rank < ranks && scatters_reduction(d->info); rank++) {
        size_t bytes = (size_t)(count_of_rank(&a->recv, rank) * type->extent);
        portions[rank] = (portion_t){.input = {bytes ? offset : 0, bytes}};
        offset += bytes;
    }
    return REASON_NONE;
}

static reason_t describe_host_call(const arguments_t *a, const description_t *d)
{
    op_t unused;
    const datatype_t *type = d->input.type;
    if (d->info->reduces && type->family == FAMILY_BYTE &&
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

static reason_t describe_device_call(const arguments_t *a, const communicator_t *communicator,
                                     description_t *d)
{
    call_t *call = &d->call;
    const operand_t *input = &d->input, *output = &d->output;
    const bool is_empty = input->data_bytes == 0 && output->data_bytes == 0;
    if (is_empty && d->info->has_common_size)
        return REASON_EMPTY;
    if (!communicator->engine)
        return communicator->obstacle;
    if (input->leaves_allocation || output->leaves_allocation)
        return REASON_TWO_ALLOCATIONS;
    portion_t *portions = communicator->engine->portions;
    call->portions = portions;
    call->root = a->root;
    call->shares_ipc = mpi_is_cuda_aware();
    call->sends_empty_messages = !d->info->has_common_size && mpi_sends_empty_messages();
    call->input = input->span;
    call->output = output->span;
    if (is_empty && !choose_gpu_without_data(a, call))
        return REASON_EMPTY;
    return d->info->reduces ? describe_reduction(a, communicator->size, portions, d)
                            : describe_copy(a, portions, d);
}

/*
 * Only the host slots can offload a call with one buffer on a GPU and one on the host. `verify`
 * would repeat such a call in the program's own host buffer, so with it the MPI makes the call.
 */
static bool is_for_host_slots(const arguments_t *a, const communicator_t *communicator,
                              description_t *d)
{
    const operand_t *other = d->input.span.memory.kind == MEMORY_HOST ? &d->output : &d->input;
    return operand_on_device(other) && communicator->engine && !settings()->verify &&
           !operand_has_migrated_to_host(other) &&
           describe_device_call(a, communicator, d) == REASON_NONE &&
           slot_copies_fit(&communicator->engine->team, &d->call);
}

static reason_t describe_call(const arguments_t *a, const communicator_t *communicator,
                              description_t *d)
{
    const operand_t *input = &d->input, *output = &d->output;
    if ((output->leaves_allocation && operand_check_bounds(output, "receive") != SHUNT_OK) ||
        (input->leaves_allocation && operand_check_bounds(input, "send") != SHUNT_OK))
        return REASON_OVERRUN;
    if (input->span.memory.kind == MEMORY_HOST || output->span.memory.kind == MEMORY_HOST)
        return is_for_host_slots(a, communicator, d) ? REASON_NONE : describe_host_call(a, d);
    if (operand_has_migrated_to_host(input) || operand_has_migrated_to_host(output))
        return describe_host_call(a, d);
    return describe_device_call(a, communicator, d);
}

int describe(const arguments_t *a, const communicator_t *communicator, description_t *d)
{
    const collective_info_t *info = d->info = &collectives[a->collective];

    d->input.span.memory = d->output.span.memory = (memory_t){.kind = MEMORY_NONE};
    d->obstacle = communicator->is_inter ? REASON_INTERCOMMUNICATOR : REASON_ARGUMENTS;
    d->call.collective = a->collective;
    d->call.rank = communicator->rank;
    d->call.ranks = communicator->size;
    d->call.data_bytes = 0;
    d->call.in_place = a->send.buffer == MPI_IN_PLACE || has_one_buffer(info);
    if (!names_memory(a, communicator, info))
        return MPI_SUCCESS;
    int code = read_types(a, d);
    if (code != MPI_SUCCESS)
        return code;
    find_operands(a, communicator, d);

    /* If both buffers hold the same thing, as in an all-to-all, the size is that of the input. */
    d->call.data_bytes = info->input == info->output
                             ? d->input.data_bytes
                             : max_size(d->input.data_bytes, d->output.data_bytes);
    d->obstacle = describe_call(a, communicator, d);
    return MPI_SUCCESS;
}
