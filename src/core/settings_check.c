/* Compares the settings that must be the same on all ranks. */
#include "config/setting_table.h"
#include "core/mismatch.h"
#include "team/rounds.h"

enum { MAX_COMPARED = MAX_SETTINGS + COLLECTIVE_COUNT * SECTION_KEYS };

typedef struct {
    const char *collective; /* NULL for a general setting. */
    entry_t entry;
} compared_t;

/* The general settings, and the sections as they apply to a team of so many ranks. */
static int list_compared(compared_t items[], int ranks)
{
    int count = 0;
    for (size_t i = 0; i < setting_count; i++) {
        if (setting_table[i].reach == SAME_ON_ALL_RANKS)
            items[count++] = (compared_t){NULL, general_entry(settings(), &setting_table[i])};
    }
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        for (section_key_t key = 0; key < SECTION_KEYS; key++)
            items[count++] = (compared_t){collective_name(collective),
                                          policy_entry(settings(), collective, ranks, key)};
    }
    return count;
}

static uint64_t hash_of(const compared_t *item)
{
    text_t text = {0};
    entry_print_value(&text, &item->entry);
    return hash_text(1, text.chars);
}

static shunt_status_t share_value(const team_t *team, const compared_t *item, int rank,
                                  shared_text_t *shared)
{
    text_t text = {0};
    entry_print_value(&text, &item->entry);
    text_add(&text, "\" on rank %d (", rank);
    entry_print_origin(&text, settings(), &item->entry);
    return team_broadcast_text(team, rank, text.chars, shared);
}

static shunt_status_t name_mismatch(const team_t *team, const compared_t *item)
{
    int different;
    shared_text_t first, other;
    shunt_status_t status = team_find_different(team, hash_of(item), &different);
    if (status == SHUNT_OK)
        status = share_value(team, item, 0, &first);
    if (status == SHUNT_OK)
        status = share_value(team, item, different, &other);
    if (status != SHUNT_OK)
        return status;
    return log_failure(SHUNT_ERROR_ARGUMENT,
                       "%s%s%s must be the same on all ranks, but is \"%s) and \"%s)",
                       item->entry.setting->name, item->collective ? " of " : "",
                       item->collective ? item->collective : "", first.text, other.text);
}

static shunt_status_t check_for_size(const team_t *team, int ranks)
{
    compared_t items[MAX_COMPARED];
    uint64_t mine[MAX_COMPARED], totals[MAX_COMPARED];
    int count = list_compared(items, ranks);
    for (int i = 0; i < count; i++)
        totals[i] = mine[i] = hash_of(&items[i]);
    shunt_status_t status = team_sum(team, totals, count);
    for (int i = 0; i < count && status == SHUNT_OK; i++) {
        if (!hashes_are_equal(team, totals[i], mine[i]))
            status = name_mismatch(team, &items[i]);
    }
    return status;
}

static bool may_change_at(int ranks)
{
    bool may_change = ranks == 1;
    for (int i = 0; i < settings()->section_count; i++) {
        const scope_t *scope = &settings()->sections[i].scope;
        may_change |= scope->min_ranks == ranks || scope->max_ranks == ranks - 1;
    }
    return may_change;
}

/* Hashes what the settings come to for teams of up to `most_ranks`, however the files put it. */
static uint64_t hash_up_to(int most_ranks)
{
    uint64_t hash = 1, last = 0;
    for (int ranks = 1; ranks <= most_ranks; ranks++) {
        compared_t items[MAX_COMPARED];
        int count = may_change_at(ranks) ? list_compared(items, ranks) : 0;
        uint64_t next = count ? 1 : last;
        for (int i = 0; i < count; i++)
            next = hash_add(next, hash_of(&items[i]));
        if (next != last)
            hash = hash_add(hash_add(hash, (uint64_t)ranks), next);
        last = next;
    }
    return hash;
}

shunt_status_t mismatch_check_settings(const team_t *team)
{
    bool is_same;
    shunt_status_t status = team_all_equal(team, hash_up_to(team->size), &is_same);
    if (status != SHUNT_OK || is_same)
        return status;

    int low = 1; /* The smallest team for which they differ, by bisection. */
    for (int high = team->size; low < high && status == SHUNT_OK;) {
        int middle = low + (high - low) / 2;
        status = team_all_equal(team, hash_up_to(middle), &is_same);
        if (is_same)
            low = middle + 1;
        else
            high = middle;
    }
    return status == SHUNT_OK ? check_for_size(team, low) : status;
}
