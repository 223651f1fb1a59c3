/*
 * Every collective in its three forms, on every kind of communicator, against the blocking
 * form on host memory.
 */
#include "expectation.h"
#include "staged.h"
#include "tests/sim/machine.h"

#include <stdlib.h>
#include <string.h>

/* X(Name, name, arguments). The arguments use the macros of MAKE_CALL. */
#define FOR_EACH_COLLECTIVE(X)                                                                     \
    X(Allreduce, allreduce, REDUCTION)                                                             \
    X(Reduce_scatter_block, reduce_scatter_block, REDUCTION)                                       \
    X(Reduce_scatter, reduce_scatter, send, recv, COUNTS(r), r->type, c->op)                       \
    X(Reduce, reduce, REDUCTION, c->root)                                                          \
    X(Scan, scan, REDUCTION)                                                                       \
    X(Exscan, exscan, REDUCTION)                                                                   \
    X(Bcast, bcast, EQUAL(recv, r), c->root)                                                       \
    X(Gather, gather, EQUAL(send, s), EQUAL(recv, r), c->root)                                     \
    X(Gatherv, gatherv, EQUAL(send, s), VARYING(recv, r), c->root)                                 \
    X(Scatter, scatter, EQUAL(send, s), EQUAL(recv, r), c->root)                                   \
    X(Scatterv, scatterv, VARYING(send, s), EQUAL(recv, r), c->root)                               \
    X(Allgather, allgather, EQUAL(send, s), EQUAL(recv, r))                                        \
    X(Allgatherv, allgatherv, EQUAL(send, s), VARYING(recv, r))                                    \
    X(Alltoall, alltoall, EQUAL(send, s), EQUAL(recv, r))                                          \
    X(Alltoallv, alltoallv, VARYING(send, s), VARYING(recv, r))                                    \
    X(Alltoallw, alltoallw, send, COUNTS(s), PLACES(s), s->types, recv, COUNTS(r), PLACES(r),      \
      r->types)                                                                                    \
    X(Neighbor_allgather, neighbor_allgather, EQUAL(send, s), EQUAL(recv, r))                      \
    X(Neighbor_allgatherv, neighbor_allgatherv, EQUAL(send, s), VARYING(recv, r))                  \
    X(Neighbor_alltoall, neighbor_alltoall, EQUAL(send, s), EQUAL(recv, r))                        \
    X(Neighbor_alltoallv, neighbor_alltoallv, VARYING(send, s), VARYING(recv, r))                  \
    X(Neighbor_alltoallw, neighbor_alltoallw, send, COUNTS(s), s->large_places, s->types, recv,    \
      COUNTS(r), r->large_places, r->types)

typedef enum {
#define ENUMERATE(Name, ...) Name,
    FOR_EACH_COLLECTIVE(ENUMERATE) FUNCTIONS
} function_t;

typedef enum { BLOCKING, NONBLOCKING, STARTED_TWICE, FORMS } form_t;

enum { MOST_PEERS = 16, SMALL_ITEM = 36, LARGE_ITEM = 200 * SMALL_ITEM, GUARD = 64 };

typedef struct {
    int count, peers; /* `peers` is 0 if the buffer is one block. */
    MPI_Datatype type, types[MOST_PEERS];
    int counts[MOST_PEERS], places[MOST_PEERS];
    MPI_Count large_counts[MOST_PEERS];
    MPI_Aint large_places[MOST_PEERS];
    size_t bytes;
} side_t;

typedef struct {
    function_t function;
    form_t form;
    uint64_t seed;
    MPI_Comm comm;
    int rank, size, root, item_elements;
    int first; /* The rank of `comm` that makes a call that is not blocking before the others. */
    bool is_inter, in_place, is_large;
    int sources[MOST_PEERS], destinations[MOST_PEERS];
    MPI_Datatype element;
    MPI_Op op;
    side_t send, recv;
} call_t;

static bool is_reduction(function_t f)
{
    return f <= Exscan;
}

static bool has_root(function_t f)
{
    return f == Reduce || (f >= Bcast && f <= Scatterv);
}

static bool has_neighbors(function_t f)
{
    return f >= Neighbor_allgather;
}

static bool has_types(function_t f)
{
    return f == Alltoallw || f == Neighbor_alltoallw;
}

#define REDUCTION send, recv, r->count, r->type, c->op
#define EQUAL(buffer, side) buffer, (side)->count, (side)->type
#define VARYING(buffer, side) buffer, COUNTS(side), PLACES(side), (side)->type
#define CASE(suffix, Name, name, ...)                                                              \
    case Name:                                                                                     \
        if (c->form == BLOCKING)                                                                   \
            return MPI_##Name##suffix(__VA_ARGS__, c->comm);                                       \
        if (c->form == NONBLOCKING)                                                                \
            return MPI_I##name##suffix(__VA_ARGS__, c->comm, request);                             \
        return PERSISTENT(Name##_init##suffix)(__VA_ARGS__, c->comm, MPI_INFO_NULL, request);
#define MAKE_CALL(F)                                                                               \
    const side_t *s = &c->send, *r = &c->recv;                                                     \
    switch (c->function) {                                                                         \
        FOR_EACH_COLLECTIVE(F)                                                                     \
    default:                                                                                       \
        abort();                                                                                   \
    }

#define COUNTS(side) (side)->counts
#define PLACES(side) (side)->places
#define INT_CASE(...) CASE(, __VA_ARGS__)
static int post_with_ints(const call_t *c, void *send, void *recv, MPI_Request *request)
{
    MAKE_CALL(INT_CASE)
}
#undef COUNTS
#undef PLACES

#if MPI_VERSION >= 4
#define COUNTS(side) (side)->large_counts
#define PLACES(side) (side)->large_places
#define LARGE_CASE(...) CASE(_c, __VA_ARGS__)
static int post_large(const call_t *c, void *send, void *recv, MPI_Request *request)
{
    MAKE_CALL(LARGE_CASE)
}
#else
#define post_large post_with_ints
#endif

/* A ring that is open or closed, a graph, or a directed graph in which the degrees differ. */
static void make_topology(call_t *c, int kind)
{
    const int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    int *from = c->sources, *to = c->destinations, *in = &c->recv.peers, *out = &c->send.peers;
    if (kind < 2) {
        /* The MPIs disagree on the order of a neighbour that is there twice. */
        MPI_Cart_create(comm, 2, (int[]){ranks, 1}, (int[]){kind && ranks > 2, 0}, 0, &c->comm);
        MPI_Cart_shift(c->comm, 0, 1, &from[0], &from[1]);
        from[2] = from[3] = MPI_PROC_NULL;
        *in = *out = 4;
        memcpy(to, from, sizeof c->sources);
    } else if (kind == 2 && ranks > 2) {
        int ends[MOST_PEERS], edges[2 * MOST_PEERS];
        for (int i = 0, *edge = edges; i < ranks; i++) {
            *edge++ = (i + ranks - 1) % ranks;
            *edge++ = (i + 1) % ranks;
            ends[i] = 2 * i + 2;
        }
        MPI_Graph_create(comm, ranks, ends, edges, 0, &c->comm);
        from[0] = to[0] = left;
        from[1] = to[1] = right;
        *in = *out = 2;
    } else {
        for (int other = 0; other < ranks; other++) {
            if (other < rank)
                from[(*in)++] = other;
            else if (other > rank)
                to[(*out)++] = other;
        }
        const int weights[MOST_PEERS] = {0};
        MPI_Dist_graph_create_adjacent(comm, *in, from, weights, *out, to, weights, MPI_INFO_NULL,
                                       0, &c->comm);
    }
}

/* Ranks are named by their rank in `comm`. An intercommunicator joins rank 0 to the others. */
static void make_communicator(call_t *c, int kind)
{
    c->is_inter = kind == 3 && ranks > 1 && !has_neighbors(c->function) && c->function != Scan &&
                  c->function != Exscan;
    if (has_neighbors(c->function)) {
        make_topology(c, kind);
    } else if (c->is_inter) {
        MPI_Comm group;
        MPI_Comm_split(comm, rank > 0, 0, &group);
        MPI_Intercomm_create(group, 0, comm, rank == 0, 7, &c->comm);
        MPI_Comm_free(&group);
    } else {
        MPI_Comm_dup(comm, &c->comm);
    }
    for (int other = 0; other < ranks && !has_neighbors(c->function); other++) {
        if (!c->is_inter || (other > 0) != (rank > 0))
            c->sources[c->recv.peers++] = c->destinations[c->send.peers++] = other;
    }
    MPI_Comm_rank(c->comm, &c->rank);
    MPI_Comm_size(c->comm, &c->size);
}

/* How many items go from one rank to another. In place, an exchange is symmetric. */
static int items_between(const call_t *c, int from, int to)
{
    const function_t f = c->function;
    const bool by_sender = f == Gatherv || f == Allgatherv || f == Neighbor_allgatherv;
    const bool by_pair = f == Alltoallv || f == Alltoallw || f >= Neighbor_alltoallv;
    if (!by_sender && !by_pair && f != Scatterv)
        return 1 + (int)(c->seed % 3);
    const int key = by_sender ? from : !by_pair ? to : c->in_place ? from + to : 16 * from + to;
    return (int)(scramble(c->seed + (uint64_t)key) % 4);
}

static size_t extent_of(MPI_Datatype type)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    return (size_t)extent;
}

/* An item is many of the element itself, or one of a derived type. */
static MPI_Datatype choose_type(const call_t *c, uint64_t *own, int *count_per_item)
{
#ifdef OPEN_MPI /* Its algorithms need the ranks' types to have the same size. */
    const bool is_plain = c->seed % 3 == 1;
#else /* So does MPICH 4.0's for a large Allgatherv. */
    const bool is_plain = c->item_elements == LARGE_ITEM && c->function == Allgatherv
                              ? c->seed % 3 == 1
                              : roll(own, 3) == 0;
#endif
    *count_per_item = is_plain ? c->item_elements : 1;
    return is_plain ? c->element : random_type(own, c->element, c->item_elements);
}

/* The blocks lie in reverse order, some with a gap after them. */
static void lay_out(const call_t *c, side_t *side, bool sends, uint64_t *own)
{
    const int *peers = sends ? c->destinations : c->sources;
    int factor;
    side->type = choose_type(c, own, &factor);
    side->count = factor * items_between(c, rank, rank);
    size_t end = 0;
    for (int i = side->peers - 1; i >= 0; i--) {
        side->types[i] = has_types(c->function) ? choose_type(c, own, &factor) : side->type;
        const size_t extent = extent_of(side->types[i]);
        const int items = items_between(c, sends ? rank : peers[i], sends ? peers[i] : rank);
        side->large_counts[i] = side->counts[i] = factor * items;
        side->large_places[i] = side->places[i] =
            (int)(has_types(c->function) ? end : end / extent);
        end += (size_t)(side->counts[i] + roll(own, 2)) * extent;
    }
    const size_t equal = (size_t)(side->count * (side->peers + 1)) * extent_of(side->type);
    side->bytes = end > equal ? end : equal;
}

/* Adds the first and the third int of each item of three. */
static void add_outer_ints(void *in, void *inout, int *count, MPI_Datatype *type)
{
    EXPECT(extent_of(*type) == 3 * sizeof(int));
    for (int i = 0; i < 3 * *count; i++) {
        if (i % 3 != 1)
            ((unsigned *)inout)[i] += ((const unsigned *)in)[i];
    }
}

static void lay_out_reduction(call_t *c)
{
    side_t *side = &c->recv;
    side->type = MPI_UNSIGNED;
    c->op = MPI_SUM;
    if (c->seed % 3 == 0) {
        MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &side->type);
        MPI_Type_commit(&side->type);
        MPI_Op_create(add_outer_ints, true, &c->op);
    }
    /* On an intercommunicator, each group divides a vector of the same length. */
    const int share = 1 + (int)(c->seed % 7);
    const bool scatters = c->function == Reduce_scatter || c->function == Reduce_scatter_block;
    side->count = scatters && c->is_inter && rank == 0 ? share * (ranks - 1) : share;
    for (int i = 0; i < c->size; i++)
        side->large_counts[i] = side->counts[i] = c->is_inter ? side->count : share + i;
    c->send.bytes = side->bytes = (size_t)(ranks * (share + ranks)) * extent_of(side->type);
    c->send.type = c->element;
}

static void free_types(const call_t *c, side_t *side)
{
    for (int i = 0; i < side->peers && has_types(c->function); i++) {
        if (side->types[i] != c->element)
            MPI_Type_free(&(MPI_Datatype){side->types[i]});
    }
    if (side->type != c->element && side->type != MPI_UNSIGNED)
        MPI_Type_free(&side->type);
}

static void free_handles(call_t *c)
{
    free_types(c, &c->send);
    free_types(c, &c->recv);
    if (is_reduction(c->function) && c->op != MPI_SUM)
        MPI_Op_free(&c->op);
}

/* Makes the call on new buffers of these kinds, and returns them. */
static void run(call_t c, const kind_t kinds[2], memory_t buffers[2])
{
    uint64_t own = scramble(c.seed + 100 * (uint64_t)rank);
    if (is_reduction(c.function)) {
        lay_out_reduction(&c);
    } else {
        lay_out(&c, &c.send, true, &own);
        lay_out(&c, &c.recv, false, &own);
    }
    const size_t sizes[] = {c.send.bytes + 2 * (size_t)GUARD, c.recv.bytes + 2 * (size_t)GUARD};
    for (int i = 0; i < 2; i++) {
        buffers[i] = memory_new(kinds[i], sizes[i]);
        fill_randomly(buffers[i].bytes, sizes[i],
                      own + (uint64_t)(c.form == STARTED_TWICE ? 9 : i));
    }
    void *pointers[] = {buffers[0].bytes + GUARD, buffers[1].bytes + GUARD};
    if (c.in_place && (!has_root(c.function) || c.root == c.rank))
        pointers[c.function == Scatter || c.function == Scatterv] = MPI_IN_PLACE;

    MPI_Request request = MPI_REQUEST_NULL;
    if (c.form != BLOCKING)
        await_turn(c.first);
    EXPECT((c.is_large ? post_large : post_with_ints)(&c, pointers[0], pointers[1], &request) ==
           MPI_SUCCESS);
    if (c.form != BLOCKING)
        pass_turn(c.first);
    if (c.form == NONBLOCKING)
        free_handles(&c);
    for (int left = 1; left >= 0 && c.form == STARTED_TWICE; left--) {
        for (int i = 0; i < 2; i++)
            fill_randomly(buffers[i].bytes, sizes[i], own + (uint64_t)(2 * left + i));
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (c.form == STARTED_TWICE)
        MPI_Request_free(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (c.form != NONBLOCKING)
        free_handles(&c);
}

/* MPICH 4.0 aborts in some rooted and scattering reductions in place. */
static bool may_be_in_place(const call_t *c)
{
    const function_t f = c->function;
    return !c->is_inter && !has_neighbors(f) && f != Bcast && f != Reduce && f != Reduce_scatter &&
           f != Reduce_scatter_block;
}

/* Under MPICH 4.0 these go wrong on host memory too, unless they are blocking. */
static bool mpi_fails_by_itself(const call_t *c, form_t form)
{
#ifdef OPEN_MPI
    (void)c, (void)form;
    return false;
#else
    const function_t f = c->function;
    return (f == Alltoallw && c->in_place) || (f == Bcast && c->is_inter) ||
           (form == STARTED_TWICE &&
            (f == Gather || f == Scatter || f == Allgather || c->is_inter));
#endif
}

/* Only Shunt's own reductions are offloaded, and NCCL has no scan. */
static bool must_be_offloaded(const call_t *c)
{
    const char *routes = getenv("SHUNT_ROUTES");
    const bool is_scan = c->function == Scan || c->function == Exscan;
    const bool has_data = c->function < Gatherv || ranks > 1;
    return c->form == BLOCKING && !c->is_inter && has_data &&
           (!is_reduction(c->function) || c->seed % 3 != 0) && !(is_scan && nccl_is_forced()) &&
           (routes ? strcmp(routes, "mpi") != 0 : !spans_hosts(comm));
}

static bool has_equal_counts(function_t f)
{
    return is_reduction(f) || f == Bcast || f == Gather || f == Scatter || f == Allgather ||
           f == Alltoall || f == Neighbor_allgather || f == Neighbor_alltoall;
}

/* Collective. The first rank offloads a call that is not blocking if it has data, on a device. */
static bool start_must_be_offloaded(const call_t *c, const kind_t kinds[2])
{
    const char *routes = getenv("SHUNT_ROUTES");
    return !c->is_inter && has_equal_counts(c->function) && ranks > 1 && !spans_hosts(comm) &&
           (!is_reduction(c->function) || c->seed % 3 != 0) &&
           (!routes || strstr(routes, "peer") || strcmp(routes, "auto") == 0) &&
           on_all_ranks(rank != c->first || (kinds[0] == DEVICE && kinds[1] == DEVICE));
}

static void try_call(function_t function, form_t form, int comm_kind, bool in_place, uint64_t seed,
                     const kind_t kinds[2], int item_elements)
{
    const MPI_Datatype elements[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE,
                                     MPI_C_DOUBLE_COMPLEX};
    uint64_t shared = seed;
    call_t c = {function, BLOCKING, .seed = scramble(seed) >> 8, .item_elements = item_elements};
    EXPECT(ranks <= MOST_PEERS);
    make_communicator(&c, comm_kind);
    c.element = elements[roll(&shared, COUNT_OF(elements))];
    /* MPICH 4.0's int form mixes up the two degrees of a rank. */
    c.is_large = roll(&shared, 2) || (function == Neighbor_alltoallw && comm_kind >= 2);
    c.in_place = in_place && may_be_in_place(&c);
    c.root = roll(&shared, ranks);
    if (c.is_inter && (c.root > 0) == (rank > 0))
        c.root = c.root == rank ? MPI_ROOT : MPI_PROC_NULL;
    else if (c.is_inter)
        c.root -= c.root > 0;

    memory_t expected[2], actual[2];
    run(c, (kind_t[]){PAGEABLE, PAGEABLE}, expected);
    c.first = (int)(seed % (uint64_t)ranks);
    const bool start_is_offloaded = form != BLOCKING && start_must_be_offloaded(&c, kinds);
    c.form = !start_is_offloaded && mpi_fails_by_itself(&c, form) ? BLOCKING : form;
    /* This makes the route differ from that of the call under test. */
    MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    run(c, kinds, actual);
    const bool was_staged = strcmp(last_route(), "staged") == 0;
    EXPECT(!start_is_offloaded || strcmp(last_route(), "peer") == 0);
    const bool is_on_device = kinds[0] == DEVICE && kinds[1] == DEVICE;
    /* With counts that vary, all may be 0. */
    if (must_be_offloaded(&c) && on_all_ranks(is_on_device) &&
        !on_all_ranks(strcmp(last_reason(), "no data") == 0))
        EXPECT_COPY_OFFLOADED();
    for (int i = 0; i < 2; i++) {
        unsigned char *found = allocate(expected[i].size);
        copy(found, actual[i].bytes, expected[i].size);
        if (memcmp(found, expected[i].bytes, expected[i].size) != 0)
            FAIL("buffer %d differs: function %d, form %d, communicator %d, in place %d, seed %llu",
                 i, function, form, comm_kind, c.in_place, (unsigned long long)seed);
        free(found);
        memory_free(expected[i]);
        memory_free(actual[i]);
    }
    if (c.form != BLOCKING && !start_is_offloaded && has_equal_counts(function) && ranks > 1 &&
        strcmp(fallback_route(), "staged") == 0 && on_all_ranks(is_on_device))
        EXPECT(!on_all_ranks(!was_staged));
    MPI_Comm_free(&c.comm);
}

static void try_every_call(form_t form)
{
    for (function_t function = 0; function < FUNCTIONS; function++) {
        for (int kind = has_neighbors(function) ? 0 : 1; kind < 4; kind++)
            try_call(function, form, kind, kind == 2, 100 * function + 10 * form + (unsigned)kind,
                     (kind_t[]){DEVICE, DEVICE},
                     form == BLOCKING && kind == 1 ? LARGE_ITEM : SMALL_ITEM);
    }
}

static void every_blocking_collective(void)
{
    try_every_call(BLOCKING);
}

static void every_nonblocking_collective(void)
{
    try_every_call(NONBLOCKING);
}

static void every_persistent_collective(void)
{
    try_every_call(STARTED_TWICE);
}

/* The first rank offloads the call, and the others follow with whatever memory they have. */
static void every_collective_beside_other_memory(void)
{
    for (uint64_t seed = 0; seed < 3 * (uint64_t)FUNCTIONS; seed++) {
        uint64_t own = seed + 1000 * (uint64_t)rank;
        const bool is_first = seed % (uint64_t)ranks == (uint64_t)rank;
        const kind_t kinds[] = {is_first ? DEVICE : PAGEABLE - roll(&own, 2) * roll(&own, 4),
                                is_first ? DEVICE : roll(&own, MEMORY_KINDS)};
        try_call(seed / 3, seed % 2 ? NONBLOCKING : STARTED_TWICE, (int)(seed % 3), seed % 3 == 2,
                 seed, kinds, seed % 3 == 1 ? LARGE_ITEM : SMALL_ITEM);
    }
}

void staged_random_collective(uint64_t seed)
{
    uint64_t shared = seed, own = seed + 1000 * (uint64_t)rank;
    const function_t function = roll(&shared, FUNCTIONS);
    const form_t form = roll(&shared, FORMS);
    const int kind = roll(&shared, 4);
    /* The first kind is never DEVICE, since all ranks must agree on checking the route. */
    const kind_t kinds[] = {1 + roll(&own, MEMORY_KINDS - 1), roll(&own, MEMORY_KINDS)};
    const bool is_mixed = roll(&shared, 2), in_place = roll(&shared, 3) == 0;
    try_call(function, form, kind, in_place, shared, is_mixed ? kinds : (kind_t[]){DEVICE, DEVICE},
             SMALL_ITEM);
}

void random_blocking_collective(uint64_t seed)
{
    uint64_t shared = seed;
    const function_t function = Bcast + roll(&shared, FUNCTIONS - Bcast);
    const int kind = roll(&shared, has_neighbors(function) ? 4 : 3);
    const int item_elements = roll(&shared, 4) ? 1 + roll(&shared, 100) : LARGE_ITEM;
    const bool in_place = roll(&shared, 3) == 0;
    try_call(function, BLOCKING, kind, in_place, shared, (kind_t[]){DEVICE, DEVICE}, item_elements);
}

static void random_staged_collectives(void)
{
    for (int i = 0; i < sim_option("TEST_STAGED_CALLS", 60); i++)
        staged_random_collective(scramble((uint64_t)i));
}

/* Row r's element i is r + 1 + i. */
static void scans_of_ints(void)
{
    memory_t send = ints_new(5, rank + 1, 1), recv = ints_new(5, -1, 0);
    MPI_Scan(send.bytes, recv.bytes, 5, MPI_INT, MPI_SUM, comm);
    EXPECT(is_offloaded(last_route()) != nccl_is_forced());
    EXPECT_INTS(recv.bytes, 5, (rank + 1) * (rank + 2) / 2, rank + 1);

    MPI_Exscan(MPI_IN_PLACE, send.bytes, 5, MPI_INT, MPI_SUM, comm);
    EXPECT_INTS(send.bytes, 5, rank ? rank * (rank + 1) / 2 : 1, rank ? rank : 1);

    const double mine[] = {rank + 1, 2}, before[] = {rank * (rank + 1) / 2.0, 2.0 * rank};
    copy(send.bytes, mine, sizeof mine);
    MPI_Exscan(send.bytes, recv.bytes, 1, MPI_C_DOUBLE_COMPLEX, MPI_SUM, comm);
    if (rank > 0)
        EXPECT_BYTES(recv.bytes, before, sizeof before);
    memory_free(send);
    memory_free(recv);
}

/* A block from MPI_PROC_NULL is the program's, even while the call is under way. */
static void null_neighbors_are_left_alone(void)
{
    MPI_Comm line;
    MPI_Request request;
    MPI_Cart_create(comm, 1, &ranks, &(int){0}, 0, &line);
    memory_t send = ints_new(2, 10 * rank, 1), recv = ints_new(2, -1, 0);
    MPI_Ineighbor_alltoall(send.bytes, 1, MPI_INT, recv.bytes, 1, MPI_INT, line, &request);
    EXPECT(strcmp(last_route(), getenv("SHUNT_ROUTES") ? "staged" : "peer") == 0);
    copy((int *)recv.bytes + rank, &(int){77}, sizeof(int));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_BYTES(recv.bytes, (rank ? (int[]){1, 77} : (int[]){77, 10}), 2 * sizeof(int));
    memory_free(send);
    memory_free(recv);
    MPI_Comm_free(&line);
}

/* One call takes its blocks from static data, from the stack and from two allocations. */
static void blocks_at_absolute_addresses(void)
{
    static int in_data;
    in_data = 5 + rank;
    int on_stack = 0;
    memory_t send = ints_new(1, 50 + rank, 0), recv = ints_new(1, -1, 0);
    MPI_Comm pair;
    const int peers[] = {0, 1}, ones[] = {1, 1};
    MPI_Dist_graph_create_adjacent(comm, 2, peers, ones, 2, peers, ones, MPI_INFO_NULL, 0, &pair);
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT};
    MPI_Neighbor_alltoallw(MPI_BOTTOM, ones, (MPI_Aint[]){(MPI_Aint)&in_data, (MPI_Aint)send.bytes},
                           ints, &on_stack, ones,
                           (MPI_Aint[]){0, (MPI_Aint)recv.bytes - (MPI_Aint)&on_stack}, ints, pair);
    EXPECT(strcmp(last_route(), "staged") == 0);
    EXPECT(on_stack == (rank ? 50 : 5));
    EXPECT_INTS(recv.bytes, 1, rank ? 51 : 6, 0);
    memory_free(send);
    memory_free(recv);
    MPI_Comm_free(&pair);
}

static void add_ints_far_apart(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int ints[3], addresses, handles, combiner;
    MPI_Aint places[2];
    MPI_Datatype element;
    MPI_Type_get_envelope(*type, ints, &addresses, &handles, &combiner);
    EXPECT(*count == 1 && addresses == 2);
    MPI_Type_get_contents(*type, 2, 2, 1, ints, places, &element);
    for (int i = 0; i < 2; i++)
        *(int *)((uintptr_t)inout + (uintptr_t)places[i]) +=
            *(const int *)((uintptr_t)in + (uintptr_t)places[i]);
}

/* A reduction keeps its layout in staging memory, even one that spans terabytes. */
static void a_reduction_of_distant_parts(void)
{
    static int in_data[2];
    in_data[0] = 3;
    in_data[1] = 4;
    memory_t on_device = ints_new(2, 10, 10);
    MPI_Datatype type;
    MPI_Op op;
    const MPI_Aint places[] = {0, (MPI_Aint)on_device.bytes - (MPI_Aint)in_data};
    MPI_Type_create_hindexed_block(2, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add_ints_far_apart, true, &op);
    MPI_Reduce_local(in_data, in_data + 1, 1, type, op);
    EXPECT_STAGED();
    EXPECT(in_data[0] == 3 && in_data[1] == 7);
    EXPECT_INTS(on_device.bytes, 2, 10, 20);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    memory_free(on_device);
}

/* The MPI only claims to be CUDA-aware, so a call that reached it unstaged would crash. */
static void what_an_aware_mpi_does_badly_is_staged(void)
{
    enum { ROWS = 100 };
    memory_t send = ints_new(2 * ROWS, 1000 * rank, 1), recv = ints_new(4 * ROWS, -1, 0);
    MPI_Datatype column, shifted;
    MPI_Type_vector(ROWS, 1, 2, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &shifted);
    MPI_Type_commit(&shifted);
    int expected[ROWS][2];
    for (int i = 0; i < 2 * ROWS; i++)
        expected[i / 2][i % 2] = 1000 * (i % 2) + i / 2 * 2;
    MPI_Allgatherv(send.bytes, 1, shifted, recv.bytes, (int[]){1, 1}, (int[]){0, 1}, shifted, comm);
    EXPECT_ROUTE("staged", "routes is mpi");
    EXPECT_BYTES(recv.bytes, expected, sizeof expected);
    MPI_Type_free(&column);
    MPI_Type_free(&shifted);
#ifdef OPEN_MPI
    MPI_Request request;
    MPI_Iallreduce(send.bytes, recv.bytes, ROWS, MPI_INT, MPI_SUM, comm, &request);
    EXPECT_ROUTE("staged", "routes is mpi");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_INTS(recv.bytes, ROWS, 1000, 2);
    PERSISTENT(Scan_init)
    (send.bytes, recv.bytes, ROWS, MPI_INT, MPI_MAX, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Reduce_local(send.bytes, recv.bytes, ROWS, MPI_INT, MPI_SUM);
    EXPECT_INTS(recv.bytes, ROWS, 2000 * rank, 2);
#endif
    memory_free(send);
    memory_free(recv);
}

const test_t staged_collective_tests[] = {
    {"every_blocking_collective", .run = every_blocking_collective},
    {"every_nonblocking_collective", .run = every_nonblocking_collective},
    {"every_persistent_collective", .run = every_persistent_collective},
    {"every_collective_beside_other_memory", .run = every_collective_beside_other_memory},
    {"random_staged_collectives", .run = random_staged_collectives},
    {"scans", .run = scans_of_ints},
    {"null_neighbors_are_left_alone", null_neighbors_are_left_alone, .ranks = 2},
    {"blocks_at_absolute_addresses", blocks_at_absolute_addresses, .ranks = 2},
    {"a_reduction_of_distant_parts", a_reduction_of_distant_parts, .ranks = 1},
    {"what_an_aware_mpi_does_badly_is_staged", what_an_aware_mpi_does_badly_is_staged, .ranks = 2,
     .by_name = true},
    {0},
};
