/*
 * The eager calls of src/core/eager.c, on top of the vote that vote.pml checks. In each call each
 * rank offers or declines as it pleases, and a sender may propose before or after it has offered.
 * Checked: all ranks end a call in the same way, a receiver reads the data of that very call, and
 * nobody waits for ever. With a rank that stays away until a sender has left, no sender waits.
 *
 * Memory is sequentially consistent. BREAK_FENCE lets a load overtake the store of a ballot.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define CALLS 2
#define RING 1

#define UNKNOWN 0
#define TO_MPI 1
#define OFFLOADED 2
#define EAGER 3

typedef Slot {
    byte call; /* The ballot: these three are one word. */
    bit parity;
    bit offers;
    byte finished;
    byte data[RING]; /* Each holds the number of the call that it was written for. */
}

Slot slots[RANKS];
byte count; /* These two are the word `eager_calls`. */
bit locked;
byte records[RING];

/* Chosen at the start: a broadcast from rank 0 or a reduction to it, and who stays away. */
bool reduces, one_stays_away, has_begun;

/* Not part of the protocol: the truth, for the assertions. */
byte ends[CALLS + 1];
byte senders_gone;

#define SENDS(r) (reduces != (r == 0))
#define ONLY_SENDS SENDS(_pid)
#define MINE slots[_pid].finished
#define PLACE (MINE % RING)

#define NOT_YET(r) (slots[r].call < call)
#define AGAINST(r) (slots[r].call == call && !slots[r].offers || \
                    slots[r].call > call && slots[r].parity == parity)
#define IS_AHEAD (count > MINE)
#define IS_EAGER (IS_AHEAD && records[PLACE] == call)

#ifdef BREAK_ROOM
#define HAS_ROOM true
#else
#define HAS_ROOM_AT(r) (slots[r].finished + RING > MINE)
#define HAS_ROOM (HAS_ROOM_AT(0) && HAS_ROOM_AT(1) && HAS_ROOM_AT(2))
#endif

inline cast(stance) {
    atomic { slots[_pid].call = call; slots[_pid].parity = parity; slots[_pid].offers = stance }
}

/* Reads the ballots one by one. */
inline tally() {
    do
    :: atomic {
           other < RANKS ->
           missing = missing || NOT_YET(other);
           against = against || AGAINST(other);
           other++
       }
    :: atomic { other == RANKS -> other = 0 }; break
    od
}

inline propose() {
    if
    :: atomic { !locked && !IS_AHEAD -> locked = 1 };
       tally();
#if defined(BREAK_DECLINED)
       against = false;
#elif defined(BREAK_ALL_PRESENT)
       missing = true;
#endif
       atomic {
           if
           :: missing && !against -> records[PLACE] = call; count++
           :: else
           fi;
           locked = 0; missing = false; against = false
       }
    :: IS_AHEAD
    fi
}

inline await_decision() {
#ifdef BREAK_LOCK
    end = (IS_EAGER -> EAGER : end)
#else
    atomic { !locked || IS_AHEAD -> end = (IS_EAGER -> EAGER : end) }
#endif
}

inline decline() {
    end = TO_MPI;
#ifdef BREAK_FENCE
    await_decision(); cast(0)
#else
    cast(0); await_decision()
#endif
}

/* A sender that has room proposes at most once, and does so before it would wait for ever. */
inline offer() {
    cast(1);
    do
    :: atomic { next < RANKS && !NOT_YET(next) && !AGAINST(next) -> next++ }
    :: next == RANKS -> end = OFFLOADED; break
    :: next < RANKS && (AGAINST(next) || IS_EAGER) -> end = TO_MPI; break
    :: next < RANKS && may_propose -> may_propose = false; propose()
#ifndef BREAK_TALLY
    :: ONLY_SENDS && (AGAINST(0) || AGAINST(1) || AGAINST(2)) -> end = TO_MPI; break
#endif
    od;
#ifdef BREAK_UNANIMOUS
    if
    :: end == OFFLOADED
    :: else -> await_decision()
    fi
#else
    await_decision()
#endif
}

inline use_rings() {
    if
    :: ONLY_SENDS -> slots[_pid].data[PLACE] = call
    :: else ->
        do
        :: atomic { other < RANKS && !SENDS(other) -> other++ }
        :: other < RANKS && SENDS(other) && slots[other].finished > MINE ->
           atomic { assert(slots[other].data[PLACE] == call); other++ }
        :: atomic { other == RANKS -> other = 0 }; break
        od
    fi;
    MINE++
}

active [RANKS] proctype rank()
{
    byte call = 1, other, next, end;
    bit parity;
    bool missing, against, may_propose;
    atomic {
        if
        :: _pid == 0 ->
            if :: reduces = true :: skip fi;
            if :: one_stays_away = true :: skip fi;
            has_begun = true
        :: else -> has_begun
        fi
    };
    /* The rank that stays away is the first whose ballot a sender waits for. */
    !one_stays_away || _pid != (reduces -> 0 : 1) || senders_gone == (reduces -> RANKS - 1 : 1);
    do
    :: call <= CALLS ->
        if
        :: decline()
        :: !ONLY_SENDS -> offer()
        :: ONLY_SENDS && HAS_ROOM -> may_propose = true; offer()
        :: ONLY_SENDS && HAS_ROOM -> propose(); decline()
        fi;
        atomic {
            assert(ends[call] == UNKNOWN || ends[call] == end);
            ends[call] = end;
            parity = parity ^ (end == OFFLOADED)
        };
        if
        :: end == EAGER -> use_rings()
        :: else
        fi;
        atomic {
            senders_gone = senders_gone + (call == 1 && ONLY_SENDS);
            call++; next = 0; end = UNKNOWN; may_propose = false
        }
    :: else -> break
    od
}
