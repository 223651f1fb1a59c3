/*
 * Eager calls. Programs rely on a rank that only sends a small message to return before the others
 * have come, as it does in every MPI. So on one host such a sender may overrule the vote: it makes
 * the call an eager one, leaves its data in its ring in the control block, and returns. Every rank
 * then ends the call through the rings, whatever it has voted. A gather or a scatter that is eager
 * goes to the MPI instead.
 *
 * A sender may do so only while no rank has declined and some rank has yet to vote. It takes the
 * lock in the team's `eager_calls`, makes a fence, reads the ballots, and counts the call as it
 * unlocks. Every rank for which a vote is over, by its own decline too, makes a fence and reads
 * that word. So either the sender sees the ballot that ends the vote, or the rank sees the lock and
 * waits for the decision. tests/model/eager.pml checks this.
 *
 * Eager calls are numbered from 0, and call n uses place n % RING_LENGTH of each ring.
 */
#ifndef SHUNT_CORE_EAGER_H
#define SHUNT_CORE_EAGER_H

#include "core/vote.h"

enum { EAGER_LOCKED = 1, EAGER_COUNT_SHIFT = 1 };

/* It is zeroed at first. */
typedef struct {
    uint64_t finished;        /* The eager calls that this rank is done with. */
    uint64_t finished_by_all; /* A lower bound. */
    bool was_full;            /* The latest wait for room in the rings ran out. */
} eager_t;

/* Whether the collective has ranks that only send. */
static inline bool collective_may_be_eager(collective_t collective)
{
    return collectives[collective].senders != NO_SENDERS;
}

/* Whether the call has other ranks, and all flows that this one knows of are within `eager_size`.
 */
bool eager_is_small(const call_t *call);

/* The other ranks of a pairwise call may have more data than a ring holds, so the MPI makes it. */
static inline bool eager_uses_rings(collective_t collective)
{
    return collectives[collective].flows != FLOW_PER_PAIR;
}

/* Whether a sender is deciding, or has made an eager call that this rank has not finished. */
static inline bool eager_is_pending(const eager_t *eager, const team_t *team)
{
    return atomic_load_explicit(&team->slots.entry->eager_calls, memory_order_relaxed) !=
           eager->finished << EAGER_COUNT_SHIFT;
}

/* Orders the stores and loads of ballots before a load of `eager_calls`. Pairs with decide(). */
static inline void eager_fence(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

/* No sender knows the others' sizes, so a rank that has a large block leaves a hint. */
void eager_note_large_gather(const team_t *team, const call_t *call);
bool eager_expects_large_gather(const team_t *team, const call_t *call);

/* Whether a sender that has waited this long for the other ranks should leave. */
bool eager_has_waited_enough(const team_t *team, const call_t *call, uint64_t waited_ns);

typedef enum { EAGER_NO, EAGER_YES, EAGER_DECIDING } eager_answer_t;

/*
 * Whether the call that has this vote is eager. EAGER_NO is final only if the vote is over for this
 * rank and eager_fence() has followed. Earlier eager calls that this rank has left unfinished,
 * which only an erroneous program does, are finished as failed.
 */
eager_answer_t eager_find(eager_t *eager, const team_t *team, uint64_t vote);

/*
 * For a sender, before it votes. Returns how many eager calls the slowest rank has yet to finish.
 * At RING_LENGTH there is no room for another. The team must have its rings.
 */
uint64_t eager_backlog(eager_t *eager, const team_t *team);

/*
 * For a sender that has found room. Tries to make the call that has this vote eager. Returns true
 * if the call is eager or a rank has declined it, and otherwise may be repeated.
 */
bool eager_propose(eager_t *eager, const team_t *team, const vote_t *vote, uint64_t number,
                   const call_t *call);

/* The rest is for the call that eager_find() has found. */

/* The call as the sender that decided has made it. */
const eager_record_t *eager_record(const eager_t *eager, const team_t *team);

/*
 * Fails unless this rank's call can take part. A receive may be larger than the message, and a
 * reduction may differ as mismatch_diagnose() allows.
 */
shunt_status_t eager_check_call(const eager_t *eager, const team_t *team, const call_t *call);

/* Where a rank's data lies. */
void *eager_data(const eager_t *eager, const team_t *team, int rank);

/* Waits until these ranks, other than this one, have left their data. Fails if one could not. */
shunt_status_t eager_await(const eager_t *eager, const team_t *team, ranks_t senders);

/* Says that this rank has left its data, or has failed to, and will read no other rank's. */
void eager_finish(eager_t *eager, const team_t *team, bool has_failed);

#endif
