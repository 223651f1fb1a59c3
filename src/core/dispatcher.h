/* A team, with the state of its votes and its routes. Private to src/core. */
#ifndef SHUNT_CORE_DISPATCHER_H
#define SHUNT_CORE_DISPATCHER_H

#include "core/choice.h"
#include "core/dispatch.h"
#include "core/network_vote.h"
#include "core/vote.h"
#include "core/workplace.h"

struct dispatcher {
    team_t team;
    bool has_ballots;  /* Its ranks share them from the start, since they are on one host. */
    bool lacks_room;   /* They would, but the control block is full. */
    bool is_connected; /* They have all offered a call, and know each other's processes. */
    bool has_rules;
    vote_t vote;
    network_vote_t network_vote;
    routes_t routes;
    workplace_t workplace;
    portion_t portions[];
};

/* Reading the settings takes microseconds, which a team on host buffers is spared. */
const rules_t *dispatcher_rules(dispatcher_t *dispatcher);

#endif
