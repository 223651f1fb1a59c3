/*
 * One rank's part in one collective, in bytes and free of MPI's types. The table in call.c is the
 * only place that knows what a given collective moves.
 */
#ifndef SHUNT_BASE_CALL_H
#define SHUNT_BASE_CALL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/element.h"
#include "base/layout.h"
#include "base/limits.h"

typedef enum {
    ALLREDUCE,
    ALLGATHERV,
    REDUCE_SCATTER,
    ALLGATHER,
    REDUCE_SCATTER_BLOCK,
    REDUCE,
    BCAST,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    COLLECTIVE_COUNT
} collective_t;

typedef enum {
    MEMORY_NONE, /* An empty buffer. */
    MEMORY_HOST,
    MEMORY_EXPORTABLE, /* From cudaMalloc: another process can map it. */
    MEMORY_PRIVATE,    /* Pool, managed or VMM memory: only its owner reaches it. */
} memory_kind_t;

/* The allocation that an address lies in. For host memory only `kind` is set. */
typedef struct {
    memory_kind_t kind;
    bool is_managed;
    int device;
    struct CUctx_st *context; /* NULL for pool and VMM memory. */
    uint64_t id;              /* Never reused within a process, unlike the address. */
    uintptr_t base;
    size_t size;
} memory_t;

/* Spans from the lowest byte that the call touches to the highest. */
typedef struct {
    uintptr_t address;
    size_t bytes;
    memory_t memory;
} buffer_t;

/* The memory that a call has on each rank: the program's two buffers, and Shunt's heap. */
typedef enum { SPACE_INPUT, SPACE_OUTPUT, SPACE_HEAP, SPACE_COUNT } space_t;

/* A range of bytes in a buffer. An empty one has offset 0. */
typedef struct {
    size_t offset, bytes;
} extent_t;

/* MPI's counts and displacements for one rank, in bytes: its block in each of the two buffers. */
typedef struct {
    extent_t input, output;
} portion_t;

typedef struct {
    collective_t collective;
    element_t element;
    op_t op;
    int rank, ranks;
    int root;                  /* 0 if the collective has none. */
    bool in_place;             /* The input lies in the output buffer, and `input` says where. */
    bool shares_ipc;           /* The MPI opens CUDA IPC handles too. */
    bool sends_empty_messages; /* The MPI sends messages of 0 bytes in this call. */
    size_t data_bytes;         /* The whole vector; in an all-to-all, this rank's input. */
    size_t bytes;              /* The same, with the padding of its elements. */
    buffer_t input, output;
    const portion_t *portions; /* By rank. Only a buffer with a block for each rank uses them. */
    /*
     * By space_t, and NULL if each flow is one run of bytes in that buffer. Otherwise the buffer's
     * size and its portions are those of its packed data, and only its own rank can reach it.
     */
    block_list_t *layouts[2];
    const int *partners; /* If not NULL, the portions of all other ranks are empty. */
    int partner_count;
} call_t;

/* Consecutive ranks. */
typedef struct {
    int first, count;
} ranks_t;

enum { WHOLE_BUFFER = -1 };

/* Data that goes from some ranks' inputs to some ranks' outputs. Several senders are reduced. */
typedef struct {
    ranks_t from, to;
    int portion[2]; /* By space_t: whose block of the buffer it is, or WHOLE_BUFFER. */
    bool is_copy;   /* It is no reduction. call_flow_of() fills in this and `bytes`. */
    size_t bytes;
    size_t skipped; /* The bytes before it, if it is a slice of a longer flow. */
} flow_t;

/* How many flows a collective has. */
typedef enum {
    ONE_FLOW,
    FLOW_PER_RANK, /* Flow k is a copy from rank k or a reduction to it. All ranks know its size. */
    FLOW_PER_PAIR, /* Only a flow's two ends know its size. */
} flow_count_t;

/* What a collective's input or output buffer holds on a rank. */
typedef enum {
    HOLDS_VECTOR,             /* The whole vector. */
    HOLDS_VECTOR_AT_ROOT,     /* The whole vector on the root, and nothing on the others. */
    HOLDS_VECTOR_ELSEWHERE,   /* The whole vector on all ranks but the root. */
    HOLDS_OWN_BLOCK,          /* This rank's block of the vector. */
    HOLDS_BLOCK_OF_EACH_RANK, /* A block for each rank. */
    HOLDS_BLOCKS_AT_ROOT,     /* A block for each rank on the root, and nothing on the others. */
    HOLDS_BLOCK_OF_EACH_NEIGHBOR,
    HOLDS_VECTOR_AFTER_FIRST, /* The whole vector on all ranks but rank 0. */
    /* The rest occur only in calls that are not offloaded. */
    HOLDS_MESSAGE, /* A message to or from one peer, unless that is MPI_PROC_NULL. */
    HOLDS_PACKED,  /* The other buffer's data, packed, from some position on. */
    HOLDS_NOTHING,
} holds_t;

/* The ranks that need no other rank's data. Without a root, rank 0 counts as one. */
typedef enum { NO_SENDERS, ROOT_SENDS, OTHERS_SEND } senders_t;

/* All that Shunt knows of a collective. */
typedef struct {
    const char *name;
    /* Gives the ranks and blocks of flow k, or with FLOW_PER_PAIR of the flow from k to j. */
    flow_t (*flow)(const call_t *call, int k, int j);
    holds_t input, output;
    flow_count_t flows;
    senders_t senders;
    bool reduces;
    bool is_sparse;       /* It is pairwise, and most pairs of ranks exchange nothing. */
    bool has_common_size; /* MPI makes the call's size equal on all ranks. */
    bool synchronizes;    /* With a count above 0, no rank finishes before all have begun. */
} collective_info_t;

extern const collective_info_t collectives[COLLECTIVE_COUNT];

static inline const char *collective_name(collective_t collective)
{
    return collectives[collective].name;
}

static inline bool collective_has_common_size(collective_t collective)
{
    return collectives[collective].has_common_size;
}

static inline bool call_has_common_size(const call_t *call)
{
    return collectives[call->collective].has_common_size;
}

static inline bool call_reduces(const call_t *call)
{
    return collectives[call->collective].reduces;
}

static inline bool call_is_pairwise(const call_t *call)
{
    return collectives[call->collective].flows == FLOW_PER_PAIR;
}

static inline bool call_is_sparse(const call_t *call)
{
    return collectives[call->collective].is_sparse;
}

static inline bool call_only_sends(const call_t *call)
{
    return collectives[call->collective].senders ==
           (call->rank == call->root ? ROOT_SENDS : OTHERS_SEND);
}

/* Whether a rank needs only the root's data, or in a scan only that of the ranks before it. */
static inline bool call_spreads_from_root(const call_t *call)
{
    return collectives[call->collective].senders == ROOT_SENDS;
}

static inline bool call_has_layouts(const call_t *call)
{
    return call->layouts[SPACE_INPUT] || call->layouts[SPACE_OUTPUT];
}

/* The `row_bytes` by which this rank would like its flows to be cut into tiles, or 0. */
static inline size_t call_row_bytes(const call_t *call)
{
    const block_list_t *input = call->layouts[SPACE_INPUT], *output = call->layouts[SPACE_OUTPUT];
    return output && output->row_bytes ? output->row_bytes : input ? input->row_bytes : 0;
}

/* These two list the ranks with which this one may have a flow in a pairwise call. */
static inline int call_partner_count(const call_t *call)
{
    return call->partners ? call->partner_count : call->ranks;
}

static inline int call_partner(const call_t *call, int index)
{
    return call->partners ? call->partners[index] : index;
}

static inline bool call_has_one_flow(const call_t *call)
{
    return collectives[call->collective].flows == ONE_FLOW;
}

/* Whether a rank chooses where its blocks lie. Those of a reduction lie in order on all ranks. */
static inline bool call_has_own_layout(const call_t *call)
{
    return !call_has_one_flow(call) && !call_reduces(call);
}

static inline bool call_is_empty(const call_t *call)
{
    return call->input.bytes == 0 && call->output.bytes == 0;
}

/* Whether rounding makes the result depend on the order in which the ranks are combined. */
static inline bool call_depends_on_order(const call_t *call)
{
    return (call->op == OP_SUM || call->op == OP_PROD) && call->element >= ELEMENT_F16 &&
           call->element <= ELEMENT_COMPLEX_F64;
}

static inline const buffer_t *call_buffer(const call_t *call, space_t space)
{
    return space == SPACE_INPUT ? &call->input : &call->output;
}

/* Whether the collective reads this rank's input, or writes its output. */
bool call_uses_buffer(const call_t *call, int rank, space_t space);

static inline bool holds_depends_on_root(holds_t holds)
{
    return holds == HOLDS_VECTOR_AT_ROOT || holds == HOLDS_VECTOR_ELSEWHERE ||
           holds == HOLDS_BLOCKS_AT_ROOT;
}

static inline bool collective_has_root(const collective_info_t *info)
{
    return holds_depends_on_root(info->input) || holds_depends_on_root(info->output);
}

static inline bool call_has_root(const call_t *call)
{
    return collective_has_root(&collectives[call->collective]);
}

/* The number of flows. In a pairwise call, it is the number that one rank sends or receives. */
static inline int call_flow_count(const call_t *call)
{
    return call_has_one_flow(call) ? 1 : call->ranks;
}

/*
 * Flow number `index`, with its size from `portions`, which are those of `rank`. In a pairwise call
 * it is the flow that `rank` sends to rank `index` (SPACE_INPUT) or gets from it (SPACE_OUTPUT).
 */
static inline flow_t call_flow_of(const call_t *call, int rank, const portion_t portions[],
                                  space_t side, int index)
{
    const collective_info_t *info = &collectives[call->collective];
    const bool is_sent = info->flows == FLOW_PER_PAIR && side == SPACE_INPUT;
    flow_t flow = info->flow(call, is_sent ? rank : index, is_sent ? index : rank);
    const int source = flow.portion[SPACE_INPUT], destination = flow.portion[SPACE_OUTPUT];
    flow.is_copy = !info->reduces;
    if (destination != WHOLE_BUFFER && !is_sent)
        flow.bytes = portions[destination].output.bytes;
    else if (source != WHOLE_BUFFER)
        flow.bytes = portions[source].input.bytes;
    else
        flow.bytes = flow.from.count > 0 ? call->bytes : 0;
    return flow;
}

static inline flow_t call_flow(const call_t *call, space_t side, int index)
{
    return call_flow_of(call, call->rank, call->portions, side, index);
}

/* The flow that this rank sends to `other` (SPACE_INPUT) or gets from it. It may be empty. */
flow_t call_flow_between(const call_t *call, space_t side, int other);

/* The size of the longest flow that this rank knows of. */
size_t call_longest_flow(const call_t *call);

/* Whether every flow has all ranks at one end, and all ranks or one at the other. */
bool call_flows_span_team(const call_t *call);

/* Whether, in place, one flow would overwrite input on `rank` that another flow has yet to read. */
bool call_overwrites_input(const call_t *call, int rank);

static inline bool ranks_include(ranks_t ranks, int rank)
{
    return rank >= ranks.first && rank < ranks.first + ranks.count;
}

/*
 * Whether the flow reads a rank's input or writes its output. In place a copy to itself does not.
 */
static inline bool flow_touches(const flow_t *flow, int rank, space_t space, bool in_place)
{
    if (space == SPACE_INPUT)
        return ranks_include(flow->from, rank);
    return ranks_include(flow->to, rank) &&
           !(in_place && flow->is_copy && flow->from.first == rank);
}

/* Where the flow lies in the input or the output of a rank that has these portions. */
static inline size_t flow_offset(const flow_t *flow, const portion_t portions[], space_t space)
{
    const int index = flow->portion[space];
    if (index == WHOLE_BUFFER)
        return flow->skipped;
    return flow->skipped +
           (space == SPACE_INPUT ? portions[index].input : portions[index].output).offset;
}

/*
 * The part of a flow that starts `offset` bytes into it and has at most `bytes`. It may be empty.
 */
static inline flow_t flow_slice(flow_t flow, size_t offset, size_t bytes)
{
    offset = offset < flow.bytes ? offset : flow.bytes;
    flow.skipped += offset;
    flow.bytes = bytes < flow.bytes - offset ? bytes : flow.bytes - offset;
    return flow;
}

static inline extent_t *portion_extent(portion_t *portion, space_t space)
{
    return space == SPACE_INPUT ? &portion->input : &portion->output;
}

static inline bool memory_on_device(const memory_t *memory)
{
    return memory->kind == MEMORY_EXPORTABLE || memory->kind == MEMORY_PRIVATE;
}

static inline bool memory_holds(const memory_t *memory, uintptr_t address, size_t bytes)
{
    return address >= memory->base && bytes <= memory->size &&
           address - memory->base <= memory->size - bytes;
}

static inline bool buffer_overlaps(const buffer_t *buffer, uintptr_t address, size_t bytes)
{
    return bytes > 0 && buffer->bytes > 0 && address < buffer->address + buffer->bytes &&
           buffer->address < address + bytes;
}

#endif
