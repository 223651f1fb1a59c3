/* The life of a dispatcher. */
#include "core/dispatcher.h"

#include "config/setting_table.h"
#include "team/inquiry.h"

#include <stdlib.h>

const rules_t *dispatcher_rules(dispatcher_t *dispatcher)
{
    if (!dispatcher->has_rules)
        rules_init(&dispatcher->routes.rules, dispatcher->team.size);
    dispatcher->has_rules = true;
    return &dispatcher->routes.rules;
}

shunt_status_t dispatcher_create(const bootstrap_t *bootstrap, uint64_t key, dispatcher_t **result)
{
    dispatcher_t *dispatcher =
        calloc(1, sizeof *dispatcher + (size_t)bootstrap->size * sizeof(portion_t));
    if (!dispatcher)
        return log_no_memory("a team");
    team_t *team = &dispatcher->team;
    team_begin(team, bootstrap);
    team->spans_hosts = team->size > (key ? MAX_RANKS : 1);
    network_vote_init(&dispatcher->network_vote, rules_insist());

    shunt_status_t status = key ? team_join_board(team, key) : SHUNT_OK;
    dispatcher->has_ballots = key && status == SHUNT_OK;
    dispatcher->lacks_room = status == SHUNT_ERROR_UNAVAILABLE;
    if (dispatcher->lacks_room) {
        team->obstacle = REASON_FAILURE;
    } else if (status != SHUNT_OK) {
        dispatcher_destroy(dispatcher);
        return status;
    }
    *result = dispatcher;
    return SHUNT_OK;
}

void dispatcher_destroy(dispatcher_t *dispatcher)
{
    if (dispatcher->is_connected)
        routes_close(&dispatcher->routes);
    team_close(&dispatcher->team);
    free(dispatcher);
}

shunt_status_t dispatcher_set_routes(dispatcher_t *dispatcher, const char *routes)
{
    bool is_same;
    shunt_status_t status =
        inquire_same(&dispatcher->team, routes ? hash_text(2, routes) : 1, &is_same);
    if (status != SHUNT_OK)
        return status;
    route_order_t order;
    if (!is_same)
        return log_failure(SHUNT_ERROR_ARGUMENT, "the ranks name different routes");
    if (routes && !route_order_parse(routes, &order))
        return log_failure(SHUNT_ERROR_ARGUMENT, "the routes are \"%.200s\"; expected %s", routes,
                           a_route_order.expected);
    if (routes)
        rules_init_with(&dispatcher->routes.rules, order);
    dispatcher->has_rules = routes != NULL;
    network_vote_init(&dispatcher->network_vote, dispatcher_rules(dispatcher)->insists);
    return SHUNT_OK;
}

portion_t *dispatcher_portions(dispatcher_t *dispatcher)
{
    return dispatcher->portions;
}

void dispatch_shut_down(void)
{
    links_close_all();
    heaps_close_all();
    exports_invalidate_all();
    control_blocks_unregister_all();
    gpu_close_all();
}
