#include "pmpi/operands.h"

static bool is_rooted(const arguments_t *a)
{
    return a->collective == REDUCE || a->collective == BCAST;
}

static bool is_root(const arguments_t *a, const communicator_t *communicator)
{
    return a->root == (communicator->is_inter ? MPI_ROOT : communicator->rank);
}

static bool side_exists(const side_t *side, int peers)
{
    if (side->buffer == MPI_IN_PLACE || side->type == MPI_DATATYPE_NULL || side->count < 0 ||
        (side->displacements && !numbers_exist(side->displacements)))
        return false;
    bool legal = !side->counts || numbers_exist(side->counts);
    for (int i = 0; side->counts && legal && i < peers; i++)
        legal = number_at(side->counts, i) >= 0;
    return legal;
}

bool operands_exist(const arguments_t *a, const communicator_t *communicator)
{
    bool scatters = collective_pattern(a->collective) == PATTERN_REDUCE_SCATTER;
    int peers = scatters ? communicator->size : communicator->remote_size;
    if (is_rooted(a) && !is_root(a, communicator))
        return a->root >= 0 && a->root < peers && side_exists(&a->send, peers);
    if (a->send.buffer == MPI_IN_PLACE)
        return !communicator->is_inter && side_exists(&a->recv, peers);
    return side_exists(&a->send, peers) && side_exists(&a->recv, peers);
}

static void lay_out_side(region_t *region, const side_t *side, int blocks)
{
    region->base = side->buffer;
    region->block_count = blocks;
    region->counts = side->displacements ? side->counts : NULL;
    region->displacements = side->displacements;
    region->block = (block_t){side->count, 0};
}

static void lay_out_scatter(const arguments_t *a, const communicator_t *communicator,
                            region_t *input, region_t *output)
{
    input->block.count = 0;
    for (int rank = 0; rank < communicator->size; rank++)
        input->block.count += operands_share(a, rank);
    output->block.count = operands_share(a, communicator->rank);
}

/* On an intercommunicator the root's own group supplies nothing to a reduction. */
static void lay_out_rooted(const arguments_t *a, const communicator_t *communicator,
                           region_t *input, region_t *output)
{
    bool at_root = is_root(a, communicator);
    if (a->collective == BCAST)
        (at_root ? output : input)->block.count = 0;
    else if (!at_root)
        output->block.count = 0;
    else if (communicator->is_inter)
        input->block.count = 0;
}

void operands_lay_out(const arguments_t *a, const communicator_t *communicator, region_t *input,
                      region_t *output)
{
    pattern_t pattern = collective_pattern(a->collective);
    bool in_place = a->send.buffer == MPI_IN_PLACE;
    int peers = communicator->remote_size;
    lay_out_side(input, in_place ? &a->recv : &a->send, pattern == PATTERN_ALLTOALL ? peers : 1);
    lay_out_side(output, &a->recv,
                 pattern == PATTERN_ALLTOALL || pattern == PATTERN_ALLGATHER ? peers : 1);
    if (pattern == PATTERN_REDUCE_SCATTER) {
        lay_out_scatter(a, communicator, input, output);
    } else if (pattern == PATTERN_ALLGATHER && in_place) {
        input->counts = NULL;
        input->block = region_block(output, communicator->rank);
    } else if (is_rooted(a)) {
        lay_out_rooted(a, communicator, input, output);
    }
}
