/*
 * A task on one host after its ballots are cast: the wait for the default streams, the barrier at
 * which the workers are ready, and the phases (src/core/task.c, src/team/default_stream.c and
 * barrier.c, src/routes/peer.c). Ranks may give up or die meanwhile (team_abort() and
 * src/team/watchdog.c). All ranks offer; vote.pml has those that do not.
 *
 * One rank or two are workers. A default stream, a worker's preparation, a launch or a kernel may
 * fail, a rank may give up on a late one, and one rank may die. The last call may set the route
 * up, and then one rank may give up in the set-up's last round while the others finish it.
 *
 * Checked: a kernel touches only buffers whose default stream is idle and whose owner is still in
 * the call; a call that is voted on again has written no output; all ranks reach one result, unless
 * the team is aborted; and no rank waits for ever.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define VOTES 2
#define PHASES 2

/* The verdicts, from best to worst, and the results. */
#define OK 0
#define CANNOT_MAP 1
#define CANNOT_LAUNCH 2
#define FAILED 3
#define NO_DATA 4
#define DONE 1
#define VOTE_AGAIN 2
#define ERROR 3

typedef Slot {
    byte ballot;
    byte idle; /* With the next, one word. */
    bool stream_failed;
    byte epoch;   /* With the next, one word. */
    byte verdict;
    bool is_lost; /* It has left, or is found dead. */
    byte lends;   /* Not part of the protocol: the vote for which kernels may touch its buffers. */
}

Slot slots[RANKS];
bool is_aborted, has_death, gives_up_when_late, sets_up;
byte workers;

/* Not part of the protocol. */
byte results[VOTES + 1];
bool is_written[VOTES + 1];

#define ME slots[me]
#define WORKS (me < workers)
#define MAY_GIVE_UP (is_aborted || has_death || gives_up_when_late)
#define HAS_POSTED(r) (slots[r].epoch >= epoch)
#define VERDICT(r) (slots[r].epoch == epoch -> slots[r].verdict : OK)
#define LENDS(r) (slots[r].lends == vote || slots[r].lends == VOTES + 1)

/* A mapping outlasts the owner of its memory. */
inline may_die() {
    if
    :: atomic { !has_death -> has_death = true; ME.is_lost = true; ME.lends = VOTES + 1; goto gone }
    :: true
    fi
}

inline post(value) {
    d_step { ME.epoch = epoch; ME.verdict = value }
}

inline count_ballots() {
    do
    :: atomic { other < RANKS && slots[other].ballot >= vote -> other++ }
    :: other < RANKS && slots[other].ballot < vote && MAY_GIVE_UP ->
        is_aborted = true;
#ifdef BREAK_SECOND_LOOK
        goto leave
#else
        if
        :: slots[other].ballot < vote -> goto leave
        :: else
        fi
#endif
    :: atomic { other == RANKS -> other = 0; break }
    od
}

inline await_default_streams() {
    do
#ifdef BREAK_DEFAULT_STREAMS
    :: atomic { other < RANKS -> other++ }
#else
    :: atomic { other < RANKS && slots[other].idle == vote ->
           mine = (slots[other].stream_failed -> NO_DATA : mine); other++ }
#endif
    :: atomic { other < RANKS && slots[other].idle != vote && MAY_GIVE_UP ->
           is_aborted = true; mine = NO_DATA; other = RANKS }
    :: atomic { other == RANKS -> other = 0; break }
    od;
#ifndef BREAK_ABORT
    mine = (is_aborted -> NO_DATA : mine)
#endif
}

/* Whoever finds a worker dead has aborted the team. */
inline await_workers(count) {
    do
    :: atomic { other < count && HAS_POSTED(other) ->
           worst = (VERDICT(other) > worst -> VERDICT(other) : worst); other++ }
    :: atomic { other < count && !HAS_POSTED(other) && slots[other].is_lost ->
           is_aborted = true; worst = (worst < FAILED -> FAILED : worst); other++ }
#ifdef BREAK_STAYING
    :: other < count && !HAS_POSTED(other) && MAY_GIVE_UP -> is_aborted = true; goto leave
#endif
    :: atomic { other == count -> other = 0; break }
    od
}

/* After a set-up all ranks say that they are ready, and not only the workers. */
#define SETS_UP (sets_up && vote == VOTES)
#ifdef BREAK_READY_AFTER_SET_UP
#define READY_RANKS workers
#else
#define READY_RANKS (SETS_UP -> RANKS : workers)
#endif

inline get_ready() {
    if
    :: SETS_UP && me == RANKS - 1 && MAY_GIVE_UP -> is_aborted = true; goto leave
    :: true
    fi;
    epoch++;
    if
    :: me < READY_RANKS ->
        if
        :: WORKS -> mine = CANNOT_MAP
        :: await_default_streams()
        fi;
        may_die();
        if
#ifdef BREAK_READY_ROUND
        :: mine == OK -> post(OK)
#else
        :: mine == OK && READY_RANKS == 1 /* The others learn it from its next flag. */
#endif
        :: else -> post(mine); await_workers(READY_RANKS)
        fi
    :: else -> await_workers(READY_RANKS)
    fi
}

inline run_phase() {
    epoch++;
    if
    :: WORKS -> post(CANNOT_LAUNCH)
    :: WORKS ->
        d_step { assert(LENDS(0) && LENDS(1) && LENDS(2) && results[vote] != VOTE_AGAIN); is_written[vote] = true };
        may_die();
        if
        :: post(OK)
        :: post(FAILED)
        fi
    :: else
    fi;
    await_workers(workers)
}

#define NONE_LAUNCHED (VERDICT(0) == CANNOT_LAUNCH && (workers == 1 || VERDICT(1) == CANNOT_LAUNCH))

inline conclude(result) {
    d_step {
        assert(is_aborted || results[vote] == 0 || results[vote] == result);
        assert(is_aborted || result != VOTE_AGAIN || !is_written[vote]);
        results[vote] = (is_aborted -> results[vote] : result);
        ME.lends = 0;
        mine = OK; worst = OK; phase = 0
    }
}

proctype rank(byte me)
{
    byte vote, epoch, other, phase, mine, worst;
    do
    :: vote < VOTES && !is_aborted ->
        may_die();
        atomic { vote++; ME.ballot = vote };
        if
        :: d_step { ME.idle = vote; ME.stream_failed = false; ME.lends = vote }
        :: me == RANKS - 1 -> d_step { ME.idle = vote; ME.stream_failed = true }
        fi;
        count_ballots();
        get_ready();
        do
        :: worst == OK && phase < PHASES -> run_phase(); phase++
        :: else -> break
        od;
        if
        :: worst == OK -> conclude(DONE)
        :: worst != OK && phase == 0 && worst != NO_DATA -> conclude(VOTE_AGAIN)
        :: worst == CANNOT_LAUNCH && phase == 1 && NONE_LAUNCHED -> conclude(VOTE_AGAIN)
        :: else -> conclude(ERROR)
        fi
    :: vote < VOTES && is_aborted -> break
    :: vote == VOTES -> goto gone
    od;
leave:
#ifdef BREAK_LEAVING
    ME.lends = 0;
#else
    atomic { ME.lends = 0; ME.is_lost = true };
#endif
gone:
    skip
}

init
{
    atomic {
        select(workers : 1 .. 2);
        if
        :: gives_up_when_late = true
        :: true
        fi;
        if
        :: gives_up_when_late -> sets_up = true
        :: true
        fi;
        run rank(0); run rank(1); run rank(2)
    }
}
