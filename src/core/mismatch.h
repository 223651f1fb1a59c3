/*
 * A vote in which all ranks offer, but not the same call. They find out together what differs, and
 * make that every rank's last failure.
 */
#ifndef SHUNT_CORE_MISMATCH_H
#define SHUNT_CORE_MISMATCH_H

#include <stdbool.h>

#include "base/call.h"
#include "team/team.h"

/* Collective with dispute_hear(), for a rank whose last failure is why it cannot make the call. */
void dispute_raise(const team_t *team);

/*
 * SHUNT_ERROR_ARGUMENT if the MPI would hang or overrun a buffer. SHUNT_OK, after a warning, for
 * what MPIs let pass: a message that is shorter than its receive, and reductions that differ only
 * in the operation or in how equal elements are read.
 */
shunt_status_t dispute_hear(const team_t *team, const call_t *call);

/* That warning, once for each host. */
void mismatch_warn_of_short_message(collective_t collective, int from, int to, size_t sent,
                                    size_t expected);

/* Compares the settings that must be the same on all ranks. */

/*
 * Collective, for this team and any part of it: one sum if they agree. If they do not,
 * every rank gets SHUNT_ERROR_ARGUMENT, and a last failure that names the setting, two ranks, their
 * values and where those came from.
 */
shunt_status_t agreement_check(const team_t *team);

#endif
