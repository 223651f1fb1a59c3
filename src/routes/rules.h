/*
 * Which routes a team would like for a call. They follow from settings that the ranks have compared
 * and from sizes that MPI makes equal. The vote then finds a route that all ranks can take.
 */
#ifndef SHUNT_ROUTES_RULES_H
#define SHUNT_ROUTES_RULES_H

#include "config/settings.h"

typedef struct {
    policy_t policies[COLLECTIVE_COUNT];
    bool insists; /* One order has been named for all calls, so the user wants it taken. */
} rules_t;

/* These two go by the settings. */
bool rules_insist(void);
void rules_init(rules_t *rules, int ranks);

/* This sets one order for every collective and size. */
void rules_init_with(rules_t *rules, route_order_t order);

/* Why the rules leave a call to the MPI, if they do. Reads only its kind and `data_bytes`. */
reason_t rules_exemption(const rules_t *rules, const call_t *call);

/* Whether the user has named routes for the call. */
bool rules_name_routes(const rules_t *rules, const call_t *call);

typedef struct {
    bool spans_hosts;
    bool is_distant;   /* See topology_find_distance(). */
    bool is_symmetric; /* Both of this rank's buffers are from shunt_malloc(). */
} circumstances_t;

/* The routes to try for a call that is not exempt, the preferred one first. */
route_order_t rules_choose(const rules_t *rules, const call_t *call, circumstances_t circumstances);

#endif
