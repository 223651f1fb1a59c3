#include "pmpi/buffers.h"

#include "driver/cuda.h"
#include "driver/pointer.h"
#include "pmpi/error.h"

#include <stdlib.h>

int buffers_count_peers(MPI_Comm comm, space_t space, holds_t holds)
{
    int counts[2] = {0}, is_inter;
    if (holds == HOLDS_BLOCK_OF_EACH_NEIGHBOR)
        return neighbors_count(comm, counts) == MPI_UNDEFINED ? -1 : counts[space];
    shunt_status_t status = MPI_CALL(Comm_test_inter, comm, &is_inter);
    if (status == SHUNT_OK)
        status =
            is_inter ? MPI_CALL(Comm_remote_size, comm, counts) : MPI_CALL(Comm_size, comm, counts);
    return status == SHUNT_OK ? counts[0] : -1;
}

/* One side of a call on this rank. */
typedef struct {
    const side_t *arguments; /* In place, the input has the receive arguments too. */
    holds_t holds;
    bool is_significant; /* As the standard says. */
    int peers;           /* The length of the arrays. */
    operand_t *operand;
} role_t;

static bool is_root(const arguments_t *a, const communicator_t *communicator)
{
    return a->root == (communicator->is_inter ? MPI_ROOT : communicator->rank);
}

static bool is_significant_in_collective(const arguments_t *a, const communicator_t *communicator,
                                         const buffers_t *b, const role_t *role)
{
    if (!collective_has_root(b->info))
        return role->holds != HOLDS_VECTOR_AFTER_FIRST || communicator->rank > 0;
    const bool at_root = is_root(a, communicator);
    if (holds_depends_on_root(role->holds))
        return at_root != (role->holds == HOLDS_VECTOR_ELSEWHERE);
    /* The root of an intercommunicator has no block, and that of a scatter may leave its own. */
    const bool stays = b->info->input == HOLDS_BLOCKS_AT_ROOT && a->recv.buffer == MPI_IN_PLACE;
    return !at_root || !(communicator->is_inter || stays);
}

static bool is_significant(const arguments_t *a, const role_t *role)
{
    if (role->holds != HOLDS_MESSAGE)
        return role->holds != HOLDS_NOTHING;
    if (role->arguments->count == 0) /* Then MPICH accepts any datatype. */
        return false;
    const bool only_fetches = role->arguments == &a->send && a->op == MPI_NO_OP;
    return role->arguments->peer != MPI_PROC_NULL && !only_fetches &&
           !(a->message && *a->message == MPI_MESSAGE_NO_PROC);
}

static bool is_legal(const role_t *role)
{
    const side_t *side = role->arguments;
    const MPI_Datatype *types = side->types ? *side->types : NULL;
    if (side->buffer == MPI_IN_PLACE || side->count < 0 ||
        (side->types ? !types : side->type == MPI_DATATYPE_NULL) ||
        (side->displacements && !side->displacements->values))
        return false;
    bool is_legal = !side->counts || side->counts->values;
    for (int i = 0; side->counts && is_legal && i < role->peers; i++) {
        const MPI_Count count = int_array_at(side->counts, i);
        is_legal = count == 0 || (count > 0 && (!types || types[i] != MPI_DATATYPE_NULL));
    }
    return is_legal;
}

/* Returns whether the root and MPI_IN_PLACE are used legally. */
static bool set_collective_roles(const arguments_t *a, const communicator_t *communicator,
                                 buffers_t *b, role_t roles[2])
{
    const collective_info_t *info = b->info;
    const int peers = scatters_reduction(info) ? communicator->size : communicator->remote_size;
    b->rank = communicator->rank;
    b->in_place = a->send.buffer == MPI_IN_PLACE || has_one_buffer(info);
    for (int i = 0; i < 2; i++) {
        roles[i].peers = peers;
        roles[i].is_significant = is_significant_in_collective(a, communicator, b, &roles[i]);
    }
    if (collective_has_root(info) && !is_root(a, communicator) && (a->root < 0 || a->root >= peers))
        return false;
    if (!roles[SPACE_INPUT].is_significant && !has_one_buffer(info))
        b->in_place = false;
    b->keeps_own_block = info->is_sparse && collective_has_root(info) && is_root(a, communicator) &&
                         (b->in_place || a->recv.buffer == MPI_IN_PLACE);
    if (!b->in_place || has_one_buffer(info))
        return true;
    roles[SPACE_INPUT].arguments = &a->recv;
    return !communicator->is_inter && info->input != HOLDS_BLOCKS_AT_ROOT &&
           info->output != HOLDS_BLOCK_OF_EACH_NEIGHBOR &&
           (roles[SPACE_OUTPUT].is_significant || !collective_has_root(info));
}

/* Leaves names_memory false if the communicator has no topology. */
static shunt_status_t find_neighbors(communicator_t *c, buffers_t *b, role_t roles[2])
{
    const shunt_status_t status =
        c->neighbors ? SHUNT_OK : neighbors_create(c->comm, c->rank, c->size, &c->neighbors);
    b->neighbors = c->neighbors;
    b->names_memory = b->neighbors != NULL;
    for (int i = 0; i < 2 && b->neighbors; i++) {
        roles[i].peers = b->neighbors->counts[i];
        roles[i].is_significant = roles[i].peers > 0;
        if (roles[i].is_significant && roles[i].holds == HOLDS_BLOCK_OF_EACH_NEIGHBOR)
            roles[i].operand->neighbors = b->neighbors->ranks[i];
    }
    return status;
}

/*
 * MPI's datatype queries accept a type that is not committed, and raise their errors on no
 * communicator in particular. A send to MPI_PROC_NULL checks the type as the call would.
 */
static int read_type(const arguments_t *a, MPI_Datatype handle, datatype_t *storage,
                     const datatype_t **type)
{
    *type = datatype_find(handle);
    if (*type)
        return MPI_SUCCESS;
    int code = a->comm == MPI_COMM_NULL ? MPI_SUCCESS
                                        : PMPI_Send(storage, 1, handle, MPI_PROC_NULL, 0, a->comm);
    if (code != MPI_SUCCESS)
        return code;
    *type = storage;
    shunt_status_t status = datatype_read(handle, storage);
    datatype_classify_f90(storage);
    return status == SHUNT_OK ? MPI_SUCCESS : error_raise(a->comm, a->function, status);
}

static int read_type_of_each_block(const arguments_t *a, const role_t *role)
{
    datatype_t *types = role->operand->types = calloc((size_t)role->peers + 1, sizeof *types);
    if (!types)
        return error_raise_alone(a->comm, a->function, log_no_memory("a call's datatypes"));
    int code = MPI_SUCCESS;
    const datatype_t *last = NULL;
    for (int i = 0; i < role->peers && code == MPI_SUCCESS; i++) {
        types[i].handle = (*role->arguments->types)[i];
        if (int_array_at(role->arguments->counts, i) == 0)
            continue;
        if (!last || last->handle != types[i].handle)
            code = read_type(a, types[i].handle, &types[i], &last);
        if (code == MPI_SUCCESS && last != &types[i])
            types[i] = *last;
    }
    return code;
}

/* An operand that is not significant gets the other's type, if there is one. */
static int read_types(const arguments_t *a, buffers_t *b, const role_t roles[2])
{
    int code = MPI_SUCCESS;
    for (int i = 1; i >= 0 && code == MPI_SUCCESS; i--) {
        const role_t *role = &roles[i];
        const datatype_t *other = roles[!i].operand->type;
        if (role->is_significant && role->arguments->types)
            code = read_type_of_each_block(a, role);
        else if (role->is_significant && !(other && other->handle == role->arguments->type))
            code = read_type(a, role->arguments->type, &b->types[i], &role->operand->type);
        else
            role->operand->type = other;
    }
    if (!b->output.type && !b->output.types)
        b->output.type = b->input.type;
    return code;
}

static void set_blocks(const arguments_t *a, const buffers_t *b, const role_t *role)
{
    const side_t *side = role->arguments;
    operand_t *operand = role->operand;
    operand->base = side->buffer;
    operand->block_count = 1;
    if (!role->is_significant)
        return;
    if (role->holds == HOLDS_OWN_BLOCK && b->in_place && operand == &b->input) {
        operand->block = operand_block(&b->output, b->rank);
    } else if (role->holds == HOLDS_OWN_BLOCK) {
        operand->block.count = count_of_rank(side, b->rank);
    } else if (scatters_reduction(b->info)) {
        /* A reduction's blocks have no displacements, so together they are one vector. */
        for (int rank = 0; rank < role->peers; rank++)
            operand->block.count += count_of_rank(&a->recv, rank);
    } else {
        operand->block_count = holds_blocks(role->holds) ? role->peers : 1;
        operand->block.count = side->count;
        operand->counts = side->counts;
        operand->displacements = side->displacements;
    }
}

/* Narrows the buffer of packed data to the bytes that this call packs or unpacks. */
static int narrow_to_packed(const arguments_t *a, operand_t *packed, const operand_t *items)
{
    MPI_Aint item_bytes = (MPI_Aint)items->type->size;
    int code = a->datarep ? PMPI_Pack_external_size(a->datarep, 1, items->type->handle, &item_bytes)
                          : MPI_SUCCESS;
    const MPI_Count position = a->position->values ? int_array_at(a->position, 0) : -1;
    const MPI_Count left = position < 0 ? 0 : packed->block.count - position;
    const MPI_Count needed = items->block.count * item_bytes;
    packed->block = (block_t){left < 0 ? 0 : left < needed ? left : needed, position, NULL};
    return code;
}

static int find_operands(const arguments_t *a, buffers_t *b, const role_t roles[2])
{
    int code = read_types(a, b, roles);
    if (code != MPI_SUCCESS)
        return code;
    set_blocks(a, b, &roles[SPACE_OUTPUT]);
    set_blocks(a, b, &roles[SPACE_INPUT]);
    for (int i = 0; i < 2 && code == MPI_SUCCESS; i++) {
        if (roles[i].holds == HOLDS_PACKED)
            code = narrow_to_packed(a, roles[i].operand, roles[!i].operand);
    }
    if (code != MPI_SUCCESS)
        return code;
    operand_locate(&b->output);
    if (input_is_output(b)) {
        b->input.data_bytes = b->output.data_bytes;
        b->input.span = b->output.span;
        b->input.leaves_allocation = b->output.leaves_allocation;
    } else {
        operand_locate(&b->input);
    }
    return MPI_SUCCESS;
}

int buffers_find(const arguments_t *a, communicator_t *communicator, buffers_t *b)
{
    const collective_info_t *info = b->info = functions[a->id].buffers;
    b->input = b->output = (operand_t){0};
    b->in_place = b->keeps_own_block = false;
    b->rank = 0;
    b->neighbors = NULL;
    role_t roles[] = {{&a->send, info->input, .peers = 1, .operand = &b->input},
                      {&a->recv, info->output, .peers = 1, .operand = &b->output}};
    for (int i = 0; i < 2 && !communicator; i++)
        roles[i].is_significant = is_significant(a, &roles[i]);
    b->names_memory = !communicator || set_collective_roles(a, communicator, b, roles);
    if (b->names_memory && communicator && info->output == HOLDS_BLOCK_OF_EACH_NEIGHBOR) {
        shunt_status_t status = find_neighbors(communicator, b, roles);
        if (status != SHUNT_OK)
            return error_raise_alone(a->comm, a->function, status);
    }
    for (int i = 0; i < 2; i++)
        b->names_memory &= !roles[i].is_significant || is_legal(&roles[i]);
    return b->names_memory ? find_operands(a, b, roles) : MPI_SUCCESS;
}

void buffers_release(buffers_t *b)
{
    if (!b->input.types && !b->output.types)
        return;
    free(b->input.types);
    free(b->output.types);
}

/* Whether the side's data starts at its pointer. Otherwise a host pointer may lead to a GPU. */
static bool starts_at_pointer(const side_t *side)
{
    return !side->displacements && datatype_find(side->type);
}

/* Whether a message of a derived type surely begins and ends in host memory. */
static bool message_is_on_host(const side_t *side)
{
    MPI_Count lb, extent, true_lb, true_extent;
    if (side->count <= 0 || side->buffer == MPI_BOTTOM || side->type == MPI_DATATYPE_NULL)
        return side->count == 0;
    if (PMPI_Type_get_true_extent_x(side->type, &true_lb, &true_extent) != MPI_SUCCESS)
        return false;
    extent = 0;
    if (side->count > 1 && PMPI_Type_get_extent_x(side->type, &lb, &extent) != MPI_SUCCESS)
        return false;
    const uintptr_t first = (uintptr_t)side->buffer + (uintptr_t)true_lb;
    const uintptr_t last = first + (uintptr_t)((side->count - 1) * extent + true_extent - 1);
    return pointers_are_surely_host(first, are_in_one_page(first, last) ? first : last);
}

bool buffers_are_surely_host(const arguments_t *a)
{
    const function_info_t *function = &functions[a->id];
    const bool sends = function->buffers->input != HOLDS_NOTHING && a->send.buffer != MPI_IN_PLACE;
    const bool receives =
        function->buffers->output != HOLDS_NOTHING && a->recv.buffer != MPI_IN_PLACE;
    const side_t *first = sends ? &a->send : &a->recv, *second = receives ? &a->recv : first;
    if (starts_at_pointer(first) && (second == first || starts_at_pointer(second)))
        return pointers_are_surely_host((uintptr_t)first->buffer, (uintptr_t)second->buffer);
    /* In a collective, a type that is not significant on this rank may be no valid handle. */
    return !cuda_is_loaded() || (function->kind == KIND_MESSAGE && message_is_on_host(first) &&
                                 (second == first || message_is_on_host(second)));
}
