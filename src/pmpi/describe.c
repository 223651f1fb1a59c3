#include "pmpi/describe.h"

#include "base/host_memory.h"
#include "pmpi/awareness.h"
#include "pmpi/error.h"

static bool counts_are_legal(const numbers_t *counts, int size)
{
    bool legal = numbers_exist(counts);
    for (int i = 0; legal && i < size; i++)
        legal = number_at(counts, i) >= 0;
    return legal;
}

/* Whether the arguments name some memory. Those that do not are left for the MPI to refuse. */
static bool names_memory(const arguments_t *a, const communicator_t *communicator, bool in_place)
{
    if (a->recv == MPI_IN_PLACE || a->recv_type == MPI_DATATYPE_NULL ||
        (in_place && communicator->is_inter))
        return false;
    if (a->collective == ALLREDUCE)
        return a->count >= 0;
    if (a->collective == REDUCE_SCATTER)
        return counts_are_legal(a->counts, communicator->size);
    return numbers_exist(a->displacements) &&
           counts_are_legal(a->counts, communicator->remote_size) &&
           (in_place || (a->count >= 0 && a->send_type != MPI_DATATYPE_NULL));
}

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
    int code = read_type(a, a->recv_type, &d->types[0], &d->output.type);
    d->input.type = d->output.type;
    if (code == MPI_SUCCESS && !d->call.in_place && a->send_type != a->recv_type)
        code = read_type(a, a->send_type, &d->types[1], &d->input.type);
    return code;
}

static void lay_out(const arguments_t *a, const communicator_t *communicator, description_t *d)
{
    region_t *input = &d->input, *output = &d->output;
    input->base = d->call.in_place ? a->recv : a->send;
    output->base = a->recv;
    input->block_count = output->block_count = 1;
    input->counts = output->counts = NULL;
    input->block.displacement = output->block.displacement = 0;
    input->block.count = output->block.count = a->count;
    if (a->collective == REDUCE_SCATTER) {
        input->block.count = 0;
        for (int rank = 0; rank < communicator->size; rank++)
            input->block.count += number_at(a->counts, rank);
        output->block.count = number_at(a->counts, communicator->rank);
    } else if (a->collective == ALLGATHERV) {
        output->block_count = communicator->remote_size;
        output->counts = a->counts;
        output->displacements = a->displacements;
        if (d->call.in_place)
            input->block = region_block(output, communicator->rank);
    }
}

static void locate(const arguments_t *a, description_t *d)
{
    region_locate(&d->output);
    if (a->collective == ALLREDUCE && d->call.in_place)
        d->input = d->output;
    else
        region_locate(&d->input);
    d->call.data_bytes = a->collective == ALLGATHERV ? d->output.data_bytes : d->input.data_bytes;
}

static reason_t describe_gather(const communicator_t *communicator, description_t *d)
{
    call_t *call = &d->call;
    const region_t *output = &d->output;
    if (!region_is_plain(output) || !region_is_plain(&d->input))
        return REASON_LAYOUT;
    call->bytes = call->data_bytes;
    call->op = OP_COPY;
    call->element = ELEMENT_U8;
    for (int rank = 0; rank < communicator->size; rank++) {
        block_t block = region_block(output, rank);
        uintptr_t address = region_origin(output, block) + (uintptr_t)output->type->true_lb;
        call->piece_bytes[rank] = (size_t)(block.count * output->type->size);
        call->piece_offsets[rank] = address - output->span.address;
        if (!call->in_place && buffer_overlaps(&call->input, address, call->piece_bytes[rank]))
            return REASON_ARGUMENTS;
    }
    return call->piece_bytes[communicator->rank] == call->input.bytes ? REASON_NONE
                                                                      : REASON_ARGUMENTS;
}

/* The call counts whole elements, padding and all. The kernels leave the padding alone. */
static reason_t describe_reduction(const arguments_t *a, const communicator_t *communicator,
                                   description_t *d)
{
    call_t *call = &d->call;
    const datatype_t *type = d->input.type;
    reason_t reason = datatype_operation(type, a->op, &call->op);
    if (reason != REASON_NONE)
        return reason;
    if (!call->in_place && buffer_overlaps(&call->input, call->output.address, call->output.bytes))
        return REASON_ARGUMENTS;
    call->element = type->element;
    call->bytes = (size_t)(d->input.block.count * type->extent);
    for (int rank = 0; rank < communicator->size && a->collective == REDUCE_SCATTER; rank++)
        call->piece_bytes[rank] = (size_t)(number_at(a->counts, rank) * type->extent);
    return REASON_NONE;
}

static reason_t describe_call(const arguments_t *a, const communicator_t *communicator,
                              description_t *d)
{
    if (d->input.span.memory.kind == MEMORY_HOST || d->output.span.memory.kind == MEMORY_HOST)
        return REASON_HOST_BUFFER;
    if (d->call.data_bytes == 0)
        return REASON_EMPTY;
    if (communicator->is_inter)
        return REASON_INTERCOMMUNICATOR;
    if (communicator->size > MAX_RANKS)
        return REASON_TOO_MANY_RANKS;
    if (d->input.is_mixed || d->output.is_mixed)
        return REASON_TWO_ALLOCATIONS;

    d->call.shares_ipc = mpi_is_cuda_aware();
    d->call.input = d->input.span;
    d->call.output = d->output.span;
    return a->collective == ALLGATHERV ? describe_gather(communicator, d)
                                       : describe_reduction(a, communicator, d);
}

/* The commonest call of all, a small Allreduce on the host, is recognised with the least work. */
static bool is_surely_on_host(const arguments_t *a, description_t *d)
{
    const datatype_t *type = a->collective == ALLREDUCE ? datatype_find(a->recv_type) : NULL;
    if (!type || a->count <= 0 || !is_surely_host_memory((uintptr_t)a->recv) ||
        (!d->call.in_place && !is_surely_host_memory((uintptr_t)a->send)))
        return false;
    d->obstacle = REASON_HOST_BUFFER;
    d->call.data_bytes = (size_t)(a->count * type->size);
    return true;
}

int describe(const arguments_t *arguments, const communicator_t *communicator, description_t *d)
{
    d->input.span.memory.kind = d->output.span.memory.kind = MEMORY_NONE;
    d->obstacle = REASON_ARGUMENTS;
    d->call.collective = arguments->collective;
    d->call.data_bytes = 0;
    d->call.in_place = arguments->send == MPI_IN_PLACE;
    if (is_surely_on_host(arguments, d) || !names_memory(arguments, communicator, d->call.in_place))
        return MPI_SUCCESS;
    int code = read_types(arguments, d);
    if (code != MPI_SUCCESS)
        return code;
    lay_out(arguments, communicator, d);
    locate(arguments, d);
    d->obstacle = describe_call(arguments, communicator, d);
    return MPI_SUCCESS;
}
