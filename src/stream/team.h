/* The extension API's teams. */
#ifndef SHUNT_STREAM_TEAM_H
#define SHUNT_STREAM_TEAM_H

#include "team/team.h"

struct shunt_team {
    team_t team;
    void (*release)(void *context); /* Frees the bootstrap's context. */
};

/* Collective. On success the team owns the bootstrap's context. */
shunt_status_t stream_team_create(const bootstrap_t *bootstrap, void (*release)(void *context),
                                  shunt_team_t **team);

#endif
