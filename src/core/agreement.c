/*
 * A task's first stage, which decides with the other ranks whether to offload the call. Its steps
 * are in reverse order here. A call on device buffers usually takes these: choose_vote(),
 * offer_or_decline(), enter_context(), offer(), await_default_stream(), await_host_vote(),
 * await_decision() and after_offer().
 */
#include "core/mismatch.h"
#include "core/task.h"

static bool go_to(task_t *task, agreement_step_t *step)
{
    task->stage = STAGE_AGREE;
    task->step = step;
    return true;
}

static bool end(task_t *task)
{
    task->stage = STAGE_COMPLETE;
    return true;
}

/* The rank's own obstacle tells the user more than any other reason. */
static bool leave_to_mpi(task_t *task, reason_t reason)
{
    task->outcome.reason = task->obstacle != REASON_NONE ? task->obstacle : reason;
    return end(task);
}

static bool wants_to_offer(const task_t *task)
{
    return task->obstacle == REASON_NONE || task->obstacle == REASON_OVERRUN;
}

static offer_t *next_offer(engine_t *engine)
{
    return engine->team.spans_hosts ? &engine->network_vote.offer
                                    : vote_next_offer(&engine->vote, &engine->team);
}

/* The sender holds its lock for one pass over the ballots, unless it is descheduled or dies. */
static bool await_sender(task_t *task)
{
    static const awaited_t awaited = {.words = "a rank that only sends"};
    return wait_goes_on(&task->wait, &task->engine->team, &awaited, NULL);
}

/* A rank that is in another collective than the sender gets its error from the eager call. */
static bool follow_sender(task_t *task)
{
    engine_t *engine = task->engine;
    const collective_t collective = task->offload.call->collective;
    task->is_eager = eager_uses_rings(collective) ||
                     eager_record(&engine->eager, &engine->team)->collective != collective;
    if (task->is_eager)
        return end(task);
    eager_finish(&engine->eager, &engine->team, false);
    return leave_to_mpi(task, REASON_SENDER_LEFT);
}

static bool await_decision(task_t *task)
{
    engine_t *engine = task->engine;
    const eager_answer_t answer = eager_find(&engine->eager, &engine->team, engine->vote.call);
    if (answer == EAGER_DECIDING && !task->wait.is_aborted)
        return await_sender(task);
    wait_is_over(&task->wait);
    task->may_be_eager = false;
    if (answer == EAGER_NO) {
        task->is_sender &= !engine->vote.is_unanimous;
        return go_to(task, task->after_vote);
    }
    vote_cancel(&engine->vote);
    return answer == EAGER_YES ? follow_sender(task) : end(task);
}

/* This rank has counted the ballots or has declined, but a sender may have overruled the vote. */
static bool close_host_vote(task_t *task)
{
    task->is_unanimous = task->engine->vote.is_unanimous;
    if (!task->may_be_eager)
        return go_to(task, task->after_vote);
    eager_fence();
    return go_to(task, await_decision);
}

/* Whether the ranks that have not voted can no longer make the vote unanimous. */
static bool is_settled_early(task_t *task)
{
    engine_t *engine = task->engine;
    const vote_t *vote = &engine->vote;
    if (task->is_sender &&
        eager_has_waited_enough(&engine->team, task->offload.call, task->wait.loop.waited_ns))
        return eager_propose(&engine->eager, &engine->team, vote, vote->call, task->offload.call);
    return task->may_be_eager && eager_find(&engine->eager, &engine->team, vote->call) == EAGER_YES;
}

static bool await_host_vote(task_t *task)
{
    engine_t *engine = task->engine;
    if (vote_test(&engine->vote, &engine->team, &task->wait))
        return close_host_vote(task);
    if (!is_settled_early(task))
        return false;
    vote_cancel(&engine->vote);
    wait_is_over(&task->wait);
    return close_host_vote(task);
}

static bool await_network_vote(task_t *task)
{
    offload_t *offload = &task->offload;
    if (!round_test(&task->network_round.round, &task->wait))
        return false;
    offload->consensus = network_vote_count(&task->engine->network_vote, &task->network_round,
                                            call_is_pairwise(offload->call), offload->offers);
    task->is_unanimous = offload->consensus.traits & TRAIT_OFFERS;
    return go_to(task, task->after_vote);
}

static bool hold_host_vote(task_t *task, agreement_step_t *after_vote)
{
    vote_post(&task->engine->vote, &task->engine->team, true);
    task->after_vote = after_vote;
    return go_to(task, await_host_vote);
}

/* Casts the vote that next_offer() holds. */
static bool hold_vote(task_t *task, agreement_step_t *after_vote)
{
    engine_t *engine = task->engine;
    if (!engine->team.spans_hosts)
        return hold_host_vote(task, after_vote);
    network_vote_post(&engine->network_vote, &task->network_round, &engine->team,
                      engine->is_connected && routes_need_offers(&engine->routes, &engine->team));
    task->after_vote = after_vote;
    return go_to(task, await_network_vote);
}

/* Only a rank that would wait in Shunt has to learn that it disagrees with an eager call. */
static bool decline_on_host(task_t *task, agreement_step_t *after_vote)
{
    engine_decline(task->engine);
    task->may_be_eager &= collective_may_be_eager(task->offload.call->collective);
    task->after_vote = after_vote;
    return close_host_vote(task);
}

/* On one host a rank that declines does not wait for the vote's end. */
static bool decline(task_t *task, reason_t reason)
{
    engine_t *engine = task->engine;
    task->outcome.reason = reason;
    if (engine->team.spans_hosts) {
        network_vote_decline(&engine->network_vote,
                             reason == REASON_HOST_BUFFER || reason == REASON_EMPTY);
        return hold_vote(task, end);
    }
    return decline_on_host(task, end);
}

static bool decline_after_failure(task_t *task)
{
    log_fallback("calls on this GPU go to the MPI");
    return decline(task, REASON_FAILURE);
}

/* If another rank has declined, it is in the MPI already, and this one has to follow. */
static bool after_invalid_offer(task_t *task)
{
    if (task->is_unanimous) {
        mismatch_raise(&task->engine->team);
        task->status = task->obstacle == REASON_OVERRUN ? SHUNT_ERROR_ARGUMENT : SHUNT_ERROR_DRIVER;
    }
    return leave_to_mpi(task, REASON_FAILURE);
}

/*
 * If a rank cannot run the call by any route, the MPI included, it votes with an invalid signature.
 * Every rank then returns an error, with this thread's last failure as its cause.
 */
static bool offer_invalid_call(task_t *task)
{
    *next_offer(task->engine) = (offer_t){.traits = TRAIT_OFFERS};
    return hold_vote(task, after_invalid_offer);
}

static void read_offers(task_t *task)
{
    const engine_t *engine = task->engine;
    const team_t *team = &engine->team;
    offload_t *offload = &task->offload;
    const bool reads_portions = call_has_own_layout(offload->call);
    for (int rank = 0; rank < team->size; rank++) {
        const offer_t *offer = offload->offers[rank] = vote_last_offer(&engine->vote, team, rank);
        const char *end = (const char *)&offer->portions[team->size];
        __builtin_prefetch(&team->slots.data[rank].default_stream);
        for (const char *line = (const char *)&offer->layout; reads_portions && line < end;
             line += CACHE_LINE / 2)
            __builtin_prefetch(line);
    }
    offload->consensus =
        offers_consensus(offload->offers, team->size, call_is_pairwise(offload->call));
}

static bool after_offer(task_t *task)
{
    offload_t *offload = &task->offload;
    if (!task->is_unanimous)
        return leave_to_mpi(task, REASON_OTHER_RANK);
    if (!offload->team->spans_hosts)
        read_offers(task);
    if (offload->consensus.agrees) {
        task->stage = STAGE_PLAN;
        return true;
    }
    const shunt_status_t status = mismatch_diagnose(offload->team, offload->call);
    task->status =
        status == SHUNT_OK || status == SHUNT_ERROR_ARGUMENT ? status : SHUNT_ERROR_DRIVER;
    return leave_to_mpi(task, REASON_MISMATCH);
}

/* On one host the ballot is on its way already. Across hosts the vote comes after this wait. */
static bool await_default_stream(task_t *task)
{
    if (!default_stream_test(&task->default_stream, &task->wait))
        return false;
    if (task->offload.team->spans_hosts)
        return task->default_stream.status == SHUNT_OK ? hold_vote(task, after_offer)
                                                       : offer_invalid_call(task);
    default_stream_announce(&task->default_stream, task->engine->vote.call);
    return go_to(task, await_host_vote);
}

static bool offer(task_t *task)
{
    offload_t *offload = &task->offload;
    const reason_t reason = routes_propose(offload, next_offer(task->engine));
    if (reason != REASON_NONE)
        return decline(task, reason);
    if (!offload->team->spans_hosts)
        hold_host_vote(task, after_offer);
    task->defers_stream_wait = task->engine->small_calls_follow_stream && task_is_small(task);
    if (task->defers_stream_wait)
        return true;
    default_stream_post(&task->default_stream, offload->team, offload->gpu, offload->call);
    return go_to(task, await_default_stream);
}

static bool enter_context(task_t *task)
{
    engine_t *engine = task->engine;
    const call_t *call = task->offload.call;
    if (team_is_aborted(&engine->team) || engine->team.obstacle != REASON_NONE)
        return leave_to_mpi(task, engine->team.obstacle);
    if (task->obstacle == REASON_OVERRUN)
        return offer_invalid_call(task);
    const reason_t reason = engine_enter_context(engine, call, &task->scope);
    if (reason != REASON_NONE)
        return reason == REASON_FAILURE ? decline_after_failure(task) : decline(task, reason);
    task->has_context = true;
    task->offload.gpu = engine->gpu;
    if (engine->gpu)
        return offer(task);
    /* An error on the default stream means that one of the program's kernels has failed. */
    return default_stream_await(&engine->team, NULL, call) == SHUNT_OK ? decline_after_failure(task)
                                                                       : offer_invalid_call(task);
}

/*
 * A team is set up only once a vote has found all its ranks in a call on device buffers. Until then
 * any of them may have gone to the MPI, where no round of Shunt's would reach it.
 */
static bool connect(task_t *task)
{
    engine_t *engine = task->engine;
    if (!task->is_unanimous)
        return leave_to_mpi(task, REASON_OTHER_RANK);
    if (engine->team.spans_hosts || !engine->shares_slots) {
        team_connect(&engine->team);
    } else {
        slots_mark_used(&engine->team.slots);
        team_read_processes(&engine->team);
    }
    engine->is_connected = true;
    return enter_context(task);
}

static bool connect_or_offer(task_t *task)
{
    engine_t *engine = task->engine;
    if (engine->is_connected)
        return enter_context(task);
    task->is_unanimous = engine->team.size == 1;
    engine->network_vote.offer.traits = TRAIT_OFFERS;
    return task->is_unanimous ? connect(task) : hold_vote(task, connect);
}

/* Ranks that are still in an earlier eager call will be late for this one too. */
static bool propose_at_once(task_t *task)
{
    engine_t *engine = task->engine;
    if (!eager_propose(&engine->eager, &engine->team, &engine->vote, engine->vote.call + 1,
                       task->offload.call) &&
        !task->wait.is_aborted)
        return await_sender(task);
    wait_is_over(&task->wait);
    return decline(task, REASON_OTHER_RANK);
}

static bool go_without_room(task_t *task, reason_t reason)
{
    task->is_sender = rules_mpi_is_equivalent(task->offload.call);
    return task->is_sender ? decline(task, reason) : connect_or_offer(task);
}

/*
 * A sender cannot decline once it has offered, so it first makes sure that it could leave its data.
 * Receivers that are merely slower soon make room. Others may be waiting for this rank, so its wait
 * is short, and is not repeated until there has been room again.
 */
static bool await_room(task_t *task)
{
    static const awaited_t awaited = {0};
    engine_t *engine = task->engine;
    eager_t *eager = &engine->eager;
    const uint64_t backlog = eager_backlog(eager, &engine->team);
    if (backlog == RING_LENGTH && !eager->was_full && !wait_is_long(&task->wait.loop))
        return wait_goes_on(&task->wait, &engine->team, &awaited, NULL);
    wait_is_over(&task->wait);
    eager->was_full = backlog == RING_LENGTH;
    if (eager->was_full)
        return go_without_room(task, REASON_FAR_AHEAD);
    return backlog > 0 && !eager_expects_large_gather(&engine->team, task->offload.call)
               ? go_to(task, propose_at_once)
               : connect_or_offer(task);
}

static bool begin_as_sender(task_t *task)
{
    const team_t *team = &task->engine->team;
    task->is_sender = true;
    if (!vote_refusals_are_alike(team))
        return decline(task, REASON_AFTER_REFUSAL);
    return slots_take_rings(&team->slots) ? await_room(task)
                                          : go_without_room(task, REASON_NO_RINGS);
}

/* `verify` makes the ranks meet after every offloaded call anyway. */
static bool may_leave_early(const task_t *task)
{
    const call_t *call = task->offload.call;
    if (task->obstacle != REASON_NONE || !call_only_sends(call) ||
        call->input.memory.kind == MEMORY_HOST || !eager_is_small(call) || settings()->verify)
        return false;
    const route_order_t order =
        rules_choose(engine_rules(task->engine), call, (circumstances_t){0});
    return route_order_has(&order, ROUTE_PEER);
}

static bool offer_or_decline(task_t *task)
{
    engine_t *engine = task->engine;
    if (task->obstacle == REASON_NONE)
        task->obstacle = rules_exemption(engine_rules(engine), task->offload.call);
    /* A sender has to offer, since only then can it leave before late receivers come. */
    if (task->obstacle == REASON_NONE &&
        rules_skip_vote(&engine->routes.rules, task->offload.call) &&
        !(task->may_be_eager && may_leave_early(task)))
        task->obstacle = REASON_MPI_IS_FASTER;
    if (!wants_to_offer(task))
        return decline(task, task->obstacle);
    if (!task->may_be_eager)
        return connect_or_offer(task);
    if (task->obstacle == REASON_NONE)
        eager_note_large_gather(&engine->team, task->offload.call);
    if (eager_find(&engine->eager, &engine->team, engine->vote.call + 1) != EAGER_YES)
        return may_leave_early(task) ? begin_as_sender(task) : connect_or_offer(task);
    engine_decline(engine);
    return follow_sender(task);
}

/* A network vote is expensive, so all ranks skip it by the same rules. */
static bool skip_network_vote(task_t *task)
{
    engine_t *engine = task->engine;
    const call_t *call = task->offload.call;
    if (engine->shares_slots && !task->is_unanimous)
        return leave_to_mpi(task, REASON_OTHER_RANK);
    /* A small call on host buffers has its reason already, and is spared reading the rules. */
    const bool needs_rules =
        task->obstacle == REASON_NONE || !network_vote_is_too_small(&engine->network_vote, call);
    const rules_t *rules = needs_rules ? engine_rules(engine) : NULL;
    const bool expects_device_calls =
        engine->is_connected || engine->shares_slots || (rules && rules_name_routes(rules, call));
    reason_t reason = rules ? rules_exemption(rules, call) : REASON_NONE;
    if (reason == REASON_NONE)
        reason = network_vote_exemption(&engine->network_vote, call, task->obstacle == REASON_NONE,
                                        expects_device_calls);
    return reason != REASON_NONE ? leave_to_mpi(task, reason) : offer_or_decline(task);
}

/*
 * More than MAX_RANKS on one host vote in shared memory first, so that host calls skip the network.
 */
static bool choose_vote(task_t *task)
{
    engine_t *engine = task->engine;
    if (!engine->team.spans_hosts)
        return offer_or_decline(task);
    const bool is_voted = !engine_never_votes_on(engine, task->offload.call->collective);
    if (is_voted && !engine->shares_slots)
        return skip_network_vote(task);
    if (is_voted && wants_to_offer(task))
        return hold_host_vote(task, skip_network_vote);
    engine_decline(engine);
    return leave_to_mpi(task, REASON_NEVER_VOTED);
}

static bool leave_after_refusal(task_t *task)
{
    return leave_to_mpi(task, REASON_AFTER_REFUSAL);
}

static bool await_refusals(task_t *task)
{
    engine_t *engine = task->engine;
    if (!vote_test_refusals(&engine->vote, &engine->team, &task->wait))
        return false;
    if (!engine->vote.may_be_out_of_step)
        return choose_vote(task);
    if (control_block_claim_warning(WARNING_OUT_OF_STEP))
        log_at(LOG_WARN, "a collective had illegal arguments on only some of its ranks; the "
                         "communicator's calls go to the MPI");
    return decline_on_host(task, leave_after_refusal);
}

/* A call that was refused for its arguments stays eager, and its repetition has no vote. */
static bool repeats_eager_call(const task_t *task)
{
    engine_t *engine = task->engine;
    return eager_is_pending(&engine->eager, &engine->team) &&
           eager_find(&engine->eager, &engine->team, engine->vote.call) == EAGER_YES &&
           eager_record(&engine->eager, &engine->team)->collective ==
               task->offload.call->collective;
}

void agreement_begin(task_t *task)
{
    const engine_t *engine = task->engine;
    const team_t *team = &engine->team;
    if (engine->lacks_slots && task->obstacle == REASON_NONE && team->rank == 0)
        log_once(LOG_WARN,
                 "the host has too many communicators; the later ones' calls go to the MPI");
    const bool is_usable = !team_is_aborted(team) && team->obstacle == REASON_NONE;
    task->may_be_eager =
        is_usable && engine->shares_slots && !team->spans_hosts && !engine->is_background;
    task->is_eager = task->may_be_eager && repeats_eager_call(task);
    task->is_sender = false;
    if (!is_usable || task->is_eager)
        leave_to_mpi(task, team->obstacle);
    else
        go_to(task, engine->vote.may_be_out_of_step && wants_to_offer(task) ? await_refusals
                                                                            : choose_vote);
}

void agreement_repeat(task_t *task)
{
    task->outcome.route = ROUTE_MPI;
    go_to(task, team_is_aborted(&task->engine->team) ? end : offer);
}
