/* One rank's part in one collective, in bytes and free of MPI's types. */
#ifndef SHUNT_BASE_CALL_H
#define SHUNT_BASE_CALL_H

#include "base/element.h"
#include "base/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
    COLLECTIVE_COUNT
} collective_t;

/* How data flows. The routes know a collective only by this. */
typedef enum {
    PATTERN_ALLREDUCE,      /* The vector, from all to all. */
    PATTERN_REDUCE,         /* From all to the root. */
    PATTERN_BROADCAST,      /* From the root to all. It is in place on every rank. */
    PATTERN_ALLGATHER,      /* Piece k, from rank k to all. */
    PATTERN_REDUCE_SCATTER, /* Piece k, from all to rank k. */
    PATTERN_ALLTOALL,       /* A piece from each rank to each. */
} pattern_t;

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

/* From the lowest byte that the call touches to the highest. */
typedef struct {
    uintptr_t address;
    size_t bytes;
    memory_t memory;
} buffer_t;

/* Bytes of a buffer. The offset of none is 0. */
typedef struct {
    size_t offset, bytes;
} extent_t;

/* What a rank sends to one other and gets from it. A gather has no input here, a scatter no output.
 */
typedef struct {
    extent_t input, output;
} portion_t;

typedef struct {
    collective_t collective;
    pattern_t pattern;
    element_t element;
    op_t op;
    int root;                  /* 0 if the collective has none. */
    bool in_place;             /* The input lies in the output buffer, and `input` says where. */
    bool shares_ipc;           /* The MPI opens CUDA IPC handles too. */
    bool sends_empty_messages; /* The MPI would, in this call. */
    size_t data_bytes;         /* Of the whole vector; in an exchange, of this rank's input. */
    size_t bytes;              /* The same, with the padding of its elements. */
    buffer_t input, output;
    const portion_t *portions; /* By rank, in a gather, a scatter and an exchange. */
} call_t;

/* MPI makes a call's size equal on all ranks, except in Alltoallv. */
static inline bool collective_has_common_size(collective_t collective)
{
    return collective != ALLTOALLV;
}

static inline bool call_has_common_size(const call_t *call)
{
    return collective_has_common_size(call->collective);
}

/* Whether rounding makes the result depend on the order in which the ranks are combined. */
static inline bool call_depends_on_order(const call_t *call)
{
    return (call->op == OP_SUM || call->op == OP_PROD) && call->element >= ELEMENT_F16 &&
           call->element <= ELEMENT_COMPLEX_F64;
}

static inline bool pattern_has_portions(pattern_t pattern)
{
    return pattern >= PATTERN_ALLGATHER;
}

static inline bool pattern_reduces(pattern_t pattern)
{
    return pattern == PATTERN_ALLREDUCE || pattern == PATTERN_REDUCE ||
           pattern == PATTERN_REDUCE_SCATTER;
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

/* What a collective's input or output buffer holds on a rank. */
typedef enum {
    HOLDS_VECTOR,            /* The whole vector. */
    HOLDS_VECTOR_AT_ROOT,    /* The whole vector on the root, and nothing on the others. */
    HOLDS_VECTOR_ELSEWHERE,  /* The whole vector on all ranks but the root. */
    HOLDS_OWN_BLOCK,         /* This rank's block of the vector. */
    HOLDS_BLOCK_OF_EACH_RANK /* A block for each rank. */
} holds_t;

/* All that Shunt knows of a collective. */
typedef struct {
    const char *name;
    holds_t input, output;
    bool reduces;
    bool has_common_size; /* MPI makes the call's size equal on all ranks. */
    bool synchronizes;    /* With a count above 0, no rank finishes before all have begun. */
} collective_info_t;

extern const collective_info_t collectives[COLLECTIVE_COUNT];

const char *collective_name(collective_t collective);
pattern_t collective_pattern(collective_t collective);

#endif
