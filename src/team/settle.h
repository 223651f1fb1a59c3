/*
 * Programs often call MPI right after a cudaMemcpy or cudaMemset that has not finished, so no
 * kernel touches a rank's buffers until that rank has settled: seen its default stream idle.
 *
 * Asking the driver takes over a microsecond. A rank therefore settles after casting its ballot,
 * while the offers are on their way, and says so in a word of its own.
 */
#ifndef SHUNT_TEAM_SETTLE_H
#define SHUNT_TEAM_SETTLE_H

#include "base/call.h"
#include "team/step.h"

/* Across hosts a rank settles before it votes, and need not say so. Needs a current context. */
shunt_status_t settle_alone(const team_t *team, const gpu_t *gpu, const call_t *call);

/* For the vote with this call number. Needs a current context. */
void settle(const team_t *team, const gpu_t *gpu, const call_t *call, uint64_t number);

/*
 * Waits until all ranks have settled. The verdict is STEP_UNSETTLED if the team has ended, or a
 * rank's stream has an error: then its data is not to be had, by the MPI either.
 */
verdict_t settle_await(const team_t *team, uint64_t call);

/* Collective, after that verdict. Makes the cause every rank's last failure. */
void settle_explain(const team_t *team, uint64_t call);

/* A ready round in which every rank posts. False on all if the call has to fail. */
bool settle_together(team_t *team, uint64_t call);

#endif
