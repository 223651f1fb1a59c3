#include "case.h"

#include "elements.h"
#include "tests/sim/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TINY = 5 };

case_t small_case(call_t call, shunt_type_t type)
{
    bool is_gemm = call >= FIRST_GEMM;
    /* Left to itself, Shunt overlaps no GEMM that is as small as these. */
    return (case_t){
        call,    type,       .count = is_gemm ? 24 : 301,
        .m = 16, .alpha = 1, .options.chunks = is_gemm ? sim_option("TEST_CHUNKS", 0) : 0};
}

case_t large_case(call_t call, shunt_type_t type)
{
    case_t c = small_case(call, type);
    c.m = call == ALLGATHER_GEMM ? 8 : 136; /* A gather's shards are k high, which is more. */
    c.count = PACKET_LIMIT / element_size(type);
    c.count = call >= FIRST_GEMM ? c.count / c.m + 20 : c.count + 1003;
    return c;
}

case_t symmetric(case_t c)
{
    c.arena = IN_SYMMETRIC;
    c.options.flags |= SHUNT_SYMMETRIC;
    return c;
}

case_t whole_shards_case(call_t call)
{
    case_t c = symmetric(small_case(call, SHUNT_FP32));
    c.m = 128;
    c.count = 140;
    c.options.chunks = call == GEMM_ALLREDUCE ? 2 : 1;
    return c;
}

bool case_reduces(const case_t *c)
{
    return c->call == ALLREDUCE || c->call == REDUCE_SCATTER;
}

bool case_is_symmetric(const case_t *c)
{
    return c->options.flags & SHUNT_SYMMETRIC;
}

static size_t count_numbered(const case_t *c, int number)
{
    const size_t mixed[] = {c->count, 0, c->count < TINY ? c->count : TINY};
    if (c->shape == MIXED)
        return mixed[number % 3];
    return c->shape == EVEN ? c->count : c->count - c->count * (size_t)(number % 4) / 7;
}

size_t case_share(const case_t *c, int owner)
{
    return count_numbered(c, owner);
}

/* With two ranks one direction is full and the other tiny. A third brings empty pairs. */
size_t case_count(const case_t *c, int from, int to)
{
    return count_numbered(c, from + 2 * to + 2 * (from / 2) + 1);
}

static bool switch_has(shunt_type_t type, shunt_op_t op)
{
    if (op == SHUNT_PROD || element_size(type) == 1)
        return false;
    return op == SHUNT_SUM || (type != SHUNT_FP32 && type != SHUNT_FP64);
}

static bool takes_the_switch(const case_t *c, int size)
{
    const char *order = getenv("SHUNT_ROUTES");
    bool is_first = (c->call == ALLREDUCE && size >= (case_is_symmetric(c) ? 4 : 5)) ||
                    (order && strncmp(order, "nvls", 4) == 0);
    bool has_it = c->call == ALLGATHERV || (case_reduces(c) && switch_has(c->type, c->op));
    /* On symmetric memory the switch needs an input and an output that agree modulo 16. */
    if (c->call == ALLREDUCE && case_is_symmetric(c) && c->is_misaligned && !c->in_place)
        return false;
    return size > 1 && is_first && has_it && c->count * element_size(c->type) > PACKET_LIMIT;
}

bool case_allows_route(const case_t *c, int size, const char *route)
{
    if (!best_route_is("nvls"))
        return best_route_is(route);
    /* A GEMM's route follows from the size of its chunks, which is up to Shunt. */
    if (c->call >= FIRST_GEMM && strcmp(route, "nvls") == 0)
        return true;
    return strcmp(route, takes_the_switch(c, size) ? "nvls" : "peer") == 0;
}

const char *case_text(const case_t *c)
{
    static const char *const calls[CALLS] = {
        "allreduce",      "allgatherv",  "reduce_scatter", "alltoallv",      "pipelined",
        "ring",           "pairs",       "chain",          "allgather_gemm", "gemm_reduce_scatter",
        "gemm_allreduce", "gemm_overlap"};
    static char text[300];
    snprintf(
        text, sizeof text,
        "%s of %zu %s, op %d, shape %d, data %d, arena %d, in place %d, misaligned %d, "
        "gaps %d, flags %d, sms %d, chunks %d, m %zu, k %zu, transposes %d%d, alpha %g, beta %g",
        calls[c->call], c->count, element_name(c->type), c->op, c->shape, c->data, c->arena,
        c->in_place, c->is_misaligned, c->has_gaps, c->options.flags, c->options.sms,
        c->options.chunks, c->m, c->k, c->transpose_a, c->transpose_b, c->alpha, c->beta);
    return text;
}
