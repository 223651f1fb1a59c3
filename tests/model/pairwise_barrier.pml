/*
 * The pairwise barrier of src/kernels/barrier.cuh, and the reuse of the heap that rests on it
 * (src/stream/enqueue.c and src/schedule/plan.c). Three ranks make any two of these calls, with
 * no vote between them:
 *
 * - an allreduce, whose phase t copies window t in, combines window t-1 from every rank's heap
 *   into every rank's, and copies window t-2 out;
 * - an all-to-all, whose phase t pushes window t into each partner's heap and copies window t-1
 *   out. Each pair has a length of its own, so pairs have unequally many barriers, and a rank may sit out.
 *
 * A process is a rank's stream. Only a kernel's last block waits, when all its moves are done.
 * Checked: every read finds the window and the call that it expects, and no rank waits for ever.
 * The counts wrap during the run.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define CALLS 2
#define WINDOWS 3 /* At most. */
#define RANGE 8
#define FIRST (RANGE - 3)

typedef Heap {
    byte heard[RANKS] = FIRST;
    byte counts[RANKS] = FIRST;
    byte input[2 * RANKS]; /* For each parity, a piece for each rank, */
    byte output[2 * RANKS] /* and from each. */
}

Heap heaps[RANKS];

/* The calls, on which the ranks agree. A pair's windows are under the rank that is not in it. */
mtype = { ALLREDUCE, ALLTOALL };
mtype kinds[CALLS];
byte windows[CALLS * RANKS];

#define WINDOWS_WITH(rank) \
    ((rank) == me -> (kinds[call] == ALLREDUCE -> WINDOWS : 0) \
                  : windows[call * RANKS + 3 - me - (rank)])
#define HAS_WINDOW(rank, delay) (phase >= (delay) && phase - (delay) < WINDOWS_WITH(rank))
#define STAMP(delay) (call * WINDOWS + phase - (delay) + 1)

#ifdef BREAK_ONE_BUFFER
#define CELL(delay, rank) (rank)
#else
#define CELL(delay, rank) ((phase - (delay)) % 2 * RANKS + (rank))
#endif

#ifdef BREAK_ONE_COUNT
#define COUNT(rank) heaps[me].counts[0]
#else
#define COUNT(rank) heaps[me].counts[rank]
#endif

#define HEARD(rank) heaps[me].heard[rank]

#if defined(BREAK_WRAP)
#define HAS_GREETED(rank) (HEARD(rank) >= COUNT(rank))
#elif defined(BREAK_EXACT_COUNT)
#define HAS_GREETED(rank) (HEARD(rank) == COUNT(rank))
#else
#define HAS_GREETED(rank) ((HEARD(rank) + RANGE - COUNT(rank)) % RANGE < RANGE / 2)
#endif

/* Each rank's action is a step of its own. */
#define EACH_RANK(condition, action) \
    do \
    :: d_step { peer < RANKS -> if :: (condition) -> action :: else fi; peer++ } \
    :: peer == RANKS -> break \
    od; \
    peer = 0

/* A copy within the rank's own heap is one step. */
#define EACH_PIECE(condition, action) \
    d_step { \
        for (peer : 0 .. RANKS - 1) { \
            if :: (condition) -> action :: else fi \
        } \
        peer = 0 \
    }

/* Two ranks have barriers until their last window has passed between them, which a copy in delays. */
#define IS_PARTNER(rank, lead) ((rank) != me && phase < WINDOWS_WITH(rank) + (lead))
#define IS_MET(rank, lead) (!IS_PARTNER(rank, lead) || HAS_GREETED(rank))

/* A greeting stays heard, so the waits for each partner in turn are one wait for all. */
#define BARRIER(lead) \
    EACH_RANK(IS_PARTNER(peer, lead), \
              COUNT(peer) = (COUNT(peer) + 1) % RANGE; heaps[peer].heard[me] = COUNT(peer)); \
    IS_MET(0, lead) && IS_MET(1, lead) && IS_MET(2, lead)

/* The cell is then free, which keeps the states few. */
#define READ(cell, delay) assert(cell == STAMP(delay)); cell = 0

#define COPY_OUT(delay) \
    EACH_PIECE(HAS_WINDOW(peer, delay), READ(heaps[me].output[CELL(delay, peer)], delay))

#ifdef BREAK_LAST_BARRIER
#define LEAD 0
#else
#define LEAD 1
#endif

/* The copy in ends in the first barrier, and the last copy out in none. */
inline allreduce() {
    do
    :: phase < WINDOWS + 2 ->
        EACH_PIECE(HAS_WINDOW(peer, 0), heaps[me].input[CELL(0, peer)] = STAMP(0));
        EACH_RANK(HAS_WINDOW(peer, 1),
                  READ(heaps[peer].input[CELL(1, me)], 1);
                  heaps[peer].output[CELL(1, me)] = STAMP(1));
        COPY_OUT(2);
        BARRIER(LEAD);
        phase++
    :: else -> break
    od
}

/* A partner may still be copying the last call's window out, so a barrier comes first. */
inline alltoall() {
#ifndef BREAK_FIRST_BARRIER
    BARRIER(0);
#endif
    do
    :: phase < WINDOWS + 1 ->
        EACH_RANK(HAS_WINDOW(peer, 0), heaps[peer].output[CELL(0, me)] = STAMP(0));
        COPY_OUT(1);
        BARRIER(0);
        phase++
    :: else -> break
    od
}

proctype stream(byte me)
{
    byte call, phase, peer;
    do
    :: call < CALLS ->
        if
        :: kinds[call] == ALLREDUCE -> allreduce()
        :: else -> alltoall()
        fi;
        atomic { call++; phase = 0 }
    :: else -> break
    od
}

inline plan(kind, of_1_and_2, of_0_and_2, of_0_and_1) {
    kinds[call] = kind;
    windows[call * RANKS] = of_1_and_2;
    windows[call * RANKS + 1] = of_0_and_2;
    windows[call * RANKS + 2] = of_0_and_1
}

init
{
    byte call;
    atomic {
        for (call : 0 .. CALLS - 1) {
            if
            :: plan(ALLREDUCE, WINDOWS, WINDOWS, WINDOWS)
            :: plan(ALLTOALL, 1, 2, WINDOWS)
            :: plan(ALLTOALL, 0, 0, 1)
            :: plan(ALLTOALL, 1, 0, 2)
            fi
        }
        run stream(0);
        run stream(1);
        run stream(2)
    }
}
