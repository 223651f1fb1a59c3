/*
 * The packets of src/kernels/packets.cuh, between one block of each of two ranks. Other blocks and
 * other pairs have slots and epochs of their own, and a block that sits a call out touches none.
 * In each call, each direction has data for both of the threads or for neither.
 * A packet's two halves are stored, loaded and cleared one at a time, and stored in either order.
 * One thread waits for a packet, and another takes it, as in a reduction.
 * Either no call has a vote, as in a stream team, or all have one and their epoch is always 0.
 * After a vote any wait may time out, any number of times. The block then pauses, and is launched
 * again. pipeline.pml has the host's side of that, and the blocks that had already finished.
 *
 * Checked: both halves that a thread takes were sent in that very call, a voted call leaves the
 * inbox clear for any other team, and no thread waits for ever. The epoch wraps, and so does the
 * flag, which lacks its top bit.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 2
#define THREADS 2
#define CALLS (is_voted -> 2 : 5) /* The last has the flag and the slot of the first. */
#define RANGE 8
#define FIRST (RANGE - 2)

#define EPOCH (is_voted -> 0 : calls[me])

#ifdef BREAK_ZERO_FLAG
#define FLAG (EPOCH * 2 % RANGE)
#else
#define FLAG ((EPOCH * 2 + 1) % RANGE)
#endif

#ifdef BREAK_ONE_SLOT
#define PARITY 0
#else
#define PARITY (EPOCH % 2)
#endif

/* A half is one word, with a flag and data. The data says which call it is of. */
#define WORD (FLAG * (RANGE + 1) + calls[me] + 1)
#define HAS_FLAG(word) ((word) / (RANGE + 1) == FLAG)
#define HALF_OF(rank, item, half) inboxes[(((rank) * 2 + PARITY) * THREADS + (item)) * 2 + (half)]
#define HALF(rank, half) HALF_OF(rank, thread, half)
#define TAKEN(half) HALF_OF(me, 1 - thread, half)

#ifdef BREAK_ONE_FLAG
#define HAS_ARRIVED(half) ((half) == 1 || HAS_FLAG(HALF(me, half)))
#else
#define HAS_ARRIVED(half) HAS_FLAG(HALF(me, half))
#endif

#define OTHER (1 - me)
#define HAS_DATA(sender) has_data[calls[me] * RANKS + (sender)]

#ifdef BREAK_EMPTY_PACKET
#define HAS_PACKET(sender, item) HAS_DATA(sender)
#else
#define HAS_PACKET(sender, item) (HAS_DATA(sender) || (item) == 0)
#endif

#define HAS_ALL_PACKETS (!HAS_PACKET(OTHER, thread) || (HAS_ARRIVED(0) && HAS_ARRIVED(1)))

#ifdef BREAK_SEND_ONCE
#define SENDS true
#else
#define SENDS !paused[me]
#endif

/* If one thread's wait fails, the whole block pauses before it takes any packet. */
#ifdef BREAK_WHOLE_BLOCK
#define TIME_OUT has_timed_out[me] = has_timed_out[me] || thread == 0
#else
#define TIME_OUT has_timed_out[me] = true
#endif

/* A rank votes when its last kernel has ended. */
#ifdef BREAK_VOTE
#define MAY_BEGIN true
#else
#define MAY_BEGIN (!is_voted || calls[me] == FIRST || ranks_done[(calls[me] + RANGE - 1) % RANGE] == RANKS)
#endif

byte inboxes[RANKS * 2 * THREADS * 2];
bool is_voted;
byte calls[RANKS] = FIRST;
byte at_sync[RANKS];
bit syncs[RANKS];
bool has_timed_out[RANKS], paused[RANKS];

/* Not part of the protocol: the calls' arguments, on which the ranks agree. */
bool is_chosen[RANGE], has_data[RANGE * RANKS];
byte ranks_done[RANGE];

/* The first rank to come makes the call up. */
inline begin_kernel() {
    atomic {
        MAY_BEGIN;
        if
        :: !is_chosen[calls[me]] ->
            if :: HAS_DATA(0) = true :: HAS_DATA(0) = false fi;
            if :: HAS_DATA(1) = true :: HAS_DATA(1) = false fi;
            is_chosen[calls[me]] = true
        :: else
        fi
    }
}

/* The last forgets it, which keeps the states few. */
inline end_kernel() {
    assert(!is_voted || (HALF(me, 0) | HALF(me, 1) | TAKEN(0) | TAKEN(1)) == 0);
    ranks_done[calls[me]]++;
    if
    :: ranks_done[calls[me]] == RANKS -> HAS_DATA(0) = false; HAS_DATA(1) = false
    :: else
    fi;
    calls[me] = (calls[me] + 1) % RANGE
}

/* The last thread to come does `action`. */
#define BLOCK_SYNC(action) \
    d_step { \
        sense = 1 - sense; \
        at_sync[me]++; \
        if \
        :: at_sync[me] == THREADS -> at_sync[me] = 0; syncs[me] = sense; action \
        :: else \
        fi \
    }; \
    syncs[me] == sense

inline send() {
    if
    :: HALF(OTHER, 0) = WORD; HALF(OTHER, 1) = WORD
    :: HALF(OTHER, 1) = WORD; HALF(OTHER, 0) = WORD
    fi
}

inline take() {
    assert(TAKEN(0) == WORD && TAKEN(1) == WORD);
#ifndef BREAK_CLEARING
    TAKEN(0) = 0;
    TAKEN(1) = 0
#endif
}

/* A wait that could always time out would hide a packet that never comes, so some cannot. */
inline await_packets() {
    if
    :: HAS_ALL_PACKETS
    :: d_step { is_voted && !HAS_ALL_PACKETS -> TIME_OUT }
    :: is_voted && !HAS_ALL_PACKETS -> HAS_ALL_PACKETS
    fi
}

proctype gpu_thread(byte me, thread)
{
    bit sense;
    do
    :: calls[me] != (FIRST + CALLS) % RANGE ->
        begin_kernel();
launch:
        if :: SENDS && HAS_PACKET(me, thread) -> send() :: else fi;
        BLOCK_SYNC(skip);
        await_packets();
        BLOCK_SYNC(paused[me] = has_timed_out[me]; has_timed_out[me] = false);
        if
        :: paused[me] -> goto launch
        :: !paused[me] && HAS_PACKET(OTHER, 1 - thread) -> take()
        :: else
        fi;
        BLOCK_SYNC(end_kernel())
    :: else -> break
    od
}

init
{
    byte i;
    atomic {
        if :: is_voted = true :: is_voted = false fi;
        for (i : 0 .. RANKS * THREADS - 1) {
            run gpu_thread(i / THREADS, i % THREADS)
        }
    }
}
