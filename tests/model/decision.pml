/*
 * The decision of src/core/decision.c. The first rank to start a nonblocking call decides whether
 * it is offloaded, and no rank ever waits. A rank's MPI may refuse a call, which the rank then
 * repeats. Checked: all ranks find the same answer for a call, however far apart they are.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 2
#define PLACES 2
#define CALLS 7
#define LONGEST_RUN 2

/* These three are one word. */
byte lap[PLACES]; /* The latest lap that has been decided here, from 1. */
byte age[PLACES]; /* 1 + the laps since a call here was offloaded, or 0. */
byte row[PLACES]; /* How many laps in a row, up to that one, were offloaded. */

byte started[RANKS];

mtype = { offloaded, forwarded };
mtype answers[CALLS];

#define PLACE (call % PLACES)
#define LAP (call / PLACES + 1)

/* Whether another offloaded call would make the word forget one, and of how many laps ago. */
#ifdef BREAK_RUN_OVERFLOWS
#define FORGETS (seen_age > 1)
#else
#define FORGETS (seen_age > 1 || seen_row == LONGEST_RUN)
#endif
#define FORGOTTEN (seen_age == 1 -> LONGEST_RUN : seen_age)

inline find_room() {
    other = 0;
    do
    :: d_step { other < RANKS && FORGETS ->
            wants = wants && started[other] > call - FORGOTTEN * PLACES; other++ }
    :: else -> break
    od;
    other = 0
}

inline decide() {
    if
    :: wants = true
#ifndef BREAK_PLACE_REUSED
       ; find_room()
#endif
    :: wants = false
    fi;
    d_step {
        if
#ifdef BREAK_PLAIN_STORE
        :: true ->
#else
        :: lap[PLACE] == seen_lap ->
#endif
            lap[PLACE] = LAP;
            row[PLACE] = (wants -> (seen_age == 1 -> seen_row + (seen_row < LONGEST_RUN) : 1)
                                 : seen_row);
#ifdef BREAK_AGE_FORGOTTEN
            age[PLACE] = wants
#else
            age[PLACE] = (wants -> 1 : (seen_age -> seen_age + 1 : 0))
#endif
        :: else
        fi;
        seen_lap = lap[PLACE]; seen_age = age[PLACE]; seen_row = row[PLACE]
    }
}

active [RANKS] proctype rank()
{
    byte call, seen_lap, seen_age, seen_row, other;
    bool wants;
    mtype answer;
    do
    :: call < CALLS ->
        d_step { seen_lap = lap[PLACE]; seen_age = age[PLACE]; seen_row = row[PLACE] };
        if
        :: seen_lap < LAP -> decide()
        :: else
        fi;
        d_step {
            answer = (seen_age > 0 && seen_lap - LAP + 1 >= seen_age &&
                      seen_lap - LAP + 1 < seen_age + seen_row -> offloaded : forwarded);
            assert(answers[call] == 0 || answers[call] == answer);
            answers[call] = answer;
            answer = 0; seen_lap = 0; seen_age = 0; seen_row = 0; other = 0; wants = false
        };
        if
        :: d_step { call++; started[_pid] = call }
        :: skip /* The call is refused. */
        fi
    :: else -> break
    od
}
