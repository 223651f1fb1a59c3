/*
 * The reuse of the input in a Reduce_scatter that pulls whole pieces (src/stream/copier.c). Each
 * rank has two streams. One produces the pieces, the rank's own last. In each step the other waits
 * for a piece, passes a barrier, and pulls one: the first into the heap, and each later one to
 * where the last step's piece lay. Afterwards the program overwrites the input.
 *
 * Checked: the sum finds every rank's piece for this rank, and no stream waits for ever.
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define PIECE(from, to) (1 + (from) * RANKS + (to))
#define ABOVE(steps) ((me + (steps)) % RANKS)

typedef Rank {
    byte input[RANKS], heap;
    byte produced, barriers
}

Rank ranks[RANKS];

#define OWN ranks[me]

#ifdef BREAK_LANDING_IN_THIS_STEPS_PIECE
#define LANDING(step) OWN.input[ABOVE(step)]
#else
#define LANDING(step) OWN.input[ABOVE(step - 1)]
#endif

inline barrier()
{
    OWN.barriers++;
    ranks[ABOVE(1)].barriers >= OWN.barriers && ranks[ABOVE(2)].barriers >= OWN.barriers
}

proctype gemms(byte me)
{
    byte step;
    for (step : 1 .. RANKS) {
        OWN.input[ABOVE(step)] = PIECE(me, ABOVE(step));
        OWN.produced = step
    }
}

proctype pulls(byte me)
{
    byte step;
    for (step : 1 .. RANKS - 1) {
        OWN.produced >= step;
#ifndef BREAK_NO_BARRIER_BEFORE_PULL
        barrier();
#endif
        if
        :: step == 1 -> OWN.heap = ranks[ABOVE(RANKS - step)].input[me]
        :: else -> LANDING(step) = ranks[ABOVE(RANKS - step)].input[me]
        fi
    }
    OWN.produced == RANKS;
    assert(OWN.input[me] == PIECE(me, me) && OWN.heap == PIECE(ABOVE(2), me) &&
           LANDING(2) == PIECE(ABOVE(1), me));
#ifndef BREAK_NO_LAST_BARRIER
    barrier();
#endif
    OWN.input[ABOVE(2)] = 0
}

init {
    byte rank;
    atomic {
        for (rank : 0 .. RANKS - 1) {
            run gemms(rank);
            run pulls(rank)
        }
    }
}
