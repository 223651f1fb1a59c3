/* The way of a call through its votes. */
#include "core/dispatcher.h"
#include "core/mismatch.h"
#include "team/settle.h"

static offer_t *next_offer(dispatcher_t *dispatcher)
{
    return dispatcher->team.spans_hosts ? &dispatcher->network_vote.offer
                                        : vote_next_offer(&dispatcher->vote, &dispatcher->team);
}

/* Whether it is unanimous. A round that fails has ended the team. */
static bool hold_network_vote(dispatcher_t *dispatcher, pattern_t pattern, job_t *job)
{
    network_vote_t *vote = &dispatcher->network_vote;
    team_t *team = &dispatcher->team;

    shunt_status_t status =
        dispatcher->is_connected && routes_need_offers(&dispatcher->routes, team)
            ? network_vote_by_offers(vote, team, pattern, job->offers, &job->consensus)
            : network_vote_by_sums(vote, team, &job->consensus);
    return status == SHUNT_OK && job->consensus.traits & TRAIT_OFFERS;
}

static run_result_t decline(dispatcher_t *dispatcher, reason_t reason, outcome_t *outcome)
{
    job_t unused;
    *outcome = (outcome_t){ROUTE_MPI, reason};
    if (dispatcher->team.spans_hosts) {
        network_vote_decline(&dispatcher->network_vote,
                             reason == REASON_HOST_BUFFER || reason == REASON_EMPTY);
        hold_network_vote(dispatcher, PATTERN_ALLREDUCE, &unused);
    } else if (dispatcher->team.size > 1) {
        vote_decline(&dispatcher->vote, &dispatcher->team);
    }
    return RUN_DONE;
}

static bool all_offer_by_ballot(dispatcher_t *dispatcher)
{
    vote_offer(&dispatcher->vote, &dispatcher->team);
    return vote_count(&dispatcher->vote, &dispatcher->team);
}

/*
 * A team is set up only once all its ranks are known to be in a call on device buffers: until then
 * any of them may have gone to the MPI, where no round of Shunt's would reach it.
 */
static reason_t connect(dispatcher_t *dispatcher)
{
    team_t *team = &dispatcher->team;
    job_t unused;
    if (dispatcher->is_connected)
        return REASON_NONE;
    if (team->spans_hosts) {
        dispatcher->network_vote.offer.traits = TRAIT_OFFERS;
        if (!hold_network_vote(dispatcher, PATTERN_ALLREDUCE, &unused))
            return REASON_OTHER_RANK;
    }
    if (team->spans_hosts || !dispatcher->has_ballots) {
        team_convene(team);
    } else if (all_offer_by_ballot(dispatcher)) {
        board_prepare_seats(&team->board);
        team_read_board(team);
    } else {
        return REASON_OTHER_RANK;
    }
    dispatcher->is_connected = true;
    return team->obstacle;
}

/*
 * For a last failure that rules out the MPI too. The rank offers a call that agrees with no other,
 * so that all who offer fail with it. False if one has declined, and is in the MPI already.
 */
static bool object(dispatcher_t *dispatcher)
{
    const team_t *team = &dispatcher->team;
    job_t unused;
    *next_offer(dispatcher) = (offer_t){.traits = TRAIT_OFFERS};
    bool is_heard = team->spans_hosts ? hold_network_vote(dispatcher, PATTERN_ALLREDUCE, &unused)
                                      : all_offer_by_ballot(dispatcher);
    if (is_heard)
        dispute_raise(team);
    return is_heard;
}

static run_result_t object_to_stream(dispatcher_t *dispatcher, outcome_t *outcome)
{
    *outcome = (outcome_t){ROUTE_MPI, REASON_FAILURE};
    return object(dispatcher) ? RUN_FAILED : RUN_DONE;
}

static run_result_t run(dispatcher_t *dispatcher, job_t *job, outcome_t *outcome)
{
    if (job->consensus.agrees)
        return routes_run(&dispatcher->routes, &dispatcher->team, job, outcome);
    outcome->reason = REASON_MISMATCH;
    shunt_status_t status = dispute_hear(&dispatcher->team, job->call);
    return status == SHUNT_OK               ? RUN_DONE
           : status == SHUNT_ERROR_ARGUMENT ? RUN_ILLEGAL
                                            : RUN_FAILED;
}

static void prefetch_portions(const offer_t *offer, int ranks)
{
    const char *end = (const char *)&offer->portions[ranks];
    for (const char *line = (const char *)&offer->layout; line < end; line += CACHE_LINE / 2)
        __builtin_prefetch(line);
}

static run_result_t vote_on_board(dispatcher_t *dispatcher, job_t *job, outcome_t *outcome)
{
    team_t *team = &dispatcher->team;
    vote_offer(&dispatcher->vote, team);
    job->number = dispatcher->vote.call;
    settle(team, job->gpu, job->call, job->number);
    if (!vote_count(&dispatcher->vote, team))
        return RUN_DONE;
    for (int rank = 0; rank < team->size; rank++) {
        job->offers[rank] = vote_last_offer(&dispatcher->vote, team, rank);
        __builtin_prefetch(&team->board.seats[rank].settled);
        if (job->call->pattern == PATTERN_ALLGATHER || job->call->pattern == PATTERN_ALLTOALL)
            prefetch_portions(job->offers[rank], team->size);
    }
    job->consensus = offer_consensus(job->offers, team->size, job->call->pattern);
    return run(dispatcher, job, outcome);
}

static run_result_t vote_across_hosts(dispatcher_t *dispatcher, job_t *job, outcome_t *outcome)
{
    if (settle_alone(&dispatcher->team, job->gpu, job->call) != SHUNT_OK)
        return object_to_stream(dispatcher, outcome);
    return hold_network_vote(dispatcher, job->call->pattern, job) ? run(dispatcher, job, outcome)
                                                                  : RUN_DONE;
}

/* One vote, and the run that follows if it is unanimous. */
static run_result_t attempt(dispatcher_t *dispatcher, job_t *job, outcome_t *outcome)
{
    const team_t *team = &dispatcher->team;
    reason_t reason = routes_offer(&dispatcher->routes, team, job, next_offer(dispatcher));
    *outcome = (outcome_t){ROUTE_MPI, REASON_OTHER_RANK};
    run_result_t result = reason != REASON_NONE ? decline(dispatcher, reason, outcome)
                          : team->spans_hosts   ? vote_across_hosts(dispatcher, job, outcome)
                                                : vote_on_board(dispatcher, job, outcome);
    routes_release(&dispatcher->routes, team);
    return result;
}

static run_result_t decline_after_failure(dispatcher_t *dispatcher, outcome_t *outcome)
{
    log_step_down("calls on this GPU go to the MPI");
    return decline(dispatcher, REASON_FAILURE, outcome);
}

static run_result_t offload_in_context(dispatcher_t *dispatcher, const call_t *call,
                                       outcome_t *outcome)
{
    job_t job;
    job.call = call;
    job.gpu = dispatcher->workplace.gpu;
    job.number = 0;
    if (!job.gpu && settle_alone(&dispatcher->team, NULL, call) != SHUNT_OK)
        return object_to_stream(dispatcher, outcome); /* One of the program's kernels has failed. */
    if (!job.gpu)
        return decline_after_failure(dispatcher, outcome);

    /* Each step down rules something out for good, so this ends. */
    run_result_t result;
    do
        result = attempt(dispatcher, &job, outcome);
    while (result == RUN_STEP_DOWN && !fate_is_sealed(&dispatcher->team));
    return result;
}

static run_result_t offload(dispatcher_t *dispatcher, const call_t *call, outcome_t *outcome)
{
    context_scope_t scope;
    reason_t obstacle = workplace_enter(&dispatcher->workplace, call, &scope);
    if (obstacle == REASON_FAILURE)
        return decline_after_failure(dispatcher, outcome);
    if (obstacle != REASON_NONE)
        return decline(dispatcher, obstacle, outcome);
    run_result_t result = offload_in_context(dispatcher, call, outcome);
    context_leave(&scope);
    return result;
}

/* Across hosts a vote is dear, and all ranks know alike which calls the rules leave to the MPI. */
static reason_t exemption_across_hosts(dispatcher_t *dispatcher, const call_t *call,
                                       reason_t obstacle)
{
    network_vote_t *vote = &dispatcher->network_vote;
    bool has_reason = obstacle != REASON_NONE && network_vote_is_too_small(vote, call);
    const rules_t *rules = has_reason ? NULL : dispatcher_rules(dispatcher);
    reason_t reason = rules ? rules_exemption(rules, call) : REASON_NONE;
    bool expects_device_calls = dispatcher->is_connected || dispatcher->has_ballots ||
                                (rules && rules_name_routes(rules, call));
    return reason != REASON_NONE
               ? reason
               : network_vote_exemption(vote, call, obstacle == REASON_NONE, expects_device_calls);
}

static bool wants_to_offer(reason_t obstacle)
{
    return obstacle == REASON_NONE || obstacle == REASON_OVERRUN;
}

/* Why the call goes to the MPI without the team's usual vote, if it does. */
static reason_t exemption(dispatcher_t *dispatcher, const call_t *call, reason_t obstacle)
{
    const team_t *team = &dispatcher->team;
    if (dispatcher->lacks_room && obstacle == REASON_NONE && team->rank == 0)
        log_once(LOG_WARN,
                 "the host has too many communicators; the later ones' calls go to the MPI");
    if (team->obstacle != REASON_NONE)
        return team->obstacle;
    if (dispatcher->has_ballots && wants_to_offer(obstacle) &&
        !vote_is_in_step(&dispatcher->vote, team)) {
        vote_decline(&dispatcher->vote, team);
        if (control_block_claim_warning(WARNING_OUT_OF_STEP))
            log_at(LOG_WARN, "a collective had illegal arguments on only some of its ranks; the "
                             "communicator's calls go to the MPI");
        return REASON_AFTER_REFUSAL;
    }
    if (!team->spans_hosts)
        return REASON_NONE;

    /* Too many ranks for a board of offers, but on one host, so a decline need not wait. */
    if (dispatcher->has_ballots && !wants_to_offer(obstacle)) {
        vote_decline(&dispatcher->vote, team);
        return obstacle;
    }
    if (dispatcher->has_ballots && !all_offer_by_ballot(dispatcher))
        return REASON_OTHER_RANK;
    return exemption_across_hosts(dispatcher, call, obstacle);
}

static run_result_t decide(dispatcher_t *dispatcher, const call_t *call, reason_t obstacle,
                           outcome_t *outcome)
{
    reason_t reason = exemption(dispatcher, call, obstacle);
    if (reason == REASON_NONE && obstacle == REASON_NONE)
        obstacle = rules_exemption(dispatcher_rules(dispatcher), call);
    if (reason == REASON_NONE && !wants_to_offer(obstacle))
        return decline(dispatcher, obstacle, outcome);

    if (reason == REASON_NONE)
        reason = connect(dispatcher);
    *outcome = (outcome_t){ROUTE_MPI, obstacle != REASON_NONE ? obstacle : reason};
    if (reason != REASON_NONE || fate_is_sealed(&dispatcher->team))
        return RUN_DONE;
    if (obstacle == REASON_OVERRUN)
        return object(dispatcher) ? RUN_ILLEGAL : RUN_DONE;
    return offload(dispatcher, call, outcome);
}

shunt_status_t dispatch(dispatcher_t *dispatcher, const call_t *call, reason_t obstacle,
                        outcome_t *outcome)
{
    const team_t *team = &dispatcher->team;
    run_result_t result =
        fate_is_sealed(team) ? RUN_FAILED : decide(dispatcher, call, obstacle, outcome);
    if (result == RUN_DONE && outcome->route != ROUTE_MPI)
        return SHUNT_OK;
    if (fate_is_sealed(team)) {
        fate_leave(team);
        *outcome = (outcome_t){ROUTE_MPI, REASON_TEAM_ENDED};
        return fate_failure(team);
    }
    return result == RUN_DONE      ? SHUNT_OK
           : result == RUN_ILLEGAL ? SHUNT_ERROR_ARGUMENT
                                   : SHUNT_ERROR_DRIVER;
}

void dispatch_note_refusal(dispatcher_t *dispatcher)
{
    if (dispatcher->has_ballots)
        vote_note_refusal(&dispatcher->vote, &dispatcher->team);
    else
        network_vote_note_refusal(&dispatcher->network_vote);
}

bool dispatch_can_decline_at_once(const dispatcher_t *dispatcher)
{
    const team_t *team = &dispatcher->team;
    return (dispatcher->has_ballots || team->size == 1) && !fate_is_sealed(team);
}

void dispatch_decline_at_once(dispatcher_t *dispatcher)
{
    if (dispatcher->has_ballots)
        vote_decline(&dispatcher->vote, &dispatcher->team);
}
