/* Compares the settings that must be the same on all ranks. */
#ifndef SHUNT_CORE_AGREEMENT_H
#define SHUNT_CORE_AGREEMENT_H

#include "team/team.h"

#include <stdbool.h>

/*
 * Collective, for this team and any part of it: one sum if they agree. If they do not,
 * every rank gets SHUNT_ERROR_ARGUMENT, and a last failure that names the setting, two ranks, their
 * values and where those came from.
 */
shunt_status_t agreement_check(const team_t *team);

#endif
