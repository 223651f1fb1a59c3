#include "pmpi/neighbors.h"

#include "pmpi/error.h"

#include <stdlib.h>
#include <string.h>

int neighbors_count(MPI_Comm comm, int counts[2])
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
static shunt_status_t list_ranks(const neighbors_t *n, MPI_Comm comm, int rank, int topology)
{
    int *to = n->ranks[SPACE_INPUT], *from = n->ranks[SPACE_OUTPUT];
    const int out = n->counts[SPACE_INPUT], in = n->counts[SPACE_OUTPUT];
    if (topology == MPI_DIST_GRAPH)
        return MPI_CALL(Dist_graph_neighbors, comm, in, from, from + in, out, to, to + out);
    shunt_status_t status =
        topology == MPI_GRAPH ? MPI_CALL(Graph_neighbors, comm, rank, out, to) : SHUNT_OK;
    for (int i = 0; topology == MPI_CART && i < out && status == SHUNT_OK; i += 2)
        status = MPI_CALL(Cart_shift, comm, i / 2, 1, &to[i], &to[i + 1]);
    memcpy(from, to, (size_t)in * sizeof *from);
    return status;
}

static int compare_edges(const void *left, const void *right)
{
    const edge_t *a = left, *b = right;
    return a->peer != b->peer ? a->peer - b->peer : a->block - b->block;
}

/*
 * In a graph, the blocks between two ranks match in their order. On a grid, what goes in one
 * direction comes from the opposite one, so block s arrives as block s ^ 1: `flip` is then 1 for
 * the output.
 */
static void list_edges(neighbors_t *n, space_t space, int flip)
{
    edge_t *edges = n->edges[space];
    int count = 0;
    for (int block = 0; block < n->counts[space]; block++) {
        if (n->ranks[space][block] != MPI_PROC_NULL)
            edges[count++] = (edge_t){n->ranks[space][block], block ^ flip};
    }
    qsort(edges, (size_t)count, sizeof *edges, compare_edges);
    for (int i = 0; i < count; i++) {
        edges[i].block ^= flip;
        n->has_repeats |= i > 0 && edges[i].peer == edges[i - 1].peer;
    }
    n->edge_counts[space] = count;
}

/* Merges the two sorted lists of edges. */
static void list_partners(neighbors_t *n)
{
    const edge_t *out = n->edges[SPACE_INPUT], *out_end = out + n->edge_counts[SPACE_INPUT];
    const edge_t *in = n->edges[SPACE_OUTPUT], *in_end = in + n->edge_counts[SPACE_OUTPUT];
    while (out < out_end || in < in_end) {
        const bool takes_out = in == in_end || (out < out_end && out->peer < in->peer);
        const int peer = (takes_out ? out++ : in++)->peer;
        if (n->partner_count == 0 || n->partners[n->partner_count - 1] != peer)
            n->partners[n->partner_count++] = peer;
    }
}

static bool allocate(neighbors_t *n, int size)
{
    for (int i = 0; i < 2; i++) {
        n->ranks[i] = calloc(2 * (size_t)n->counts[i] + 1, sizeof(int));
        n->edges[i] = calloc((size_t)n->counts[i] + 1, sizeof(edge_t));
    }
    n->partners = calloc((size_t)n->counts[0] + (size_t)n->counts[1] + 1, sizeof(int));
    n->portions = calloc((size_t)size, sizeof(portion_t));
    return n->ranks[0] && n->ranks[1] && n->edges[0] && n->edges[1] && n->partners && n->portions;
}

shunt_status_t neighbors_create(MPI_Comm comm, int rank, int size, neighbors_t **neighbors)
{
    neighbors_t found = {0};
    const int topology = neighbors_count(comm, found.counts);
    if (topology == MPI_UNDEFINED)
        return SHUNT_OK;
    neighbors_t *n = malloc(sizeof *n);
    if (n)
        *n = found;
    if (!n || !allocate(n, size)) {
        neighbors_destroy(n);
        return log_no_memory("a list of neighbours");
    }
    const shunt_status_t status = list_ranks(n, comm, rank, topology);
    if (status != SHUNT_OK) {
        neighbors_destroy(n);
        return status;
    }
    list_edges(n, SPACE_INPUT, 0);
    list_edges(n, SPACE_OUTPUT, topology == MPI_CART);
    list_partners(n);
    *neighbors = n;
    return SHUNT_OK;
}

void neighbors_destroy(neighbors_t *neighbors)
{
    if (!neighbors)
        return;
    for (int i = 0; i < 2; i++) {
        free(neighbors->ranks[i]);
        free(neighbors->edges[i]);
    }
    free(neighbors->partners);
    free(neighbors->portions);
    free(neighbors);
}
