/* A case describes one stream call for all ranks. Each rank works out its own arguments from it. */
#ifndef TESTS_STREAM_CASE_H
#define TESTS_STREAM_CASE_H

#include "rig.h"

/* The most that one rank may send another for the call to travel as packets. */
#define PACKET_LIMIT (64 * KIB)

typedef enum {
    ALLREDUCE,
    ALLGATHERV,
    REDUCE_SCATTER,
    ALLTOALLV,
    PIPELINED,
    RING, /* This and the next two are shunt_sendrecv(). */
    PAIRS,
    CHAIN,
    ALLGATHER_GEMM,
    GEMM_REDUCE_SCATTER,
    GEMM_ALLREDUCE,
    GEMM_OVERLAP,
    CALLS,
    FIRST_GEMM = ALLGATHER_GEMM
} call_t;

/* How counts differ between ranks. MIXED has full, tiny and empty ones, and a k of 0. */
typedef enum { EVEN, UNEVEN, MIXED, SHAPES } shape_t;

/* The last two are what a packet's flag could be mistaken for. */
typedef enum { NUMBERS, NEGATIVE_ZEROS, ALL_ONES } data_t;

typedef struct {
    call_t call;
    shunt_type_t type;
    shunt_op_t op;
    shape_t shape;
    data_t data;
    arena_t arena; /* SHUNT_SYMMETRIC is up to the options. */
    size_t count;  /* The most elements between two ranks, or the most columns of a shard. */
    shunt_options_t options;
    bool in_place;                 /* Where the call has such a form. */
    bool is_misaligned;            /* Buffers are aligned only to their elements. */
    bool has_gaps;                 /* Displacements are given, and leading dimensions padded. */
    bool spells_out_places;        /* An allgather has displacements even without gaps. */
    bool transpose_a, transpose_b; /* These and the rest are for GEMMs. */
    size_t m;
    size_t k;      /* If 0, one that suits the shape and keeps every sum exact in BF16. */
    size_t k_step; /* Otherwise each rank has so much less than the one before. */
    double alpha, beta;
} case_t;

/* A plain case that travels as packets, and one that is just too large for that. */
case_t small_case(call_t call, shunt_type_t type);
case_t large_case(call_t call, shunt_type_t type);

/* The same case, in shunt_malloc() memory and with the flag. */
case_t symmetric(case_t c);

/* A GEMM and a reduction whose shards the copy engines pull whole. An allreduce has two chunks. */
case_t whole_shards_case(call_t call);

bool case_reduces(const case_t *c);
bool case_is_symmetric(const case_t *c);

/* A rank's share of a gather or a scatter, and what it sends another in an exchange. */
size_t case_share(const case_t *c, int owner);
size_t case_count(const case_t *c, int from, int to);

/* Whether the call may take this route on this machine. */
bool case_allows_route(const case_t *c, int size, const char *route);

/* For messages. The text lasts until the next call. */
const char *case_text(const case_t *c);

#endif
