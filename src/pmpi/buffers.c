#include "pmpi/buffers.h"

#include "pmpi/error.h"

#include <stdlib.h>

/* The neighbours of a communicator's topology. The arrays of two are by space_t. */

static int count_neighbors(MPI_Comm comm, int counts[2])
{
    int topology = MPI_UNDEFINED, number = 0;
    shunt_status_t status = MPI_CALL(Topo_test, comm, &topology);
    if (topology == MPI_DIST_GRAPH) {
        status = MPI_CALL(Dist_graph_neighbors_count, comm, &counts[SPACE_OUTPUT],
                          &counts[SPACE_INPUT], &number);
    } else if (topology == MPI_CART) {
        status = MPI_CALL(Cartdim_get, comm, &number);
        counts[SPACE_INPUT] = counts[SPACE_OUTPUT] = 2 * number;
    } else if (topology == MPI_GRAPH) {
        status = MPI_CALL(Comm_rank, comm, &number);
        if (status == SHUNT_OK)
            status = MPI_CALL(Graph_neighbors_count, comm, number, &counts[SPACE_INPUT]);
        counts[SPACE_OUTPUT] = counts[SPACE_INPUT];
    }
    return status == SHUNT_OK ? topology : MPI_UNDEFINED;
}

/* Each list has room for as many weights after it. */
static shunt_status_t list_neighbors(const communicator_t *communicator, int topology,
                                     const int counts[2], int *const lists[2])
{
    MPI_Comm comm = communicator->comm;
    int *to = lists[SPACE_INPUT], *from = lists[SPACE_OUTPUT];
    const int out = counts[SPACE_INPUT], in = counts[SPACE_OUTPUT];
    if (topology == MPI_DIST_GRAPH)
        return MPI_CALL(Dist_graph_neighbors, comm, in, from, from + in, out, to, to + out);
    shunt_status_t status = topology == MPI_GRAPH
                                ? MPI_CALL(Graph_neighbors, comm, communicator->rank, out, to)
                                : SHUNT_OK;
    for (int i = 0; topology == MPI_CART && i < out && status == SHUNT_OK; i += 2)
        status = MPI_CALL(Cart_shift, comm, i / 2, 1, &to[i], &to[i + 1]);
    memcpy(from, to, (size_t)in * sizeof *from);
    return status;
}

int buffers_count_peers(MPI_Comm comm, space_t space, holds_t holds)
{
    int counts[2] = {0}, is_inter;
    if (holds == HOLDS_BLOCK_OF_EACH_NEIGHBOR)
        return count_neighbors(comm, counts) == MPI_UNDEFINED ? -1 : counts[space];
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

static bool depends_on_root(holds_t holds)
{
    return holds == HOLDS_VECTOR_AT_ROOT || holds == HOLDS_VECTOR_ELSEWHERE ||
           holds == HOLDS_BLOCKS_AT_ROOT;
}

static bool has_root(const collective_info_t *info)
{
    return depends_on_root(info->input) || depends_on_root(info->output);
}

static bool is_root(const arguments_t *a, const communicator_t *communicator)
{
    return a->root == (communicator->is_inter ? MPI_ROOT : communicator->rank);
}

static bool is_significant_in_collective(const arguments_t *a, const communicator_t *communicator,
                                         const buffers_t *b, const role_t *role)
{
    if (!has_root(b->info))
        return role->holds != HOLDS_VECTOR_AFTER_FIRST || communicator->rank > 0;
    const bool at_root = is_root(a, communicator);
    if (depends_on_root(role->holds))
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
    if (has_root(info) && !is_root(a, communicator) && (a->root < 0 || a->root >= peers))
        return false;
    if (!roles[SPACE_INPUT].is_significant && !has_one_buffer(info))
        b->in_place = false;
    if (!b->in_place || has_one_buffer(info))
        return true;
    roles[SPACE_INPUT].arguments = &a->recv;
    return !communicator->is_inter && info->input != HOLDS_BLOCKS_AT_ROOT &&
           info->output != HOLDS_BLOCK_OF_EACH_NEIGHBOR &&
           (roles[SPACE_OUTPUT].is_significant || !has_root(info));
}

/* Leaves names_memory false if the communicator has no topology. */
static shunt_status_t find_neighbors(const communicator_t *communicator, buffers_t *b,
                                     role_t roles[2])
{
    int counts[2] = {0}, *lists[2];
    const int topology = count_neighbors(communicator->comm, counts);
    b->names_memory = topology != MPI_UNDEFINED;
    if (!b->names_memory)
        return SHUNT_OK;
    for (int i = 0; i < 2; i++) {
        lists[i] = roles[i].operand->neighbors = calloc(2 * (size_t)counts[i] + 1, sizeof(int));
        roles[i].peers = counts[i];
        roles[i].is_significant = counts[i] > 0;
    }
    shunt_status_t status = lists[0] && lists[1]
                                ? list_neighbors(communicator, topology, counts, lists)
                                : log_no_memory("a list of neighbours");
    if (roles[SPACE_INPUT].holds != HOLDS_BLOCK_OF_EACH_NEIGHBOR) {
        free(b->input.neighbors);
        b->input.neighbors = NULL;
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
    if (!role->is_significant) {
        free(operand->neighbors);
        operand->neighbors = NULL;
    } else if (role->holds == HOLDS_OWN_BLOCK && b->in_place && operand == &b->input) {
        operand->block = operand_block(&b->output, b->rank);
    } else if (role->holds == HOLDS_OWN_BLOCK) {
        operand->block.count = count_of_rank(side, b->rank);
    } else if (scatters_reduction(b->info)) {
        /* A reduction's blocks have no displacements, so together they are one vector. */
        for (int rank = 0; rank < role->peers; rank++)
            operand->block.count += count_of_rank(&a->recv, rank);
    } else {
        const bool has_blocks = role->holds == HOLDS_BLOCK_OF_EACH_RANK ||
                                role->holds == HOLDS_BLOCKS_AT_ROOT ||
                                role->holds == HOLDS_BLOCK_OF_EACH_NEIGHBOR;
        operand->block_count = has_blocks ? role->peers : 1;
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

int buffers_find(const arguments_t *a, const communicator_t *communicator, buffers_t *b)
{
    const collective_info_t *info = b->info = functions[a->id].buffers;
    b->input = b->output = (operand_t){0};
    b->in_place = false;
    b->rank = 0;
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
    if (!b->input.types && !b->output.types && !b->input.neighbors && !b->output.neighbors)
        return;
    free(b->input.types);
    free(b->output.types);
    free(b->input.neighbors);
    free(b->output.neighbors);
}
