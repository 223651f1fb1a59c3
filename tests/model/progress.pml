/*
 * The order of open calls in src/core/progress.c. Each rank starts the calls of several queues in
 * any order, and a thread of its own arrives at them and runs them one at a time. A call that runs
 * holds that thread until all ranks run it. Checked: every call ends, and none runs before all
 * ranks have started it.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 2
#define QUEUES 2
#define CALLS 2
#define NONE 255

byte arrivals[QUEUES], ticket[QUEUES], tickets;
byte entered[QUEUES]; /* How often a rank has begun to run a call of the queue. */
byte started[RANKS * QUEUES];

#define MINE(queue) (_pid * QUEUES + (queue))
#define COUNTED(queue) (arrivals[queue] - finished[queue] * (RANKS + 1))

inline arrive(queue) {
    d_step { arrivals[queue]++; has_arrived[queue] = true; is_last = COUNTED(queue) == RANKS };
    if
    :: is_last ->
#ifdef BREAK_READY_BEFORE_THE_TICKET
        arrivals[queue]++;
#endif
        d_step { tickets++; number = tickets };
        d_step { ticket[queue] = number; number = 0; is_last = false }
#ifndef BREAK_READY_BEFORE_THE_TICKET
        ; arrivals[queue]++
#endif
    :: else
    fi
}

/* Finds the ready call with the lowest ticket, or NONE if a ticket is on its way. */
inline scan(result) {
    atomic { result = NONE; q = 0 };
    do
    :: q < QUEUES ->
        if
#ifndef BREAK_TICKET_NOT_AWAITED
        :: has_arrived[q] && COUNTED(q) == RANKS -> result = NONE; break
#endif
        :: has_arrived[q] && COUNTED(q) > RANKS ->
            if
#ifdef BREAK_NO_TICKETS
            :: result == NONE
#else
            :: result == NONE || ticket[q] < ticket[result]
#endif
               -> result = q
            :: else
            fi
        :: else
        fi;
        q++
    :: else -> break
    od;
    q = 0
}

inline run_call(queue) {
    d_step {
        for (q : 0 .. RANKS - 1) { assert(started[q * QUEUES + queue] > finished[queue]) };
        q = 0; entered[queue]++
    };
    entered[queue] >= (finished[queue] + 1) * RANKS;
    d_step { finished[queue]++; has_arrived[queue] = false }
}

#define MAY_START(queue) (started[MINE(queue)] < CALLS)
#define MAY_ARRIVE(queue) (!has_arrived[queue] && started[MINE(queue)] > finished[queue])
#define IS_READY(queue) (has_arrived[queue] && COUNTED(queue) > RANKS)
#define HAS_WORK(queue) (MAY_START(queue) || MAY_ARRIVE(queue) || IS_READY(queue))

active [RANKS] proctype rank()
{
    byte finished[QUEUES], q, next, number;
    bool has_arrived[QUEUES], is_last;
    do
    :: d_step { MAY_START(0) -> started[MINE(0)]++ }
    :: d_step { MAY_START(1) -> started[MINE(1)]++ }
    :: MAY_ARRIVE(0) -> arrive(0)
    :: MAY_ARRIVE(1) -> arrive(1)
    :: has_arrived[0] || has_arrived[1] ->
        scan(next);
#ifndef BREAK_ONE_SCAN
        if
        :: next != NONE -> scan(next)
        :: else
        fi;
#endif
        if
        :: next != NONE -> run_call(next)
        /* The thread polls. Blocking in its place makes a call that is never ready an error. */
        :: else -> HAS_WORK(0) || HAS_WORK(1)
        fi;
        next = 0
    :: finished[0] == CALLS && finished[1] == CALLS -> break
    od
}
