/*
 * The pipeline of src/kernels/pipeline.cuh, with the shapes of src/schedule/exchange.c. A team makes
 * any two calls. It has three ranks and one lane, or two ranks and two lanes, and then a rank's grid
 * may have one block for both. Its calls end in one of three ways:
 *
 * - STREAM: no vote, a last barrier in the kernel, and counts that go on from call to call;
 * - KERNEL_BARRIER: a vote, a last barrier in the kernel, and counts that are reset;
 * - HOST_BARRIER: the same, but the last barrier is the hosts'.
 *
 * Through the switch the kernel has no last barrier. When a call ends, its rank overwrites all its
 * slots, as the next call may with another shape or another team. A step's accesses are one
 * transition, which still shows any conflict between two steps in one of their two orders.
 *
 * In the first of two voted calls of one kind, a rank that has a block for each lane may pause at
 * any wait, any number of times. Once its grid has ended without raising the flag, the host
 * launches all of it again, as src/schedule/kernel_step.c does. The second call meets what the
 * pauses have left.
 *
 * Checked: every load finds the chunk and the call that it expects, the switch stores only to ranks
 * that are in the call, a voted call leaves the state zero, and nothing waits for ever. A stream
 * team's counts wrap during the run.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define MAX_RANKS 3
#define MAX_LANES 2
#define CALLS 2
#define CHUNKS 3 /* In the longest flow. */
#define RANGE 16

mtype = { STREAM, KERNEL_BARRIER, HOST_BARRIER };
mtype = { ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, SWITCH };

typedef Lane {
    byte received[MAX_RANKS], counts[MAX_RANKS];
    byte input[2 * MAX_RANKS], result[2 * MAX_RANKS] /* For each parity, a slot for each flow. */
}

Lane heaps[MAX_RANKS * MAX_LANES];
byte launched[MAX_RANKS], unfinished_blocks[MAX_RANKS], ended[MAX_RANKS], returned[MAX_RANKS];
byte running[MAX_RANKS]; /* A bit for each block. */
byte paused[MAX_RANKS * MAX_LANES];
bool resumes[MAX_RANKS];

/* Waits that could always time out would hide a signal that never comes, so they may stop. */
bool waits_time_out;

/* What the ranks agree on. A pair's chunks are under the rank that is not in it. */
byte ranks, lanes, blocks[MAX_RANKS];
mtype ending, kinds[CALLS];
byte pair_chunks[CALLS * MAX_RANKS];

#define HEAP(rank) heaps[(rank) * MAX_LANES + lane]
#define NOTE paused[me * MAX_LANES + block]
#define CALL (launched[me] - 1)
#define KIND kinds[CALL]
#define IS_VOTED (ending != STREAM)
#define MAX(a, b) ((a) > (b) -> (a) : (b))
#define ALL_RANKS(array, least) \
    (array[0] >= (least) && array[1] >= (least) && (ranks < 3 || array[2] >= (least)))

/* Lengths, in chunks. Without a vote a rank knows only those of its own pairs. */
#define FLOW_WITH(rank) ((rank) == me || (rank) >= ranks -> 0 : pair_chunks[CALL * MAX_RANKS + 3 - me - (rank)])
#define HAS_COMMON_SIZE (IS_VOTED || KIND != ALLTOALL)
#define LONGEST (HAS_COMMON_SIZE -> CHUNKS : MAX(FLOW_WITH((me + 1) % 3), FLOW_WITH((me + 2) % 3)))

#ifdef BREAK_PAIR_LENGTH
#define LENGTH_WITH(rank) LONGEST
#else
#define LENGTH_WITH(rank) (HAS_COMMON_SIZE -> CHUNKS : FLOW_WITH(rank))
#endif

#define COMBINE_DELAY (KIND != ALLGATHER)

#ifdef BREAK_DELAY
#define LAST_DELAY 1
#else
#define LAST_DELAY (KIND == ALLREDUCE || KIND == SWITCH -> 2 : 1)
#endif

#define STEPS_FOR(chunks) ((chunks) > lane -> ((chunks) - lane - 1) / lanes + 1 + LAST_DELAY : 0)
#define HAS_CHUNK(delay, chunks) (step >= (delay) && (step - (delay)) * lanes + lane < (chunks))
#define STAMP(delay) (CALL * CHUNKS + step - (delay) + 1)

#ifdef BREAK_ONE_SLOT
#define SLOT(delay, flow) (flow)
#else
#define SLOT(delay, flow) ((step - (delay)) % 2 * MAX_RANKS + (flow))
#endif

#ifdef BREAK_LAST_BARRIER
#define ENDS_IN_BARRIER false
#else
#define ENDS_IN_BARRIER (ending != HOST_BARRIER && KIND != SWITCH)
#endif

#if defined(BREAK_RESET)
#define RESETS false
#elif defined(BREAK_LASTING_COUNTS)
#define RESETS true
#else
#define RESETS IS_VOTED
#endif

#define COUNT(rank) ((HEAP(me).counts[rank] + step + 1) % RANGE)

#if defined(BREAK_WRAP)
#define HAS_SIGNALLED(rank) (HEAP(me).received[rank] >= COUNT(rank))
#elif defined(BREAK_EXACT_COUNT)
#define HAS_SIGNALLED(rank) (HEAP(me).received[rank] == COUNT(rank))
#else
#define HAS_SIGNALLED(rank) ((HEAP(me).received[rank] + RANGE - COUNT(rank)) % RANGE < RANGE / 2)
#endif

#define IS_MET(rank) (step >= barriers[rank] || HAS_SIGNALLED(rank))
#define ALL_ARE_MET (IS_MET(0) && IS_MET(1) && IS_MET(2))

#define MAY_PAUSE (waits_time_out && blocks[me] == lanes)
#define PROGRESS (resumes[me] -> NOTE : 0)
#define IS_RUNNING (running[me] >> block & 1)

#ifdef BREAK_WORK_ONCE
#define WORKS true
#else
#define WORKS (step >= progress)
#endif

#ifdef BREAK_SIGNAL_ONCE
#define SIGNALS true
#else
#define SIGNALS (step >= progress)
#endif

#ifdef BREAK_WAIT_AGAIN
#define FIRST_STEP progress
#else
#define FIRST_STEP (progress > 0 -> progress - 1 : 0)
#endif

#ifdef BREAK_FINISHED_BLOCK
#define HAS_FINISHED false
#else
#define HAS_FINISHED (resumes[me] && NOTE == 0)
#endif

#define EACH_RANK(condition, action) \
    for (peer : 0 .. ranks - 1) { \
        if :: (condition) -> action :: else fi \
    } \
    peer = 0

#define USES_SLOTS (peer != me || KIND == SWITCH)
#define FLOW (KIND == ALLTOALL -> FLOW_WITH(peer) : CHUNKS)

/* The stores come first, so that one that hits a slot of the same step's loads shows. */
inline run_step() {
    EACH_RANK(KIND != ALLGATHER && USES_SLOTS && HAS_CHUNK(0, FLOW),
              HEAP(me).input[SLOT(0, peer)] = STAMP(0));
    if
    :: KIND != ALLTOALL && HAS_CHUNK(COMBINE_DELAY, CHUNKS) ->
        EACH_RANK(KIND == SWITCH || (peer == me && KIND != REDUCE_SCATTER),
                  assert(launched[peer] == CALL + 1 && ended[peer] == CALL);
                  HEAP(peer).result[SLOT(COMBINE_DELAY, me)] = STAMP(COMBINE_DELAY));
        EACH_RANK(KIND != ALLGATHER && USES_SLOTS, assert(HEAP(peer).input[SLOT(1, me)] == STAMP(1)))
    :: else
    fi;
    EACH_RANK(KIND != REDUCE_SCATTER && USES_SLOTS && HAS_CHUNK(LAST_DELAY, FLOW),
              assert(STAMP(LAST_DELAY) == (KIND == ALLTOALL -> HEAP(peer).input[SLOT(LAST_DELAY, me)] :
                     HEAP((KIND == SWITCH -> me : peer)).result[SLOT(LAST_DELAY, peer)])))
}

inline end_block() {
    running[me] = running[me] & ~(1 << block);
    turn = block
}

inline pause() {
    NOTE = step + 1;
    EACH_RANK(true, barriers[peer] = 0);
    step = 0;
    end_block()
}

/* Each partner has a thread, so the signals arrive one at a time. */
inline meet() {
    do
    :: d_step {
            peer < ranks ->
            if :: step < barriers[peer] -> HEAP(peer).received[me] = COUNT(peer) :: else fi;
            peer = peer + 1 + (peer + 1 == me)
        }
    :: d_step { peer >= ranks && ALL_ARE_MET -> peer = 0; step++ }; break
    :: atomic { peer >= ranks && !ALL_ARE_MET && MAY_PAUSE -> pause(); goto idle }
    od
}

/* The note is read only at a launch, so clearing it here is the same as at the block's end. */
inline begin_lane() {
    progress = PROGRESS;
    step = FIRST_STEP;
#ifndef BREAK_NOTE_RESET
    NOTE = 0;
#endif
    EACH_RANK(peer != me && STEPS_FOR(LENGTH_WITH(peer)) > 0,
              barriers[peer] = STEPS_FOR(LENGTH_WITH(peer)) - !ENDS_IN_BARRIER)
}

/* The last block to finish raises the flag. One that pauses does not count. */
inline end_lane() {
    EACH_RANK(barriers[peer] > 0,
              if
              :: RESETS -> HEAP(me).received[peer] = 0; HEAP(me).counts[peer] = 0
              :: else -> HEAP(me).counts[peer] = (HEAP(me).counts[peer] + barriers[peer]) % RANGE
              fi;
              barriers[peer] = 0);
    step = 0;
    progress = 0;
    turn = turn + blocks[me];
    if
    :: turn >= lanes ->
        unfinished_blocks[me]--;
        ended[me] = ended[me] + (unfinished_blocks[me] == 0);
        end_block()
    :: else
    fi
}

inline run_lane() {
    do
    :: d_step {
            step < STEPS_FOR(LONGEST) ->
            if :: WORKS -> run_step() :: else fi;
            peer = (SIGNALS -> (me == 0) : ranks);
            progress = 0
        };
        meet()
    :: atomic { step >= STEPS_FOR(LONGEST) -> end_lane(); break }
    od
}

#ifdef BREAK_LANE_ORDER
#define LANE_AT(turn) (me == 0 -> turn : lanes - 1 - turn)
#else
#define LANE_AT(turn) turn
#endif

proctype thread_block(byte me, block)
{
    byte turn = block, lane, step, progress, peer, barriers[MAX_RANKS];
idle:
    do
    :: d_step { IS_RUNNING && !HAS_FINISHED -> lane = LANE_AT(turn); begin_lane() }; run_lane()
    :: d_step { IS_RUNNING && HAS_FINISHED -> end_block() }
    :: returned[me] == CALLS -> break
    od
}

#ifdef BREAK_VOTE
#define MAY_LAUNCH true
#else
#define MAY_LAUNCH (!IS_VOTED || ALL_RANKS(returned, returned[me]))
#endif

#ifdef BREAK_HOST_BARRIER
#define MAY_RETURN true
#else
#define MAY_RETURN (ending != HOST_BARRIER || ALL_RANKS(ended, launched[me]))
#endif

inline reuse_heap() {
    for (lane : 0 .. lanes - 1) {
        for (i : 0 .. 2 * MAX_RANKS - 1) {
            HEAP(me).input[i] = 0;
            HEAP(me).result[i] = 0;
            assert(!IS_VOTED || HEAP(me).received[i / 2] == 0)
        }
        assert(paused[me * MAX_LANES + lane] == 0)
    }
    lane = 0;
    i = 0
}

/* A stream starts a kernel when the last one has ended. */
#define LAUNCH(condition) running[me] == 0 && (condition) -> running[me] = (1 << blocks[me]) - 1

/* In a stream team this is the stream. */
proctype host(byte me)
{
    byte lane, i;
    do
    :: d_step {
            LAUNCH(launched[me] == returned[me] && launched[me] < CALLS && MAY_LAUNCH);
            launched[me]++;
            unfinished_blocks[me] = blocks[me];
            resumes[me] = false;
            waits_time_out = waits_time_out && CALL == 0
        }
    :: atomic {
            LAUNCH(ended[me] < launched[me]);
            resumes[me] = true;
            if :: waits_time_out = false :: skip fi
        }
    :: d_step {
            returned[me] < ended[me] && MAY_RETURN ->
            reuse_heap();
            resumes[me] = resumes[me] && running[me] != 0;
            returned[me]++
        }
    :: returned[me] == CALLS -> break
    od
}

inline exchange(of_1_and_2, of_0_and_2, of_0_and_1) {
    kinds[i] = ALLTOALL;
    pair_chunks[i * MAX_RANKS] = of_1_and_2;
    pair_chunks[i * MAX_RANKS + 1] = of_0_and_2;
    pair_chunks[i * MAX_RANKS + 2] = of_0_and_1
}

init
{
    byte i;
    atomic {
        if :: ending = STREAM :: ending = KERNEL_BARRIER :: ending = HOST_BARRIER fi;
        if
        :: ranks = 3; lanes = 1; blocks[1] = 1
        :: ranks = 2; lanes = 2; blocks[1] = 1
        :: ranks = 2; lanes = 2; blocks[1] = 2
        fi;
        blocks[0] = 1;
        blocks[2] = 1;
        for (i : 0 .. CALLS - 1) {
            if
            :: kinds[i] = ALLREDUCE
            :: kinds[i] = ALLGATHER
            :: kinds[i] = REDUCE_SCATTER
            :: kinds[i] = SWITCH
            :: exchange(1, 2, CHUNKS)
            :: !IS_VOTED -> exchange(0, 0, 1) /* Rank 2 sits it out. */
            fi
        }
        waits_time_out = IS_VOTED && kinds[0] == kinds[1];
        for (i : 0 .. MAX_RANKS * MAX_LANES * MAX_RANKS - 1) {
            heaps[i / MAX_RANKS].received[i % MAX_RANKS] = (IS_VOTED -> 0 : RANGE - 1);
            heaps[i / MAX_RANKS].counts[i % MAX_RANKS] = (IS_VOTED -> 0 : RANGE - 1)
        }
        for (i : 0 .. ranks - 1) {
            run host(i);
            run thread_block(i, 0);
            if :: blocks[i] == 2 -> run thread_block(i, 1) :: else fi
        }
    }
}
