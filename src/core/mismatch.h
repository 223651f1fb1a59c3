/*
 * Diagnoses what ranks disagree on, in a call or in their settings. The functions that take a team
 * are collective, and make the diagnosis every rank's last failure.
 */
#ifndef SHUNT_CORE_MISMATCH_H
#define SHUNT_CORE_MISMATCH_H

#include "base/call.h"
#include "team/team.h"

/*
 * For a vote in which all ranks have offered, but not the same call. Returns SHUNT_ERROR_ARGUMENT
 * if the MPI would hang or overrun a buffer. Returns SHUNT_OK, after a warning, for what MPIs let
 * pass: a message that is shorter than its receive, and reductions that differ only in the
 * operation or in how equal elements are read.
 */
shunt_status_t mismatch_diagnose(const team_t *team, const call_t *call);

/* A rank that cannot make the call uses this instead. Its last failure becomes the diagnosis. */
void mismatch_raise(const team_t *team);

/* Local. Makes two ranks' calls this thread's last failure, and returns SHUNT_ERROR_ARGUMENT. */
shunt_status_t mismatch_between(int first, const call_t *first_call, int second,
                                const call_t *second_call);

/* Warns of a short message, once on each host. */
void mismatch_warn_of_short_message(collective_t collective, int from, int to, size_t sent,
                                    size_t expected);

/*
 * Compares the settings that must be the same on all ranks, for this team and any part of it. That
 * takes one sum if they agree. If they do not, it returns SHUNT_ERROR_ARGUMENT, and the diagnosis
 * names the setting, two ranks, their values and where those came from.
 */
shunt_status_t mismatch_check_settings(const team_t *team);

#endif
