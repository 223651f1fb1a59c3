/*
 * The reuse of the input in a reduction that pulls whole pieces (src/stream/copier.c). Each rank
 * has three streams. One produces the pieces, the rank's own last. In each step another waits for
 * a piece and passes a barrier, and then the third pulls one: the first LAG into the heap, and
 * each later one to where the piece of LAG steps before lay. A Reduce_scatter ends with the sum
 * and its barrier. An Allreduce in place then pulls the peers' sums over its pieces, while the
 * next chunk is produced. Afterwards the program overwrites its result. All ranks do the same, so
 * two stand for any number, and each is all the other's peers.
 *
 * Checked: each sum finds every step's piece, the result has every sum, and no stream waits for
 * ever. Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define CHUNKS 2
#define STEPS 5
#define LAG 2
#define TURN(step) (chunk * STEPS + (step))
#define PIECE(from, step) (20 * (from) + TURN(step))
#define SUM(from) (100 + 20 * (from) + chunk)

typedef Rank {
    byte places[LAG + CHUNKS * STEPS]; /* The heap, and then the input's pieces by turn. */
    byte sums[CHUNKS];                 /* The rank's own pieces. */
    byte produced, barriers, passed, pulled, summed, gathered
}

Rank ranks[2];

#define OWN ranks[me]
#define PEER ranks[1 - me]
#define INPUT(step) places[LAG + TURN(step) - 1]
#define LANDING(step) places[((step) <= LAG -> (step) : TURN(step)) - 1]

inline barrier()
{
    OWN.barriers++;
    PEER.barriers >= OWN.barriers
}

proctype gemms(byte me)
{
    byte chunk, step;
    for (chunk : 0 .. CHUNKS - 1) {
        for (step : 1 .. STEPS) {
            atomic { OWN.INPUT(step) = PIECE(me, step); OWN.produced = TURN(step) }
        }
        OWN.summed > chunk
    }
}

proctype pulls(byte me)
{
    byte chunk, step;
    for (chunk : 0 .. CHUNKS - 1) {
        for (step : 1 .. STEPS) {
            atomic {
                OWN.passed >= TURN(step);
                OWN.LANDING(step) = PEER.INPUT(step);
                OWN.pulled = TURN(step)
            }
        }
#ifndef BREAK_NO_WAIT_FOR_SUM
        OWN.summed > chunk;
#endif
        for (step : 1 .. STEPS) {
            OWN.INPUT(step) = PEER.sums[chunk]
        }
        OWN.gathered++
    }
}

proctype kernels(byte me)
{
    byte chunk, step;
    for (chunk : 0 .. CHUNKS - 1) {
        for (step : 1 .. STEPS) {
#ifndef BREAK_NO_WAIT_FOR_PULLS
            step <= LAG || OWN.pulled >= TURN(step - 2);
#endif
            OWN.produced >= TURN(step);
#ifndef BREAK_NO_BARRIER_BEFORE_PULL
            barrier();
#endif
            OWN.passed = TURN(step)
        }
        atomic {
            OWN.pulled == TURN(STEPS);
            for (step : 1 .. STEPS) {
                assert(OWN.LANDING(step) == PIECE(1 - me, step))
            }
            OWN.sums[chunk] = SUM(me)
        }
#ifndef BREAK_NO_BARRIER_AFTER_SUM
        barrier();
#endif
        OWN.summed++
    }
    OWN.gathered == CHUNKS;
#ifndef BREAK_NO_LAST_BARRIER
    barrier();
#endif
    atomic {
        for (chunk : 0 .. CHUNKS - 1) {
            for (step : 1 .. STEPS) {
                assert(OWN.INPUT(step) == SUM(1 - me))
            }
            OWN.sums[chunk] = 0
        }
    }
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
