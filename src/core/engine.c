#include "core/engine.h"

#include <stdlib.h>

#include "base/log.h"
#include "config/setting_table.h"
#include "kernels/module.h"
#include "memory/symmetric.h"

const rules_t *engine_rules(engine_t *engine)
{
    if (!engine->has_rules)
        rules_init(&engine->routes.rules, engine->team.size);
    engine->has_rules = true;
    return &engine->routes.rules;
}

shunt_status_t engine_create(const bootstrap_t *bootstrap, uint64_t key, engine_t **result)
{
    engine_t *engine = calloc(1, sizeof *engine + (size_t)bootstrap->size * sizeof(portion_t));
    if (!engine)
        return log_no_memory("a team");
    team_t *team = &engine->team;
    team_begin(team, bootstrap);
    team->spans_hosts = team->size > (key ? MAX_RANKS : 1);
    network_vote_init(&engine->network_vote, rules_insist());

    shunt_status_t status = key ? team_join(team, key) : SHUNT_OK;
    engine->shares_slots = key && status == SHUNT_OK;
    engine->lacks_slots = status == SHUNT_ERROR_UNAVAILABLE;
    if (engine->lacks_slots) {
        team->obstacle = REASON_FAILURE;
    } else if (status != SHUNT_OK) {
        engine_destroy(engine);
        return status;
    }
    *result = engine;
    return SHUNT_OK;
}

void engine_destroy(engine_t *engine)
{
    if (engine->is_connected)
        routes_close(&engine->routes);
    team_close(&engine->team);
    free(engine);
}

shunt_status_t engine_set_routes(engine_t *engine, const char *routes)
{
    bool is_same;
    shunt_status_t status =
        team_all_equal(&engine->team, routes ? hash_text(2, routes) : 1, &is_same);
    if (status != SHUNT_OK)
        return status;
    route_order_t order;
    if (!is_same)
        return log_failure(SHUNT_ERROR_ARGUMENT, "the ranks name different routes");
    if (routes && !route_order_parse(routes, &order))
        return log_failure(SHUNT_ERROR_ARGUMENT, "the routes are \"%.200s\"; expected %s", routes,
                           a_route_order.expected);
    if (routes)
        rules_init_with(&engine->routes.rules, order);
    engine->has_rules = routes != NULL;
    network_vote_init(&engine->network_vote, engine_rules(engine)->insists);
    return SHUNT_OK;
}

void engines_shut_down(void)
{
    comms_close_all();
    heaps_close_all();
    exports_invalidate_all();
    control_blocks_unregister_all();
    gpu_close_all();
}

void engine_note_refusal(engine_t *engine)
{
    if (engine->shares_slots)
        vote_note_refusal(&engine->vote, &engine->team);
    else
        network_vote_note_refusal(&engine->network_vote);
}

/* Returns the memory whose context the call works in, or NULL if no one context serves both. */
static const memory_t *leading_memory(const call_t *call)
{
    const memory_t *input = &call->input.memory, *output = &call->output.memory;
    if (!memory_on_device(input) || !memory_on_device(output))
        return memory_on_device(input) ? input : output;
    if (input->device != output->device)
        return NULL;
    if (!input->context || !output->context)
        return input->context ? input : output;
    return input->context == output->context ? input : NULL;
}

/* shunt_malloc memory has no context for the driver, but was allocated in one. */
static shunt_status_t find_context(const call_t *call, memory_t *memory)
{
    const buffer_t *buffer =
        call->input.bytes && memory_on_device(&call->input.memory) ? &call->input : &call->output;
    const segment_t *segment = memory->context ? NULL : symmetric_containing(buffer);
    if (segment && gpu_is_alive(segment->slab->request.gpu))
        memory->context = segment->slab->request.gpu->context;
    return context_find(memory, buffer->address);
}

/* A rank with no data and no pointers takes the context of the team's latest call. */
static bool find_some_context(const engine_t *engine, memory_t *memory)
{
    const gpu_t *gpu = engine->gpu;
    if (!gpu || !gpu_is_alive(gpu))
        return false;
    *memory = (memory_t){.device = gpu->device, .context = gpu->context};
    return true;
}

/*
 * A context's buffers die with it, so seeing the same buffer again saves asking whether it was
 * reset.
 */
static void find_gpu(engine_t *engine, const memory_t *memory, uint64_t buffer_id)
{
    if (engine->gpu && buffer_id && buffer_id == engine->buffer_id)
        return;
    engine->buffer_id = buffer_id;
    if (module_get_gpu(memory->context, memory->device, &engine->gpu) != SHUNT_OK ||
        (engine->is_background && gpu_get_background(engine->gpu, &engine->gpu) != SHUNT_OK))
        engine->gpu = NULL;
}

reason_t engine_enter_context(engine_t *engine, const call_t *call, context_scope_t *scope)
{
    memory_t none = {0};
    const memory_t *memory = leading_memory(call);
    if (!memory)
        return REASON_TWO_CONTEXTS;
    if (memory->kind == MEMORY_NONE && !find_some_context(engine, &none))
        return REASON_EMPTY;
    memory = memory->kind == MEMORY_NONE ? &none : memory;
    memory_t found = *memory;
    if (find_context(call, &found) != SHUNT_OK || context_enter(found.context, scope) != SHUNT_OK)
        return REASON_FAILURE;
    find_gpu(engine, &found, memory->context ? memory->id : 0);
    return REASON_NONE;
}
