/*
 * The host slots of src/routes/host_slots.c. In each call a rank declines and goes on at once, or
 * offers and waits for the vote, which vote.pml checks and which is taken as given here. After a
 * unanimous vote each rank fills its slot, passes one host barrier, reads every slot and leaves.
 * A rank's download may fail, and then no rank may read. Checked: a rank reads only data of its own
 * call, although nothing but the next vote follows its reading, and no rank waits for ever.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define CALLS 3

byte slot[RANKS];    /* The call whose data it holds. */
byte flag[RANKS];    /* The latest barrier at which the rank has arrived. */
bool has_failed[RANKS]; /* Its verdict there, which is in the same word. */

byte offered[CALLS + 1];
bool declined[CALLS + 1];

inline fill_slot() {
    if
    :: slot[_pid] = call; failure = false
    :: failure = true
    fi
}

/* A rank that is past the barrier counts as having found all well in it. */
inline pass_barrier() {
    d_step { epoch++; flag[_pid] = epoch; has_failed[_pid] = failure; other = 0 }
    do
    :: other < RANKS ->
        atomic {
#ifndef BREAK_NO_BARRIER
            flag[other] >= epoch ->
#endif
#ifndef BREAK_VERDICT_IGNORED
            failure = failure || (flag[other] == epoch && has_failed[other]);
#endif
            other++
        }
    :: else -> break
    od
}

inline read_slots() {
    other = 0;
    do
    :: d_step { other < RANKS -> assert(slot[other] == call); other++ }
    :: else -> break
    od
}

active [RANKS] proctype rank()
{
    byte call = 1, epoch, other;
    bool failure;
    do
    :: call <= CALLS ->
        if
        :: declined[call] = true
        :: true ->
#ifdef BREAK_FILL_BEFORE_THE_VOTE
            fill_slot();
#endif
            offered[call]++;
            offered[call] == RANKS || declined[call];
            if
            :: declined[call]
            :: else ->
#ifndef BREAK_FILL_BEFORE_THE_VOTE
                fill_slot();
#endif
                pass_barrier();
                if
                :: failure
                :: else -> read_slots()
                fi
            fi
        fi;
        atomic { call++; other = 0; failure = false }
    :: else -> break
    od
}
