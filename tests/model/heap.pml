/*
 * Two teams that contend for the heap (src/routes/route.c and src/memory/heap.c). Each has a thread
 * on each of two ranks and makes one call, so they may come to the two heaps in opposite orders.
 * Each rank needs its heap or not, and wants nvls or not, as it pleases. A barrier may time out.
 *
 * The vote is taken as vote.pml finds it: an offerer learns the true outcome, and a decliner does
 * not wait. A thread stands for its kernels too, since it waits for them before it does anything.
 *
 * Checked: whatever kernel touches a heap, its call is the last to have locked that heap, and no
 * thread waits for ever.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 2
#define TEAMS 2

#define PEER 1
#define NVLS 2

typedef Heap {
    bool taken, poisoned;
    bool broken; /* The barrier's state lies in the heap. */
    byte user;   /* Not part of the protocol: the last call to have locked it. */
}

/* What the ranks of one call tell each other. */
typedef Call {
    bool has_voted[RANKS];
    byte traits[RANKS]; /* None, from a rank that declines. */
    bool in_heap[RANKS];
    bool joins[RANKS]; /* It can be part of an exchange. */
    bool has_arrived[RANKS];
}

Heap heaps[RANKS];
Call calls[TEAMS];

#define CALL calls[team]
#define OTHER (1 - me)
#define AGREED (CALL.traits[0] & CALL.traits[1])
#define NOTE_USER heaps[me].user = (holds -> team + 1 : heaps[me].user)

/* Once false it stays so, so a kernel's touches are checked together, at their latest. */
#define IS_OURS(rank) (heaps[rank].user == team + 1)

inline set_flag() {
#ifdef BREAK_BLOCKING_LOCK
    atomic { !heaps[me].taken -> heaps[me].taken = true; holds = true }
#else
    d_step { holds = !heaps[me].taken; heaps[me].taken = true }
#endif
}

/* The last holder poisons the heap before it lets go, so only a holder can tell. */
inline try_lock() {
#ifdef BREAK_LOOKING_FIRST
    if
    :: heaps[me].poisoned
    :: else -> set_flag(); NOTE_USER
    fi
#else
    set_flag();
    if
    :: d_step { holds && heaps[me].poisoned -> heaps[me].taken = false; holds = false }
    :: d_step { !holds || !heaps[me].poisoned -> NOTE_USER }
    fi
#endif
}

/* Only peer, on buffers that others can map, needs no heap. */
#ifdef BREAK_NVLS_WITHOUT_LOCK
#define WITHOUT_HEAP (in_heap -> 0 : PEER | NVLS)
#else
#define WITHOUT_HEAP (in_heap -> 0 : PEER)
#endif

inline offer() {
    atomic {
        if :: traits = PEER :: traits = PEER | NVLS fi;
        if :: in_heap = true :: in_heap = false fi
    };
    if
    :: try_lock() /* It needs the heap, or its kernels can run beside the others'. */
    :: (traits & ~WITHOUT_HEAP) == 0
    fi;
    d_step {
        CALL.traits[me] = (holds -> traits : traits & WITHOUT_HEAP);
        CALL.in_heap[me] = in_heap;
#ifdef BREAK_EXCHANGE_WITHOUT_LOCK
        CALL.joins[me] = true;
#else
        CALL.joins[me] = holds;
#endif
        CALL.has_voted[me] = true;
        traits = 0;
        in_heap = false
    }
}

/*
 * Any phase's kernel may touch any heap of the plan, and ends in a host barrier. The last one is
 * shown. An exchange touches all heaps.
 */
inline run_peer() {
    assert(!CALL.joins[0] || !CALL.joins[1] || (!CALL.in_heap[0] && !CALL.in_heap[1]) ||
           (IS_OURS(0) && IS_OURS(1)));
    assert((!CALL.in_heap[0] || IS_OURS(0)) && (!CALL.in_heap[1] || IS_OURS(1)));
    CALL.has_arrived[me] = true;
#ifndef BREAK_LAST_BARRIER
    CALL.has_arrived[OTHER]
#endif
}

inline give_up() {
    heaps[0].broken = true;
    heaps[1].broken = true;
#ifndef BREAK_POISONING
    heaps[me].poisoned = true
#endif
}

/* The last step to touch a peer ends in a barrier, and the copy out that follows in none. */
inline run_nvls() {
    if
    :: heaps[me].broken -> give_up()
    :: else ->
        assert(IS_OURS(0) && IS_OURS(1));
        CALL.has_arrived[me] = true;
        if
#ifdef BREAK_LAST_BARRIER
        :: assert(IS_OURS(me))
#else
        :: CALL.has_arrived[OTHER] -> assert(IS_OURS(me))
#endif
        :: !CALL.has_arrived[OTHER] -> give_up()
        fi
    fi
}

active [TEAMS * RANKS] proctype thread()
{
    byte team = _pid / RANKS, me = _pid % RANKS, traits;
    bool in_heap, holds;
    offer();
    if
    :: CALL.traits[me] == 0 || (CALL.has_voted[OTHER] && AGREED == 0)
    :: AGREED == PEER -> run_peer()
    :: (AGREED & NVLS) != 0 -> run_nvls()
    fi;
    heaps[me].taken = heaps[me].taken && !holds
}
