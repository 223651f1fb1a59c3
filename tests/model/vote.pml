/*
 * The vote of src/core/vote.c. In each call each rank offers or declines as it pleases, and nothing
 * but the vote holds a rank back. Checked: every offerer reaches the true outcome, reads offers of
 * that very call, and never waits for ever.
 *
 * Call numbers wrap during the run. The code has 62 bits of them, and assumes that no rank is half
 * of that range ahead; the model has four bits and the same assumption.
 *
 * Each BREAK_* leaves out one part of the protocol, and must make the check fail.
 */
#define RANKS 3
#define CALLS 4
#define RANGE 16
#define FIRST (RANGE - 2)

typedef Slot {
    byte call = FIRST; /* The ballot: these three are one word. */
    bit parity;
    bit offers;
    byte offer[2];     /* Each holds the index of the call that it was written for. */
}

Slot slots[RANKS];

/* Not part of the protocol: the truth, for the assertions. */
byte offered[CALLS + 1];
bool declined[CALLS + 1];

#define NUMBER ((FIRST + index) % RANGE)
#define LEAD(r) ((slots[r].call + RANGE - NUMBER) % RANGE)

#ifdef BREAK_WRAP
#define HAS_VOTED(r) (slots[r].call >= NUMBER)
#else
#define HAS_VOTED(r) (LEAD(r) < RANGE / 2)
#endif

/* What a rank that is past my call says about it. */
#if defined(BREAK_OVERTAKEN)
#define WENT_ALONG(r) false
#elif defined(BREAK_RUNNING_AHEAD)
#define WENT_ALONG(r) slots[r].offers
#else
#define WENT_ALONG(r) (slots[r].parity != parity)
#endif

#ifdef BREAK_ONE_OFFER
#define SLOT 0
#else
#define SLOT parity
#endif

inline cast(stance) {
    d_step {
        slots[_pid].call = NUMBER;
        slots[_pid].parity = parity;
        slots[_pid].offers = stance;
        offered[index] = offered[index] + stance;
        declined[index] = declined[index] || !stance
    }
}

inline count_votes() {
    unanimous = true;
    other = 0;
    do
    :: other < RANKS && unanimous ->
        atomic {
            HAS_VOTED(other) ->
            unanimous = (LEAD(other) == 0 -> slots[other].offers : WENT_ALONG(other));
            other++
        }
    :: else -> break
    od
}

inline read_offers() {
    other = 0;
    do
    :: d_step { other < RANKS -> assert(slots[other].offer[SLOT] == index); other++ }
    :: else -> break
    od
}

active [RANKS] proctype rank()
{
    byte index = 1, other;
    bit parity;
    bool unanimous;
    do
    :: index <= CALLS ->
        if
        :: cast(0)
        :: slots[_pid].offer[SLOT] = index;
           cast(1);
           count_votes();
           if
           :: unanimous -> assert(offered[index] == RANKS); read_offers(); parity = !parity
           :: else -> assert(declined[index])
           fi
        fi;
        d_step { index++; other = 0; unanimous = false }
    :: else -> break
    od
}
