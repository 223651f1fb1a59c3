/* Works out which memory a call reads and writes on this rank, from its arguments. */
#ifndef SHUNT_PMPI_BUFFERS_H
#define SHUNT_PMPI_BUFFERS_H

#include "pmpi/communicator.h"
#include "pmpi/function.h"

typedef struct {
    const collective_info_t *info;
    bool names_memory;    /* If not, the operands are empty, and the MPI is left to judge. */
    bool in_place;        /* The input lies in the output buffer. */
    bool keeps_own_block; /* This is the root of a gather or a scatter in place. */
    int rank;             /* Only in a collective. */
    const neighbors_t *neighbors; /* Only in a neighbourhood collective. */
    operand_t input, output;      /* One that is not significant on this rank is empty. */
    datatype_t types[2];          /* Storage for the operands' types, unless they are predefined. */
} buffers_t;

/*
 * `communicator` is NULL unless the call is a collective. Returns an MPI error code, which has been
 * raised already. Call buffers_release() afterwards, even if this fails.
 */
int buffers_find(const arguments_t *arguments, communicator_t *communicator, buffers_t *buffers);
void buffers_release(buffers_t *buffers);

/* A quick test that needs no buffers_find(). It may fail for a call on host memory. */
bool buffers_are_surely_host(const arguments_t *arguments);

/* Fails if a buffer is too small. A message may be shorter than its receive, so that is spared. */
static inline shunt_status_t buffers_check_bounds(const buffers_t *b)
{
    const bool checks_output = b->output.leaves_allocation && b->info->output != HOLDS_MESSAGE;
    shunt_status_t status = checks_output ? operand_check_bounds(&b->output, "receive") : SHUNT_OK;
    if (status == SHUNT_OK && b->input.leaves_allocation)
        status = operand_check_bounds(&b->input, "send");
    return status;
}

/* Returns how many blocks a buffer has for ranks or for neighbours, or -1 if that is not known. */
int buffers_count_peers(MPI_Comm comm, space_t space, holds_t holds);

/* The size of a call in the report. Both buffers of an all-to-all hold the same. */
static inline size_t buffers_data_bytes(const buffers_t *b)
{
    return b->info->input == b->info->output && b->info->input != HOLDS_MESSAGE
               ? b->input.data_bytes
               : max_size(b->input.data_bytes, b->output.data_bytes);
}

static inline bool buffers_on_device(const buffers_t *b)
{
    return operand_on_device(&b->input) || operand_on_device(&b->output);
}

static inline bool holds_blocks(holds_t holds)
{
    return holds == HOLDS_OWN_BLOCK || holds == HOLDS_BLOCK_OF_EACH_RANK ||
           holds == HOLDS_BLOCKS_AT_ROOT || holds == HOLDS_BLOCK_OF_EACH_NEIGHBOR;
}

/* The root only sends and the others only receive, so MPI gives such a collective one buffer. */
static inline bool has_one_buffer(const collective_info_t *info)
{
    return info->output == HOLDS_VECTOR_ELSEWHERE;
}

/* Whether the result of a reduction is divided among the ranks. */
static inline bool scatters_reduction(const collective_info_t *info)
{
    return info->reduces && holds_blocks(info->output);
}

/* Whether the call is in place, and its input is all of its output buffer. */
static inline bool input_is_output(const buffers_t *b)
{
    return b->in_place && b->info->input == b->info->output;
}

static inline MPI_Count count_of_rank(const side_t *side, int rank)
{
    return side->counts ? int_array_at(side->counts, rank) : side->count;
}

#endif
