/*
 * The pairwise barrier of src/kernels/barrier.cuh, and the stream call on symmetric memory that rests
 * on it (src/stream/enqueue.c). A call is a barrier, then loads from each partner's input and stores
 * to its output, then another barrier. Three ranks make any three calls, with no vote between them.
 * In an all-to-all only some pairs are partners, so pairs have unequally many barriers, and a rank
 * may sit a call out.
 *
 * A process is a rank's stream, in which the program's own kernels fill the input before a call,
 * and read the output and overwrite both buffers after it.
 * Checked: every load finds the call that it expects, and no rank waits for ever. The counts wrap
 * during the run.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define CALLS 3
#define RANGE 8
#define FIRST (RANGE - 3)

typedef Rank {
    byte received[RANKS] = FIRST;
    byte counts[RANKS] = FIRST;
    byte input, output[RANKS] /* A piece from each rank. */
}

Rank ranks[RANKS];

/* The calls, on which the ranks agree. A pair has the bit of the rank that is not in it. */
byte pairs[CALLS];

#define IS_PARTNER(rank) ((rank) != me && (pairs[call] >> (3 - me - (rank)) & 1))

#ifdef BREAK_ONE_COUNT
#define COUNT(rank) ranks[me].counts[0]
#else
#define COUNT(rank) ranks[me].counts[rank]
#endif

#define RECEIVED(rank) ranks[me].received[rank]

#if defined(BREAK_WRAP)
#define HAS_SIGNALLED(rank) (RECEIVED(rank) >= COUNT(rank))
#elif defined(BREAK_EXACT_COUNT)
#define HAS_SIGNALLED(rank) (RECEIVED(rank) == COUNT(rank))
#else
#define HAS_SIGNALLED(rank) ((RECEIVED(rank) + RANGE - COUNT(rank)) % RANGE < RANGE / 2)
#endif

#define IS_MET(rank) (!IS_PARTNER(rank) || HAS_SIGNALLED(rank))

/* Each partner's action is a step of its own. */
#define EACH_PARTNER(action) \
    do \
    :: d_step { peer < RANKS -> if :: IS_PARTNER(peer) -> action :: else fi; peer++ } \
    :: peer == RANKS -> break \
    od; \
    peer = 0

/* A signal stays received, so the waits of the partners' threads are one wait for all. */
inline barrier() {
    EACH_PARTNER(COUNT(peer) = (COUNT(peer) + 1) % RANGE; ranks[peer].received[me] = COUNT(peer));
    IS_MET(0) && IS_MET(1) && IS_MET(2)
}

proctype stream(byte me)
{
    byte call, peer;
    do
    :: call < CALLS ->
        ranks[me].input = call + 1;
#ifndef BREAK_FIRST_BARRIER
        barrier();
#endif
        EACH_PARTNER(assert(ranks[peer].input == call + 1); ranks[peer].output[me] = call + 1);
#ifndef BREAK_LAST_BARRIER
        barrier();
#endif
        d_step {
            for (peer : 0 .. RANKS - 1) {
                assert(ranks[me].output[peer] == (IS_PARTNER(peer) -> call + 1 : 0));
                ranks[me].output[peer] = 0
            }
            ranks[me].input = 0;
            peer = 0;
            call++
        }
    :: else -> break
    od
}

init
{
    byte call;
    atomic {
        for (call : 0 .. CALLS - 1) {
            if :: pairs[call] = 7 :: pairs[call] = 5 :: pairs[call] = 4 fi
        }
        run stream(0);
        run stream(1);
        run stream(2)
    }
}
