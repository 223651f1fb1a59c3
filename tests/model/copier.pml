/*
 * The reuse of the heap in an Allreduce by copy engines (src/stream/copier.c). Each rank has two
 * streams. One pushes windows into alternate halves of the other ranks' slots. The other waits for
 * that, passes a barrier, sums its slots into its result slot, passes another, and pulls the other
 * ranks' results. Before and after the call, a rank's heap serves its other calls.
 *
 * Checked: every sum and every pull finds the window that it expects, and no stream waits for ever.
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 2
#define WINDOWS 4
#define OTHER_CALL 99

typedef Rank {
    byte halves[2], result;
    byte barriers;      /* That it has arrived at. */
    byte pushed, ended; /* The windows that each of its streams is done with. */
    bool has_entered
}

Rank ranks[RANKS];

#define OWN ranks[me]
#define PEER ranks[1 - me]

inline barrier()
{
    OWN.barriers++;
    PEER.barriers >= OWN.barriers
}

inline use_the_heap()
{
    OWN.halves[0] = OTHER_CALL;
    OWN.result = OTHER_CALL
}

proctype pushes(byte me)
{
    byte window;
    OWN.has_entered;
    for (window : 1 .. WINDOWS) {
#ifndef BREAK_NO_WAIT_FOR_SUMS
        OWN.ended + 2 >= window;
#endif
        PEER.halves[(window - 1) % 2] = window;
        OWN.pushed = window
    }
}

proctype kernels(byte me)
{
    byte window;
    use_the_heap();
#ifndef BREAK_NO_FIRST_BARRIER
    barrier();
#endif
    OWN.has_entered = true;
    for (window : 1 .. WINDOWS) {
        OWN.pushed >= window;
#ifndef BREAK_NO_BARRIER_BEFORE_SUM
        barrier();
#endif
        assert(OWN.halves[(window - 1) % 2] == window);
        OWN.result = window;
#ifndef BREAK_NO_BARRIER_AFTER_SUM
        barrier();
#endif
        assert(PEER.result == window);
        OWN.ended = window
    }
#ifndef BREAK_NO_LAST_BARRIER
    barrier();
#endif
    use_the_heap()
}

init {
    atomic {
        run pushes(0);
        run pushes(1);
        run kernels(0);
        run kernels(1)
    }
}
