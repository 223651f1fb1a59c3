/*
 * The kernels' barrier (src/kernels/barrier.cuh), and the pipeline through the heap that rests on it
 * (src/schedule/plan.c, src/routes/nvls.c). In phase t a block copies window t in, combines window t-1 from
 * every rank's heap into every rank's, and copies window t-2 out. A rank's next kernel starts when
 * all blocks of its last have ended, and its next call when all ranks have voted.
 *
 * A block reads what another block index wrote, as it does when the warps are shared out anew.
 * Checked: every read finds the window and the call that it expects, and no block waits for ever.
 * The counters wrap during the run.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 2
#define BLOCKS 2
#define WINDOWS 3
#define PHASES (WINDOWS + 2)
#define CALLS 2
#define RANGE 16
#define FIRST (RANGE - 3)

#ifdef BREAK_ONE_BUFFER
#define HALF(window) 0
#else
#define HALF(window) ((window) % 2)
#endif
#define CELL(window, part) (HALF(window) * BLOCKS + (part))
#define STAMP(window) (call * WINDOWS + (window) + 1)

typedef Heap {
    byte arrived[BLOCKS] = FIRST;
    byte input[2 * BLOCKS];
    byte output[2 * BLOCKS * RANKS]; /* A part from each rank. */
    byte blocks_ended;
}

Heap heaps[RANKS];

#if defined(BREAK_WRAP)
#define HAS_PASSED (heaps[me].arrived[block] >= expected)
#elif defined(BREAK_EXACT_COUNT)
#define HAS_PASSED (heaps[me].arrived[block] == expected)
#else
#define HAS_PASSED ((heaps[me].arrived[block] + RANGE - expected) % RANGE < RANGE / 2)
#endif

#ifdef BREAK_LAST_BARRIER
#define BARRIERS (PHASES - 2)
#else
#define BARRIERS (PHASES - 1)
#endif

/* A rank votes when its last kernel has ended. */
#define ALL_HAVE_VOTED (heaps[1 - me].blocks_ended >= call * PHASES * BLOCKS)

#define EACH_RANK(action) \
    peer = 0; \
    do \
    :: d_step { peer < RANKS -> action; peer++ } \
    :: else -> peer = 0; break \
    od

inline run_moves() {
    if
    :: phase < WINDOWS -> heaps[me].input[CELL(phase, block)] = STAMP(phase)
    :: else
    fi;
    if
    :: phase >= 1 && phase <= WINDOWS ->
        EACH_RANK(assert(heaps[peer].input[CELL(phase - 1, 1 - block)] == STAMP(phase - 1));
                  heaps[peer].output[CELL(phase - 1, block) * RANKS + me] = STAMP(phase - 1))
    :: else
    fi;
    if
    :: phase >= 2 ->
        EACH_RANK(assert(heaps[me].output[CELL(phase - 2, 1 - block) * RANKS + peer] == STAMP(phase - 2)))
    :: else
    fi
}

/* The additions reach the ranks one at a time. */
inline sync() {
    expected = (expected + RANKS) % RANGE;
    EACH_RANK(heaps[peer].arrived[block] = (heaps[peer].arrived[block] + 1) % RANGE);
    HAS_PASSED
}

active [RANKS * BLOCKS] proctype thread_block()
{
    byte me = _pid / BLOCKS, block = _pid % BLOCKS;
    byte call, phase, peer, expected = FIRST;
    do
    :: call < CALLS ->
        heaps[me].blocks_ended >= (call * PHASES + phase) * BLOCKS && ALL_HAVE_VOTED;
        run_moves();
        if
        :: phase < BARRIERS -> sync()
        :: else
        fi;
        d_step {
            heaps[me].blocks_ended++;
            phase = (phase + 1) % PHASES;
            call = call + (phase == 0)
        }
    :: else -> break
    od
}
