#include "collective.h"

const char *name_of(collective_t collective)
{
    static const char *const names[COLLECTIVES] = {
        "Allreduce", "Allgatherv", "Reduce_scatter", "Allgather", "Reduce_scatter_block",
        "Reduce",    "Bcast",      "Alltoall",       "Alltoallv", "Scan",
        "Exscan"};
    return names[collective];
}

/* A function's body, given its arrays and CALL(), which picks the form. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define SWITCH_ON_COLLECTIVE(r, count, sent, received)                                             \
    switch ((r)->collective) {                                                                     \
    case ALLREDUCE:                                                                                \
        return CALL(Allreduce, allreduce, r->send, r->recv, count, r->type, r->op, r->comm);       \
    case ALLGATHERV:                                                                               \
        return CALL(Allgatherv, allgatherv, r->send, count, r->type, r->recv, (received).counts,   \
                    (received).displacements, r->type, r->comm);                                   \
    case REDUCE_SCATTER:                                                                           \
        return CALL(Reduce_scatter, reduce_scatter, r->send, r->recv, (received).counts, r->type,  \
                    r->op, r->comm);                                                               \
    case ALLGATHER:                                                                                \
        return CALL(Allgather, allgather, r->send, count, r->type, r->recv, count, r->type,        \
                    r->comm);                                                                      \
    case REDUCE_SCATTER_BLOCK:                                                                     \
        return CALL(Reduce_scatter_block, reduce_scatter_block, r->send, r->recv, count, r->type,  \
                    r->op, r->comm);                                                               \
    case REDUCE:                                                                                   \
        return CALL(Reduce, reduce, r->send, r->recv, count, r->type, r->op, r->root, r->comm);    \
    case SCAN:                                                                                     \
        return CALL(Scan, scan, r->send, r->recv, count, r->type, r->op, r->comm);                 \
    case EXSCAN:                                                                                   \
        return CALL(Exscan, exscan, r->send, r->recv, count, r->type, r->op, r->comm);             \
    case BCAST:                                                                                    \
        return CALL(Bcast, bcast, r->recv, count, r->type, r->root, r->comm);                      \
    case ALLTOALL:                                                                                 \
        return CALL(Alltoall, alltoall, r->send, count, r->type, r->recv, count, r->type,          \
                    r->comm);                                                                      \
    default:                                                                                       \
        return CALL(Alltoallv, alltoallv, r->send, (sent).counts, (sent).displacements, r->type,   \
                    r->recv, (received).counts, (received).displacements, r->type, r->comm);       \
    }
// NOLINTEND(bugprone-macro-parentheses)

static int own_count(const request_t *request)
{
    int me;
    MPI_Comm_rank(request->comm, &me);
    return request->received.counts[me];
}

int make_call(const request_t *r, bool past_shunt)
{
#define CALL(Name, name, ...) (past_shunt ? PMPI_##Name : MPI_##Name)(__VA_ARGS__)
    int count = own_count(r);
    SWITCH_ON_COLLECTIVE(r, count, r->sent, r->received)
#undef CALL
}

int start_call(const request_t *r, MPI_Request *handle)
{
#define CALL(Name, name, ...) MPI_I##name(__VA_ARGS__, handle)
    int count = own_count(r);
    SWITCH_ON_COLLECTIVE(r, count, r->sent, r->received)
#undef CALL
}

int make_large_call(const request_t *r)
{
#if MPI_VERSION >= 4
#define CALL(Name, name, ...) MPI_##Name##_c(__VA_ARGS__)
    struct {
        MPI_Count counts[MAX_TEST_RANKS];
        MPI_Aint displacements[MAX_TEST_RANKS];
    } sent, received;
    for (int i = 0; i < MAX_TEST_RANKS; i++) {
        sent.counts[i] = r->sent.counts[i];
        sent.displacements[i] = r->sent.displacements[i];
        received.counts[i] = r->received.counts[i];
        received.displacements[i] = r->received.displacements[i];
    }
    int count = own_count(r);
    SWITCH_ON_COLLECTIVE(r, count, sent, received)
#undef CALL
#else
    return make_call(r, false);
#endif
}
