/*
 * The reuse of the input in a Reduce_scatter that pulls whole pieces (src/stream/copier.c). Each
 * rank has three streams. One produces the pieces, the rank's own last. In each step another waits
 * for a piece and passes a barrier, and then the third pulls one: the first LAG into the heap, and
 * each later one to where the piece of LAG steps before lay. Afterwards the program overwrites the
 * input. All ranks do the same, so two stand for any number, and each is all the other's peers.
 *
 * Checked: the sum finds every step's piece, and no stream waits for ever.
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define STEPS 5
#define LAG 2
#define PIECE(from, step) (10 * (from) + (step))

typedef Rank {
    byte places[LAG + STEPS]; /* The heap, and then the input's pieces by step. */
    byte produced, barriers, passed, pulled
}

Rank ranks[2];

#define OWN ranks[me]
#define PEER ranks[1 - me]
#define INPUT(step) places[LAG + (step) - 1]
#define LANDING(step) places[(step) - 1]

inline barrier()
{
    OWN.barriers++;
    PEER.barriers >= OWN.barriers
}

proctype gemms(byte me)
{
    byte step;
    for (step : 1 .. STEPS) {
        atomic { OWN.INPUT(step) = PIECE(me, step); OWN.produced = step }
    }
}

proctype pulls(byte me)
{
    byte step;
    for (step : 1 .. STEPS) {
        OWN.passed >= step;
        atomic { OWN.LANDING(step) = PEER.INPUT(step); OWN.pulled = step }
    }
}

proctype kernels(byte me)
{
    byte step;
    for (step : 1 .. STEPS) {
#ifndef BREAK_NO_WAIT_FOR_PULLS
        (step - 1) % LAG != 0 || OWN.pulled == step - 1;
#endif
        OWN.produced >= step;
#ifndef BREAK_NO_BARRIER_BEFORE_PULL
        barrier();
#endif
        OWN.passed = step
    }
    OWN.pulled == STEPS;
    atomic {
        for (step : 1 .. STEPS) {
            assert(OWN.LANDING(step) == PIECE(1 - me, step))
        }
    }
#ifndef BREAK_NO_LAST_BARRIER
    barrier();
#endif
    OWN.INPUT(STEPS) = 0
}

init {
    atomic {
        run gemms(0);
        run gemms(1);
        run pulls(0);
        run pulls(1);
        run kernels(0);
        run kernels(1)
    }
}
