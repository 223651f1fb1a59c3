/* What one communicator's calls share: its team, the state of its votes, and its routes. */
#ifndef SHUNT_CORE_ENGINE_H
#define SHUNT_CORE_ENGINE_H

#include "core/eager.h"
#include "routes/route.h"

typedef struct engine {
    team_t team;
    bool shares_slots; /* The ranks are on one host, and have had slots there from the start. */
    bool lacks_slots;  /* They are on one host, but its control block is full. */
    bool is_connected; /* They have all offered a call, and know each other's processes. */
    bool has_rules;
    bool is_background;             /* It serves nonblocking calls. See core/queue.h. */
    bool small_calls_follow_stream; /* The latest one needed no wait for the default stream. */
    vote_t vote;
    eager_t eager;
    network_vote_t network_vote;
    routes_t routes;
    gpu_t *gpu;           /* The device context of the latest call. */
    uint64_t buffer_id;   /* The id of a buffer in that context, or 0. */
    portion_t portions[]; /* The caller describes a call's portions here. */
} engine_t;

/*
 * Local, and touches no GPU. Ranks that are on one host give the same `key`, which no other team of
 * theirs has. Ranks on several hosts give 0, as may a rank that is alone.
 */
shunt_status_t engine_create(const bootstrap_t *bootstrap, uint64_t key, engine_t **engine);

/* Local. */
void engine_destroy(engine_t *engine);

/*
 * Frees all that Shunt has on GPUs. Every rank has left its last call, and this one has no engine.
 */
void engines_shut_down(void);

/*
 * Collective, with the same text on all ranks. Sets the routes for every later call, whatever its
 * size. NULL restores those of the settings.
 */
shunt_status_t engine_set_routes(engine_t *engine, const char *routes);

/*
 * Reads the settings on first use. That takes microseconds, which a team on host buffers is spared.
 */
const rules_t *engine_rules(engine_t *engine);

/*
 * Makes the context of the call's buffers current, or says why not. On success `gpu` is that
 * context's, or NULL after a logged failure, and context_leave() must follow.
 */
reason_t engine_enter_context(engine_t *engine, const call_t *call, context_scope_t *scope);

/* Call this if the MPI has refused, on this rank, a call that was forwarded to it. */
void engine_note_refusal(engine_t *engine);

/*
 * Across hosts, a vote would make a rank wait for all others, where the MPI has it wait for a few
 * or for none. If no common size shows that the call is large enough to gain, the user must ask.
 */
static inline bool engine_never_votes_on(engine_t *engine, collective_t collective)
{
    const collective_info_t *info = &collectives[collective];
    return engine->team.spans_hosts && info->is_sparse && !info->has_common_size &&
           !rules_name_routes(engine_rules(engine), &(call_t){.collective = collective});
}

/*
 * If this is true, a call on host buffers needs no task: engine_decline_unless_eager() does all
 * that one would.
 */
static inline bool engine_can_decline_at_once(engine_t *engine, collective_t collective)
{
    return (engine->shares_slots || engine->team.size == 1 ||
            engine_never_votes_on(engine, collective)) &&
           !team_is_aborted(&engine->team);
}

static inline void engine_decline(engine_t *engine)
{
    if (engine->shares_slots)
        vote_post(&engine->vote, &engine->team, false);
}

/*
 * The same, unless a sender may have made the call eager. Then it returns false, and the call needs
 * a task. That task casts the same ballot again, so no other rank sees a change.
 */
static inline bool engine_decline_unless_eager(engine_t *engine, collective_t collective)
{
    if (!collective_may_be_eager(collective) || !engine->shares_slots) {
        engine_decline(engine);
        return true;
    }
    if (eager_is_pending(&engine->eager, &engine->team))
        return false;
    engine_decline(engine);
    eager_fence();
    if (!eager_is_pending(&engine->eager, &engine->team))
        return true;
    engine->vote.call--;
    return false;
}

#endif
