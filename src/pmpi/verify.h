/*
 * The `verify` setting: the MPI repeats each offloaded call on host copies of its input, and each
 * rank compares the two results.
 */
#ifndef SHUNT_PMPI_VERIFY_H
#define SHUNT_PMPI_VERIFY_H

#include "pmpi/describe.h"
#include "pmpi/staged.h"

typedef struct {
    const arguments_t *arguments;
    const description_t *description;
    shunt_status_t status;
    staged_call_t reference;  /* A copy of the input, and then the MPI's result. */
    staged_call_t magnitudes; /* The same for the input's absolute values, in a sum of floats. */
    staged_call_t result;     /* A copy of Shunt's result. */
} verification_t;

/* Local. Copies the input before a call that has no obstacle, since the call may overwrite it. */
void verify_begin(verification_t *verification, const arguments_t *arguments,
                  const description_t *description);

/*
 * Takes the status and the outcome of the call, and frees the copies. If the call was offloaded,
 * this is collective: it logs any difference on this rank, and sets the reason to REASON_DIFFERS.
 */
void verify_end(verification_t *verification, shunt_status_t status, outcome_t *outcome);

#endif
