#include "team/vigil.h"

#include "base/wait.h"
#include "config/settings.h"

#define LOOK_EVERY_NS SECOND

/* A rank with no board to say so on may have done its part and exited, and then the wait ends
 * before a second look. */
enum { LOOKS_TO_BE_SURE = 2 };

static bool is_dead(const team_t *team, int rank)
{
    return team->fate->found_dead[rank] == LOOKS_TO_BE_SURE;
}

static void look_for_dead(const team_t *team)
{
    for (int rank = 0; rank < team->size && rank < MAX_RANKS; rank++) {
        if (is_dead(team, rank) || !process_is_dead(team_neighbour(team, rank)) ||
            fate_has_left(team, rank))
            continue;
        if (++team->fate->found_dead[rank] == LOOKS_TO_BE_SURE) {
            log_failure(SHUNT_ERROR_OTHER_RANK, "rank %d (process %lld) has died", rank,
                        (long long)team_neighbour(team, rank).pid);
            fate_seal(team);
        }
    }
}

/* False if they have all just come. */
static bool name_missing(const vigil_t *vigil, text_t *text)
{
    const team_t *team = vigil->team;
    const int ranks = team->size <= MAX_RANKS ? team->size : 0;
    bool missing[MAX_RANKS] = {0}, any = false;
    for (int rank = 0; rank < ranks; rank++) {
        missing[rank] = vigil->awaited->is_missing(team, rank, vigil->awaited->argument);
        any |= missing[rank];
    }
    text_add_ranks(text, missing, ranks);
    text_add(text, "%s", any ? " " : "other ranks ");
    return any || vigil->awaited->may_not_know_who;
}

static void report_lateness(const vigil_t *vigil)
{
    const awaited_t *awaited = vigil->awaited;
    text_t text = {0};
    watchdog_begin_text(&text);
    if (awaited->is_missing && !name_missing(vigil, &text))
        return;
    text_add(&text, "%s", awaited->words);
    watchdog_end_text(&text);
    if (awaited->is_binding || !settings()->late_is_error) {
        watchdog_warn(&text);
        return;
    }
    log_failure(SHUNT_ERROR_OTHER_RANK, "%s", text.chars);
    fate_seal(vigil->team);
}

bool vigil_turn(vigil_t *vigil)
{
    wait_t *wait = &vigil->wait;
    wait_turn(wait);
    if (!wait_is_long(wait))
        return true;
    if (wait->waited_ns / LOOK_EVERY_NS > vigil->looks) {
        vigil->looks = wait->waited_ns / LOOK_EVERY_NS;
        look_for_dead(vigil->team);
    }
    if (watchdog_is_due(wait))
        report_lateness(vigil);
    if (!fate_is_sealed(vigil->team))
        return true;
    atomic_thread_fence(memory_order_seq_cst);
    return false;
}

bool vigil_has_lost(const vigil_t *vigil, int rank)
{
    return wait_is_long(&vigil->wait) &&
           (is_dead(vigil->team, rank) || fate_has_left(vigil->team, rank));
}
