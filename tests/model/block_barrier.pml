/*
 * The block barrier of src/kernels/barrier.cuh, and the MPI call on symmetric memory that rests on it
 * (src/routes/nvls.c). After the vote, each block reduces its part from every rank's input into every
 * rank's output, and meets the blocks of its index. A rank returns when all its own blocks have
 * ended. Its program then reads the output, and overwrites both buffers. Calls differ in their
 * number of blocks, so each index has counted barriers of its own.
 *
 * Checked: every load finds the call that it expects, and nothing waits for ever. The counters wrap
 * during the run.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define BLOCKS 2
#define CALLS 3
#define RANGE 16
#define FIRST (RANGE - 2)

#define BLOCKS_IN(call) ((call) == 1 -> 1 : BLOCKS)

typedef Rank {
    byte arrived[BLOCKS] = FIRST;
    byte input, output[BLOCKS * RANKS]; /* A part from each block of each rank. */
    byte voted, launched, running_blocks
}

Rank ranks[RANKS];

#ifdef BREAK_ONE_COUNTER
#define ARRIVED(rank) ranks[rank].arrived[0]
#else
#define ARRIVED(rank) ranks[rank].arrived[block]
#endif

#if defined(BREAK_WRAP)
#define HAS_PASSED (ARRIVED(me) >= expected)
#elif defined(BREAK_WAIT)
#define HAS_PASSED true
#else
#define HAS_PASSED ((ARRIVED(me) + RANGE - expected) % RANGE < RANGE / 2)
#endif

#ifdef BREAK_VOTE
#define ALL_HAVE_VOTED true
#else
#define ALL_HAVE_VOTED (ranks[0].voted > call && ranks[1].voted > call && ranks[2].voted > call)
#endif

#ifdef BREAK_LAST_BLOCK
#define HAS_ENDED (ranks[me].running_blocks < BLOCKS_IN(call))
#else
#define HAS_ENDED (ranks[me].running_blocks == 0)
#endif

inline run_moves() {
    for (peer : 0 .. RANKS - 1) {
        assert(ranks[peer].input == call + 1);
        ranks[peer].output[block * RANKS + me] = call + 1
    }
    peer = 0
}

/* The additions reach the ranks one at a time. */
active [RANKS * BLOCKS] proctype thread_block()
{
    byte me = _pid / BLOCKS, block = _pid % BLOCKS;
    byte call, peer, expected = FIRST;
    do
    :: d_step { call < CALLS && block >= BLOCKS_IN(call) -> call++ }
    :: d_step {
            call < ranks[me].launched && block < BLOCKS_IN(call) ->
            run_moves();
            expected = (expected + RANKS) % RANGE
        };
        do
        :: d_step { peer < RANKS -> ARRIVED(peer) = (ARRIVED(peer) + 1) % RANGE; peer++ }
        :: d_step { peer == RANKS && HAS_PASSED -> peer = 0; ranks[me].running_blocks--; call++ };
            break
        od
    :: call == CALLS -> break
    od
}

active [RANKS] proctype host()
{
    byte me = _pid - RANKS * BLOCKS, call, part;
    do
    :: d_step { call < CALLS -> ranks[me].input = call + 1; ranks[me].voted++ };
        d_step { ALL_HAVE_VOTED -> ranks[me].launched++; ranks[me].running_blocks = BLOCKS_IN(call) };
        d_step {
            HAS_ENDED ->
            for (part : 0 .. BLOCKS_IN(call) * RANKS - 1) {
                assert(ranks[me].output[part] == call + 1);
                ranks[me].output[part] = 0
            }
            ranks[me].input = 0;
            part = 0;
            call++
        }
    :: call == CALLS -> break
    od
}
