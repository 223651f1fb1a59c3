/*
 * Works out which memory a call reads and writes on this rank, from its arguments and its row in
 * collectives[]. If the call can be offloaded, the description also has it as a call_t.
 */
#ifndef SHUNT_PMPI_DESCRIBE_H
#define SHUNT_PMPI_DESCRIBE_H

#include "pmpi/communicator.h"
#include "pmpi/intercept.h"

typedef struct {
    const collective_info_t *info;
    operand_t input, output; /* If the arguments name no memory, only the memory kind is set. */
    datatype_t types[2];     /* Storage for the operands' types, unless they are predefined. */
    reason_t obstacle;       /* Why this rank cannot offload the call, or REASON_NONE. */
    call_t call; /* With an obstacle, only `collective`, `data_bytes` and `in_place` are set. */
} description_t;

static inline bool holds_blocks(holds_t holds)
{
    return holds == HOLDS_OWN_BLOCK || holds == HOLDS_BLOCK_OF_EACH_RANK;
}

/* Whether the call is in place, and its input is all of its output buffer. */
static inline bool input_is_output(const description_t *d)
{
    return d->call.in_place && d->info->input == d->info->output;
}

/* Returns MPI_SUCCESS, or the code of an error about a datatype, which has been raised already. */
int describe(const arguments_t *arguments, const communicator_t *communicator,
             description_t *description);

#endif
