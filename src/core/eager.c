#include "core/eager.h"

#include "core/mismatch.h"

bool eager_is_small(const call_t *call)
{
    const size_t most = settings()->eager_size;
    return call->ranks > 1 && most > 0 && call_longest_flow(call) <= most;
}

static size_t place_of(const eager_t *eager)
{
    return eager->finished % RING_LENGTH;
}

static ring_t *ring_of(const team_t *team, int rank)
{
    return &slots_rings(&team->slots)[rank];
}

/* Acquire: pairs with eager_finish(). */
static uint64_t finished_by(const team_t *team, int rank)
{
    return atomic_load_explicit(&ring_of(team, rank)->finished, memory_order_acquire);
}

const eager_record_t *eager_record(const eager_t *eager, const team_t *team)
{
    return &ring_of(team, 0)->records[place_of(eager)];
}

void *eager_data(const eager_t *eager, const team_t *team, int rank)
{
    return ring_of(team, rank)->data[place_of(eager)];
}

void eager_finish(eager_t *eager, const team_t *team, bool has_failed)
{
    ring_t *ring = ring_of(team, team->rank);
    ring->has_failed[place_of(eager)] = has_failed;
    /* Release: a receiver sees this rank's data, and a sender may overwrite what it has read. */
    atomic_store_explicit(&ring->finished, ++eager->finished, memory_order_release);
}

eager_answer_t eager_find(eager_t *eager, const team_t *team, uint64_t vote)
{
    /* Acquire: pairs with the unlock in decide(), so that the records below the count are seen. */
    const uint64_t word =
        atomic_load_explicit(&team->slots.entry->eager_calls, memory_order_acquire);
    while (eager->finished < word >> EAGER_COUNT_SHIFT) {
        const uint64_t next = eager_record(eager, team)->vote;
        if (next >= vote)
            return next == vote ? EAGER_YES : EAGER_NO;
        eager_finish(eager, team, true);
    }
    return word & EAGER_LOCKED ? EAGER_DECIDING : EAGER_NO;
}

uint64_t eager_backlog(eager_t *eager, const team_t *team)
{
    if (eager->finished_by_all == eager->finished)
        return 0;
    uint64_t least = eager->finished;
    for (int rank = 0; rank < team->size; rank++)
        least = min_size(least, finished_by(team, rank));
    eager->finished_by_all = least;
    return eager->finished - least;
}

/* The lock is taken only if this rank has finished every eager call, so the next is this one. */
static void decide(const eager_t *eager, const team_t *team, const vote_t *vote, uint64_t number,
                   const call_t *call)
{
    _Atomic uint64_t *word = &team->slots.entry->eager_calls;
    uint64_t count = eager->finished, unlocked = count << EAGER_COUNT_SHIFT;
    if (!atomic_compare_exchange_strong(word, &unlocked, unlocked | EAGER_LOCKED))
        return;
    /* Orders the lock before the loads of the ballots. Pairs with eager_fence(). */
    atomic_thread_fence(memory_order_seq_cst);
    if (vote_tally(vote, team, number) == NOT_YET) {
        ring_of(team, 0)->records[place_of(eager)] = (eager_record_t){
            .vote = number,
            .refusals = team->slots.ballots[team->rank].refusals,
            .sender = team->rank,
            .collective = call->collective,
            .root = call->root,
            .element = call->element,
            .op = call->op,
            .bytes = call->bytes,
        };
        count++;
    }
    atomic_store_explicit(word, count << EAGER_COUNT_SHIFT, memory_order_release);
}

bool eager_propose(eager_t *eager, const team_t *team, const vote_t *vote, uint64_t number,
                   const call_t *call)
{
    const stance_t tally = vote_tally(vote, team, number);
    if (tally == NOT_YET)
        decide(eager, team, vote, number, call);
    return tally == AGAINST || eager_find(eager, team, number) == EAGER_YES;
}

static shunt_status_t note_mismatch(const eager_record_t *record, const call_t *call)
{
    const call_t theirs = {record->collective, record->element, record->op, .root = record->root,
                           .bytes = record->bytes};
    return mismatch_between(record->sender, &theirs, call->rank, call);
}

shunt_status_t eager_check_call(const eager_t *eager, const team_t *team, const call_t *call)
{
    const eager_record_t *record = eager_record(eager, team);
    /* A sender ran ahead before it could see a refusal, so this data may be another call's. */
    if (record->refusals != team->slots.ballots[team->rank].refusals) {
        log_failure(SHUNT_ERROR_OTHER_RANK,
                    "a collective had illegal arguments on only some of its ranks, and the later "
                    "calls of ranks %d and %d cannot be paired",
                    record->sender, team->rank);
        team_abort(team);
        return team_abort_failure(team);
    }
    if (call->collective != record->collective || call->root != record->root ||
        call->bytes < record->bytes)
        return note_mismatch(record, call);
    if (!call_reduces(call)) {
        if (call->bytes > record->bytes)
            mismatch_warn_of_short_message(call->collective, record->sender, call->rank,
                                           record->bytes, call->bytes);
        return SHUNT_OK;
    }
    if (call->bytes > record->bytes || element_size(call->element) != element_size(record->element))
        return note_mismatch(record, call);
    if ((call->element != record->element || call->op != record->op) &&
        control_block_claim_warning(WARNING_REDUCTIONS_DIFFER)) {
        note_mismatch(record, call);
        log_fallback("the call is erroneous, and the root's type and operation are used");
    }
    return SHUNT_OK;
}

typedef struct {
    const eager_t *eager;
    const team_t *team;
    ranks_t senders;
    int next; /* The senders below this have finished. */
    team_wait_t wait;
} data_wait_t;

static bool has_yet_to_send(const team_t *team, int rank, const void *subject)
{
    const data_wait_t *data = subject;
    return rank != team->rank && ranks_include(data->senders, rank) &&
           finished_by(team, rank) <= data->eager->finished;
}

static bool test_data(void *argument)
{
    static const awaited_t awaited = {"to send the data", .is_missing = has_yet_to_send};
    data_wait_t *data = argument;
    for (; ranks_include(data->senders, data->next); data->next++) {
        /* This is read first, since a rank leaves only after it has finished what it will. */
        const bool is_lost = data->wait.awaited && watchdog_has_lost(&data->wait, data->next);
        if (has_yet_to_send(data->team, data->next, data))
            return is_lost || data->wait.is_aborted ||
                   wait_goes_on(&data->wait, data->team, &awaited, data);
    }
    return true;
}

shunt_status_t eager_await(const eager_t *eager, const team_t *team, ranks_t senders)
{
    data_wait_t data = {eager, team, senders, .next = senders.first};
    team_wait_init(&data.wait);
    wait_until(&data.wait.loop, test_data, &data);
    if (ranks_include(senders, data.next) && team_is_aborted(team)) {
        team_leave(team);
        return team_abort_failure(team);
    }
    for (int rank = senders.first; ranks_include(senders, rank); rank++) {
        if (rank != team->rank &&
            (rank == data.next || ring_of(team, rank)->has_failed[place_of(eager)]))
            return log_failure(SHUNT_ERROR_OTHER_RANK, "the call failed on rank %d", rank);
    }
    return SHUNT_OK;
}

/* A kernel is faster than a download and an upload by about this much. */
#define SENDER_PATIENCE_NS (15 * MICROSECOND)

/* In a Gatherv, a sender that left would send the other ranks' large blocks through the host too.
 */
#define LARGE_GATHER_PATIENCE_NS (10 * MILLISECOND)

bool eager_expects_large_gather(const team_t *team, const call_t *call)
{
    return call->collective == GATHERV &&
           atomic_load_explicit(&team->slots.entry->has_large_gather, memory_order_relaxed);
}

void eager_note_large_gather(const team_t *team, const call_t *call)
{
    if (call->collective == GATHERV && !eager_expects_large_gather(team, call) &&
        call_longest_flow(call) > settings()->eager_size)
        atomic_store_explicit(&team->slots.entry->has_large_gather, true, memory_order_relaxed);
}

/* A long wait ends the hint, so that a program whose senders must leave has only one such wait. */
bool eager_has_waited_enough(const team_t *team, const call_t *call, uint64_t waited_ns)
{
    if (!eager_expects_large_gather(team, call))
        return waited_ns >= SENDER_PATIENCE_NS;
    if (waited_ns >= LARGE_GATHER_PATIENCE_NS)
        atomic_store_explicit(&team->slots.entry->has_large_gather, false, memory_order_relaxed);
    return waited_ns >= LARGE_GATHER_PATIENCE_NS;
}
