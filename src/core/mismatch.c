#include "core/mismatch.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"

#include "team/rounds.h"

void mismatch_raise(const team_t *team)
{
    team_agree(team, SHUNT_ERROR_ARGUMENT, NULL);
}

static shunt_status_t disagree(int first, const char *first_text, int second,
                               const char *second_text)
{
    return log_failure(SHUNT_ERROR_ARGUMENT, "the ranks disagree: rank %d %s, but rank %d %s",
                       first, first_text, second, second_text);
}

static shunt_status_t name_both(const team_t *team, int first, int second, const char *mine)
{
    shared_text_t texts[2];
    shunt_status_t status = team_broadcast_text(team, first, mine, &texts[0]);
    if (status == SHUNT_OK)
        status = team_broadcast_text(team, second, mine, &texts[1]);
    return status == SHUNT_OK ? disagree(first, texts[0].text, second, texts[1].text) : status;
}

static shunt_status_t compare(const team_t *team, uint64_t hash, const char *mine)
{
    bool is_same;
    int different;
    shunt_status_t status = team_all_equal(team, hash, &is_same);
    if (status != SHUNT_OK || is_same)
        return status;
    status = team_find_different(team, hash, &different);
    return status == SHUNT_OK ? name_both(team, 0, different, mine) : status;
}

static void describe(text_t *text, const call_t *call)
{
    text_add(text, "calls %s", collective_name(call->collective));
    if (!call_is_pairwise(call))
        text_add(text, " on %zu bytes", call->bytes);
    if (call_reduces(call))
        text_add(text, " of %s with %s", element_name(call->element), op_name(call->op));
    if (call_has_root(call))
        text_add(text, ", root %d", call->root);
}

shunt_status_t mismatch_between(int first, const call_t *first_call, int second,
                                const call_t *second_call)
{
    text_t texts[2] = {0};
    describe(&texts[0], first_call);
    describe(&texts[1], second_call);
    return disagree(first, texts[0].chars, second, texts[1].chars);
}

/* Hashes what decides which messages the MPI sends. Its reductions cut the vector by elements. */
static uint64_t shape_of(const call_t *call)
{
    uint64_t shape = hash_add(hash_add(1, call->collective), (uint64_t)call->root);
    return call_reduces(call) ? hash_add(hash_add(shape, call->bytes), element_size(call->element))
                              : shape;
}

static uint64_t hash_flows_up_to(const call_t *call, int last)
{
    uint64_t hash = 1;
    for (int index = 0; index <= last; index++)
        hash = hash_add(hash, call_flow(call, SPACE_INPUT, index).bytes);
    return hash;
}

/* Finds, by bisection, the first of a reduction's flows whose size differs between ranks. */
static shunt_status_t compare_flows(const team_t *team, const call_t *call)
{
    shunt_status_t status = SHUNT_OK;
    int low = 0;
    for (int high = team->size - 1; low < high && status == SHUNT_OK;) {
        int middle = low + (high - low) / 2;
        bool agrees;
        status = team_all_equal(team, hash_flows_up_to(call, middle), &agrees);
        if (agrees)
            low = middle + 1;
        else
            high = middle;
    }
    text_t text = {0};
    text_add(&text, "counts %zu bytes for rank %d", call_flow(call, SPACE_INPUT, low).bytes, low);
    return status == SHUNT_OK ? compare(team, hash_text(1, text.chars), text.chars) : status;
}

static shunt_status_t compare_reductions(const team_t *team, const call_t *call,
                                         const char *description)
{
    shunt_status_t status = !call_has_one_flow(call) ? compare_flows(team, call) : SHUNT_OK;
    if (status != SHUNT_OK)
        return status;
    status = compare(team, hash_text(1, description), description);
    if (status != SHUNT_ERROR_ARGUMENT)
        return status;
    if (control_block_claim_warning(WARNING_REDUCTIONS_DIFFER))
        log_fallback("the call is erroneous, and goes to the MPI");
    return SHUNT_OK;
}

static size_t bytes_expected(const call_t *call, int from)
{
    return call_flow_between(call, SPACE_OUTPUT, from).bytes;
}

void mismatch_warn_of_short_message(collective_t collective, int from, int to, size_t sent,
                                    size_t expected)
{
    if (control_block_claim_warning(WARNING_SHORT_MESSAGE))
        log_at(LOG_WARN,
               "the ranks disagree in %s: rank %d sends %zu bytes to rank %d, which expects %zu; "
               "the call is erroneous, and goes to the MPI",
               collective_name(collective), from, sent, to, expected);
}

/* Where the MPI sends no message of 0 bytes, its receiver would wait for ever. */
static shunt_status_t check_copies(const team_t *team, const call_t *call, const uint64_t sent[])
{
    text_t text = {0};
    for (int from = 0; from < team->size && text.length == 0; from++) {
        size_t expected = bytes_expected(call, from);
        if (sent[from] > expected ||
            (sent[from] == 0 && expected > 0 && !call->sends_empty_messages))
            text_add(&text, "rank %d sends %zu bytes to rank %d, but rank %d expects %zu", from,
                     (size_t)sent[from], team->rank, team->rank, expected);
    }
    uint64_t faults = text.length > 0;
    shunt_status_t status = team_sum(team, &faults, 1);
    for (int from = 0; from < team->size && status == SHUNT_OK && faults == 0; from++) {
        if (sent[from] < bytes_expected(call, from))
            mismatch_warn_of_short_message(call->collective, from, team->rank, sent[from],
                                           bytes_expected(call, from));
    }
    if (status != SHUNT_OK || faults == 0)
        return status;

    int rank;
    shared_text_t shared;
    status = team_find_lowest(team, text.length > 0, &rank);
    if (status == SHUNT_OK)
        status = team_broadcast_text(team, rank, text.chars, &shared);
    return status == SHUNT_OK
               ? log_failure(SHUNT_ERROR_ARGUMENT, "the ranks disagree: %s", shared.text)
               : status;
}

static shunt_status_t compare_copies(const team_t *team, const call_t *call, uint64_t sent[])
{
    for (int to = 0; to < team->size; to++)
        sent[to] = call_flow_between(call, SPACE_INPUT, to).bytes;
    shunt_status_t status = team_alltoall(team, sent);
    return status == SHUNT_OK ? check_copies(team, call, sent) : status;
}

shunt_status_t mismatch_diagnose(const team_t *team, const call_t *call)
{
    text_t description = {0};
    describe(&description, call);
    uint64_t *sent = calloc((size_t)team->size, sizeof *sent);
    shunt_status_t status = team_agree(team, sent ? SHUNT_OK : log_no_memory("a comparison"), NULL);
    if (status == SHUNT_OK)
        status = compare(team, shape_of(call), description.chars);
    if (status == SHUNT_OK && sent)
        status = call_reduces(call) ? compare_reductions(team, call, description.chars)
                                    : compare_copies(team, call, sent);
    free(sent);
    return status;
}
