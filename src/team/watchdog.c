#include "team/watchdog.h"

#include "base/system.h"
#include "config/settings.h"

#define LOOK_EVERY_NS SECOND

/*
 * A rank counts as dead only at the second look, since it may have done its part and exited.
 */
enum { LOOKS_TO_BE_SURE = 2 };

static bool is_dead(const team_t *team, int rank)
{
    return team->failure->found_dead[rank] == LOOKS_TO_BE_SURE;
}

static void look_for_dead(const team_t *team)
{
    for (int rank = 0; rank < team->size && rank < MAX_RANKS; rank++) {
        if (is_dead(team, rank) || !process_is_dead(team_process(team, rank)) ||
            team_has_left(team, rank))
            continue;
        if (++team->failure->found_dead[rank] == LOOKS_TO_BE_SURE) {
            log_failure(SHUNT_ERROR_OTHER_RANK, "rank %d (process %lld) has died", rank,
                        (long long)team_process(team, rank).pid);
            team_abort(team);
        }
    }
}

/* Returns false if the last of them has just arrived. */
static bool name_missing(const team_wait_t *wait, text_t *text)
{
    const team_t *team = wait->team;
    const int ranks = team->size <= MAX_RANKS ? team->size : 0;
    bool missing[MAX_RANKS] = {0}, any = false;
    for (int rank = 0; rank < ranks; rank++) {
        missing[rank] = wait->awaited->is_missing(team, rank, wait->subject);
        any |= missing[rank];
    }
    text_add_ranks(text, missing, ranks);
    text_add(text, "%s", any ? " " : "other ranks ");
    return any || wait->awaited->may_not_know_who;
}

static void report_late(const team_wait_t *wait)
{
    const awaited_t *awaited = wait->awaited;
    text_t text = {0};
    watchdog_begin_text(&text);
    if (awaited->is_missing && !name_missing(wait, &text))
        return;
    text_add(&text, "%s", awaited->words);
    watchdog_end_text(&text);
    if (awaited->only_warns || !settings()->late_is_error) {
        watchdog_warn(&text);
        return;
    }
    log_failure(SHUNT_ERROR_OTHER_RANK, "%s", text.chars);
    team_abort(wait->team);
}

void watchdog_run(wait_t *loop)
{
    team_wait_t *wait = (team_wait_t *)loop;
    if (loop->waited_ns / LOOK_EVERY_NS > wait->looks) {
        wait->looks = loop->waited_ns / LOOK_EVERY_NS;
        look_for_dead(wait->team);
    }
    if (wait->awaited->words && watchdog_is_due(loop))
        report_late(wait);
    wait->is_aborted = team_is_aborted(wait->team);
    /* Orders the abort before the next test's loads. Pairs with default_streams_post_wait(). */
    if (wait->is_aborted)
        atomic_thread_fence(memory_order_seq_cst);
}

bool watchdog_has_lost(const team_wait_t *wait, int rank)
{
    return wait_is_long(&wait->loop) &&
           (is_dead(wait->team, rank) || team_has_left(wait->team, rank));
}
