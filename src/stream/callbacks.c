/*
 * A program's own allgather and barrier as a bootstrap.
 *
 * The callbacks reach only all their ranks at once, yet the parts of a split team each take their
 * own steps. So the parts' allgathers share rounds. In each, every rank first says how much it has,
 * and one whose part has finished goes on saying so until all have.
 */
#include "base/log.h"
#include "stream/team.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/*
 * Shared by a team and all its parts. After a failure the ranks may be out of step, so no callback
 * is called again: set-up would otherwise try another way, and wait for ranks that never come.
 */
typedef struct {
    atomic_int users;
    const char *failed; /* The callback's name, or NULL. */
    int result;
} callback_error_t;

typedef struct {
    shunt_callbacks_t callbacks;
    callback_error_t *error;
    bool is_part;
    int size;
    int members[]; /* Of a part: their ranks for the callbacks. */
} group_t;

static void note_result(callback_error_t *error, const char *callback, int result)
{
    error->failed = result ? callback : NULL;
    error->result = result;
}

static shunt_status_t status_of(const callback_error_t *error)
{
    return error->failed ? log_failure(SHUNT_ERROR_BOOTSTRAP, "the %s callback returned %d",
                                       error->failed, error->result)
                         : SHUNT_OK;
}

static shunt_status_t gather_from_all(const group_t *group, const void *mine, void *all,
                                      size_t bytes)
{
    if (!group->error->failed)
        note_result(group->error, "allgather",
                    group->callbacks.allgather(group->callbacks.context, mine, all, bytes));
    return status_of(group->error);
}

static shunt_status_t wait_for_all(const group_t *group)
{
    if (!group->error->failed)
        note_result(group->error, "barrier", group->callbacks.barrier(group->callbacks.context));
    return status_of(group->error);
}

/* The most bytes that any rank has in this round; 0 if all have finished. */
static shunt_status_t find_longest(const group_t *group, uint64_t bytes, size_t *most)
{
    *most = 0;
    uint64_t *all = calloc((size_t)group->callbacks.size, sizeof *all);
    if (!all)
        return log_no_memory("an allgather");
    shunt_status_t status = gather_from_all(group, &bytes, all, sizeof bytes);
    for (int rank = 0; rank < group->callbacks.size; rank++)
        *most = max_size(*most, all[rank]);
    free(all);
    return status;
}

static shunt_status_t take_round(const group_t *group, const void *mine, void *all, size_t bytes,
                                 size_t *most)
{
    shunt_status_t status = find_longest(group, bytes, most);
    if (status != SHUNT_OK || *most == 0)
        return status;
    char *padded = calloc((size_t)group->callbacks.size + 1, *most), *gathered = padded + *most;
    if (!padded)
        return log_no_memory("an allgather");
    if (mine)
        memcpy(padded, mine, bytes);
    status = gather_from_all(group, padded, gathered, *most);
    for (size_t i = 0; all && i < (size_t)group->size; i++)
        memcpy((char *)all + i * bytes, gathered + (size_t)group->members[i] * *most, bytes);
    free(padded);
    return status;
}

static shunt_status_t allgather(void *context, const void *mine, void *all, size_t bytes)
{
    const group_t *group = context;
    size_t most;
    return group->is_part ? take_round(group, mine, all, bytes, &most)
                          : gather_from_all(group, mine, all, bytes);
}

static shunt_status_t finish(void *context)
{
    const group_t *group = context;
    shunt_status_t status = SHUNT_OK;
    for (size_t most = group->is_part; most > 0 && status == SHUNT_OK;)
        status = take_round(group, NULL, NULL, 0, &most);
    return status == SHUNT_OK ? wait_for_all(group) : status;
}

static shunt_status_t sum(void *context, uint64_t words[], int count)
{
    const group_t *group = context;
    size_t bytes = (size_t)count * sizeof *words;
    uint64_t *all = calloc((size_t)group->size, bytes);
    if (!all)
        return log_no_memory("a sum");
    shunt_status_t status = allgather(context, words, all, bytes);
    memset(words, 0, bytes);
    for (size_t i = 0; i < (size_t)group->size * (size_t)count; i++)
        words[i % (size_t)count] += all[i];
    free(all);
    return status;
}

typedef struct {
    int colour, key, rank, member;
} entry_t;

static int by_key_and_rank(const void *left, const void *right)
{
    const entry_t *a = left, *b = right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->rank - b->rank;
}

static shunt_status_t split(void *context, int colour, int key, bootstrap_t *part);

static void make_no_progress(void *context)
{
    (void)context;
}

static void release(void *context)
{
    group_t *group = context;
    if (--group->error->users == 0)
        free(group->error);
    free(group);
}

static const bootstrap_methods_t methods = {allgather,        sum,     split,
                                            make_no_progress, release, .finish = finish};

static void form_part(group_t *own, entry_t entries[], int count, int colour, bootstrap_t *part)
{
    for (int i = 0; i < count; i++)
        entries[i].rank = i;
    qsort(entries, (size_t)count, sizeof *entries, by_key_and_rank);
    *part = (bootstrap_t){.context = own, .methods = &methods};
    for (int i = 0; i < count; i++) {
        if (entries[i].member == own->callbacks.rank)
            part->rank = own->size;
        if (entries[i].colour == colour)
            own->members[own->size++] = entries[i].member;
    }
    part->size = own->size;
}

static shunt_status_t split(void *context, int colour, int key, bootstrap_t *part)
{
    const group_t *group = context;
    entry_t mine = {colour, key, .member = group->callbacks.rank};
    entry_t *entries = calloc((size_t)group->size, sizeof mine);
    group_t *own = malloc(sizeof *own + (size_t)group->size * sizeof(int));
    shunt_status_t status =
        entries && own ? allgather(context, &mine, entries, sizeof mine) : log_no_memory("a team");
    if (status == SHUNT_OK && entries && own) {
        *own = (group_t){group->callbacks, group->error, .is_part = true};
        own->error->users++;
        form_part(own, entries, group->size, colour, part);
    } else {
        free(own);
    }
    free(entries);
    return status;
}

shunt_status_t shunt_team_create_from(const shunt_callbacks_t *callbacks, shunt_team_t **team)
{
    if (!callbacks || !callbacks->allgather || !callbacks->barrier || !team)
        return log_failure(SHUNT_ERROR_ARGUMENT,
                           "shunt_team_create_from was given a null argument or callback");
    if (callbacks->rank < 0 || callbacks->rank >= callbacks->size)
        return log_failure(SHUNT_ERROR_ARGUMENT,
                           "shunt_team_create_from: there is no rank %d of %d", callbacks->rank,
                           callbacks->size);
    group_t *group = malloc(sizeof *group);
    callback_error_t *error = malloc(sizeof *error);
    if (!group || !error) {
        free(group);
        free(error);
        return log_no_memory("a team");
    }
    *error = (callback_error_t){.users = 1};
    *group = (group_t){*callbacks, error, .size = callbacks->size};
    return stream_team_create(
        &(bootstrap_t){callbacks->rank, callbacks->size, group, .methods = &methods}, team);
}
