/*
 * Property tests of the planner. Random plans are run on a model of memory, in which each byte
 * holds a number that tells where it came from, and remembers who touched it in this phase.
 */
#include "schedule/plan.h"

#include "base/util.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 9, SEEDS = 3000 };

typedef struct {
    uint64_t value;
    int writes;
    int reader, writer; /* The latest moves to do so. */
} byte_t;

typedef struct {
    byte_t *bytes;
    size_t size;
} area_t;

typedef struct {
    call_t calls[MOST_RANKS];
    portion_t portions[MOST_RANKS][MOST_RANKS];
    int ranks;
    bool hidden[MOST_RANKS][2];
    plan_t plan;
    area_t areas[MOST_RANKS][SPACE_COUNT]; /* In place, the input is a part of the output. */
    int worker, move, first_move_of_phase;
    const char *fault;
} model_t;

/*
 * The model says for itself what each collective does. Those with equal counts are special cases,
 * and to the planner every pairwise call is an all-to-all with some empty blocks.
 */
static collective_t kind_of(const call_t *call)
{
    const collective_t collective = call->collective;
    if (collective >= ALLTOALL)
        return collective == SCAN || collective == EXSCAN ? collective : ALLTOALL;
    return collective == ALLGATHERV             ? ALLGATHER
           : collective == REDUCE_SCATTER_BLOCK ? REDUCE_SCATTER
                                                : collective;
}

static bool has_flow(const call_t *call, int from, int to)
{
    const collective_t collective = call->collective;
    return collective == GATHER || collective == GATHERV     ? to == call->root
           : collective == SCATTER || collective == SCATTERV ? from == call->root
                                                             : true;
}

static uint64_t input_value(int rank, size_t index)
{
    return hash_add(hash_add(1, (uint64_t)rank), index);
}

/* In any order, with gaps. Returns their span. */
static size_t scatter_extents(model_t *m, int rank, space_t space, uint64_t *seed)
{
    size_t ranks = (size_t)m->ranks, end = 0, turn = draw(seed, ranks);
    for (size_t i = 0; i < ranks; i++) {
        portion_t *portion = &m->portions[rank][(i + turn) % ranks];
        extent_t *extent = space == SPACE_INPUT ? &portion->input : &portion->output;
        extent->offset = extent->bytes ? end + draw(seed, 3) : 0;
        end = max_size(end, extent->offset + extent->bytes);
    }
    return end;
}

static size_t draw_bytes(uint64_t *seed, size_t scale)
{
    return draw(seed, 4) ? draw(seed, scale) : 0;
}

/* Returns the bytes of the whole vector. */
static size_t draw_portions(model_t *m, const call_t *call, uint64_t *seed)
{
    size_t scale = draw(seed, 2) ? 40 : kind_of(call) == ALLTOALL ? 1200 : 3000, total = 0;
    for (int a = 0; a < m->ranks; a++) {
        size_t bytes = draw_bytes(seed, scale);
        for (int b = 0; b < m->ranks; b++) {
            if (kind_of(call) == REDUCE_SCATTER)
                m->portions[b][a].input = (extent_t){bytes ? total : 0, bytes};
            if (kind_of(call) == ALLTOALL) {
                bytes = call->in_place && b < a ? m->portions[b][a].input.bytes
                                                : has_flow(call, a, b) * draw_bytes(seed, scale);
                m->portions[a][b].input.bytes = bytes;
                m->plan.longest_flow = max_size(m->plan.longest_flow, bytes);
            }
            if (kind_of(call) != REDUCE_SCATTER)
                m->portions[b][a].output.bytes = bytes;
        }
        total += bytes;
    }
    return total;
}

static void size_buffers(model_t *m, call_t *call, int rank, uint64_t *seed)
{
    portion_t *portions = m->portions[rank];
    call->input.bytes = call->output.bytes = call->bytes;
    if (kind_of(call) == REDUCE_SCATTER && !call->in_place)
        call->output.bytes = portions[rank].input.bytes;
    if ((kind_of(call) == REDUCE && rank != call->root) ||
        (kind_of(call) == EXSCAN && rank == 0 && !call->in_place))
        call->output.bytes = 0;
    if (kind_of(call) == ALLGATHER || kind_of(call) == ALLTOALL) {
        call->output.bytes = scatter_extents(m, rank, SPACE_OUTPUT, seed);
        call->input.bytes = portions[rank].output.bytes;
    }
    if (kind_of(call) != ALLTOALL)
        return;
    call->input.bytes =
        call->in_place ? call->output.bytes : scatter_extents(m, rank, SPACE_INPUT, seed);
    for (int other = 0; other < m->ranks && call->in_place; other++)
        portions[other].input = portions[other].output;
}

static void draw_call(model_t *m, uint64_t *seed)
{
    /* The neighbourhood collectives after the first would only repeat it. */
    call_t call = {.collective = draw(seed, NEIGHBOR_ALLGATHER + 1),
                   .ranks = m->ranks,
                   .root = (int)draw(seed, (size_t)m->ranks)};
    bool in_place = call.in_place =
        (draw(seed, 2) && !call_is_sparse(&call)) || kind_of(&call) == BCAST;
    call.bytes = draw_portions(m, &call, seed);
    for (int rank = 0; rank < m->ranks; rank++) {
        call.rank = rank;
        call.portions = m->portions[rank];
        call.in_place = kind_of(&call) == REDUCE_SCATTER ? draw(seed, 2) /* Each rank may choose. */
                        : kind_of(&call) == REDUCE       ? in_place && rank == call.root
                                                         : in_place;
        size_buffers(m, &call, rank, seed);
        m->calls[rank] = call;
    }
}

static area_t area_new(size_t size)
{
    return (area_t){calloc(size + 1, sizeof(byte_t)), size};
}

static void fill_memory(model_t *m, int rank)
{
    const call_t *call = &m->calls[rank];
    area_t *areas = m->areas[rank];
    size_t own = kind_of(call) == ALLGATHER ? call->portions[rank].output.offset : 0;
    areas[SPACE_OUTPUT] = area_new(call->output.bytes);
    areas[SPACE_HEAP] = area_new(access_uses_heap(m->plan.access[rank]) ? m->plan.heap_bytes : 0);
    areas[SPACE_INPUT] = call->in_place
                             ? (area_t){areas[SPACE_OUTPUT].bytes + own, call->input.bytes}
                             : area_new(call->input.bytes);
    for (size_t i = 0; i < call->input.bytes; i++)
        areas[SPACE_INPUT].bytes[i].value = input_value(rank, i);
}

static void draw_model(model_t *m, uint64_t seed)
{
    plan_t *plan = &m->plan;
    m->ranks = 1 + (int)draw(&seed, MOST_RANKS);
    plan->heap_bytes = 1024 * (size_t)m->ranks + draw(&seed, 8192);
    plan->call = &m->calls[draw(&seed, (size_t)m->ranks)];
    draw_call(m, &seed);
    size_t hidden_odds = 1 + draw(&seed, 12);
    for (int rank = 0; rank < m->ranks; rank++) {
        size_t shares_with = draw(&seed, (size_t)rank + 1);
        m->plan.leaders[rank] = rank;
        m->plan.leaders[rank] = m->plan.leaders[shares_with];
        bool *hidden = m->hidden[rank];
        hidden[SPACE_INPUT] = draw(&seed, hidden_odds) == 0;
        hidden[SPACE_OUTPUT] = draw(&seed, hidden_odds) == 0;
        plan->access[rank] =
            plan_access(&m->calls[rank], rank, m->calls[rank].in_place, hidden[0], hidden[1]);
        plan->portions[rank] = m->portions[rank];
        fill_memory(m, rank);
    }
}

static void require(model_t *m, bool condition, const char *fault)
{
    if (!condition && !m->fault)
        m->fault = fault;
}

static byte_t *bytes_at(model_t *m, place_t place, size_t size)
{
    area_t area = m->areas[place.rank][place.space];
    require(m, place.offset + size <= area.size, "a move leaves its buffer");
    if (place.rank != m->worker)
        require(m,
                place.space == SPACE_HEAP
                    ? m->plan.leaders[m->worker] == m->worker
                    : !m->hidden[place.rank][place.space] &&
                          plan_reaches(&m->plan, m->worker, place.rank, place.space),
                "a move names memory that its worker has not mapped");
    return m->fault ? NULL : area.bytes + place.offset;
}

static bool is_another_move(const model_t *m, int move)
{
    return move >= m->first_move_of_phase && move != m->move;
}

/* Combining is not commutative here, so a result shows the order of its sources. */
static void run_move(void *context, const move_t *move)
{
    model_t *m = context;
    byte_t *places[2 * MOST_RANKS] = {0};
    int count = move->sources + move->destinations;
    m->move++;
    require(m, move->bytes && move->sources > 0 && move->destinations > 0, "a move is empty");
    require(m, m->plan.workers[m->worker], "a rank that is no worker has a move");
    for (int p = 0; p < count; p++)
        places[p] = bytes_at(m, move->places[p], move->bytes);
    for (size_t i = 0; i < move->bytes && !m->fault; i++) {
        uint64_t value = 0;
        for (int p = 0; p < count; p++) {
            byte_t *byte = &places[p][i];
            require(m, !is_another_move(m, byte->writer), "two moves race");
            if (p < move->sources) {
                value = 3 * value + byte->value;
                byte->reader = is_another_move(m, byte->reader) ? byte->reader : m->move;
            } else {
                require(m, !is_another_move(m, byte->reader), "two moves race");
                *byte = (byte_t){value, byte->writes + 1, byte->reader, m->move};
            }
        }
    }
}

static uint64_t reduced_value(int sources, size_t index)
{
    uint64_t value = 0;
    for (int rank = 0; rank < sources; rank++)
        value = 3 * value + input_value(rank, index);
    return value;
}

/* Uses up the byte's one write, so that any that remain are writes outside the result. */
static void expect_result(model_t *m, byte_t *byte, uint64_t value, int writes)
{
    require(m, byte->value == value, "an output byte is wrong");
    require(m, byte->writes == writes, "an output byte is not written exactly once");
    byte->writes = 0;
}

static void check_copies(model_t *m, int rank, byte_t output[])
{
    const call_t *call = &m->calls[rank];
    for (int from = 0; from < m->ranks; from++) {
        extent_t extent = call->portions[from].output;
        size_t start = m->portions[from][rank].input.offset;
        bool stays = call->in_place && from == rank;
        if (kind_of(call) == BCAST)
            extent = (extent_t){0, from == call->root ? call->bytes : 0};
        for (size_t i = 0; i < extent.bytes; i++)
            expect_result(m, &output[extent.offset + i], input_value(from, start + i), !stays);
    }
}

static void check_rank(model_t *m, int rank)
{
    const call_t *call = &m->calls[rank];
    byte_t *output = m->areas[rank][SPACE_OUTPUT].bytes;
    extent_t reduced = kind_of(call) == REDUCE_SCATTER ? call->portions[rank].input
                                                       : (extent_t){0, call->output.bytes};
    if (!call_reduces(call))
        check_copies(m, rank, output);
    const int sources = kind_of(call) == SCAN     ? rank + 1
                        : kind_of(call) == EXSCAN ? rank
                                                  : m->ranks;
    for (size_t i = 0; i < reduced.bytes && call_reduces(call) && sources > 0; i++)
        expect_result(m, &output[i], reduced_value(sources, reduced.offset + i), 1);
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        for (size_t i = 0; i < m->areas[rank][space].size; i++)
            require(m, m->areas[rank][space].bytes[i].writes == 0, "a write outside the result");
    }
}

static void run_model(model_t *m)
{
    plan_make(&m->plan);
    for (size_t phase = 0; phase < m->plan.phases; phase++) {
        m->first_move_of_phase = m->move + 1;
        for (m->worker = 0; m->worker < m->ranks; m->worker++)
            plan_visit(&m->plan, phase, m->worker, run_move, m);
    }
    for (int rank = 0; rank < m->ranks; rank++) {
        check_rank(m, rank);
        for (space_t space = m->calls[rank].in_place; space < SPACE_COUNT; space++)
            free(m->areas[rank][space].bytes);
    }
}

static void each_output_byte_is_written_once_and_nothing_else(void)
{
    int pipelined = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        model_t model = {0};
        draw_model(&model, hash_add(seed, 1));
        run_model(&model);
        pipelined += model.plan.phases > 4;
        if (model.fault)
            fprintf(stderr, "seed %d: %s\n", (int)seed, model.fault);
        CU_ASSERT_PTR_NULL_FATAL(model.fault);
    }
    CU_ASSERT(pipelined > SEEDS / 10);
}

static void add_bytes(void *total, const move_t *move)
{
    *(size_t *)total += move->bytes;
}

static void allreduce_is_shared_among_gpus_in_one_phase(void)
{
    const call_t call = {ALLREDUCE, .ranks = 4, .bytes = 3 * (MIB << 12)};
    plan_t plan = {&call, .leaders = {0, 1, 0, 3}};
    plan_make(&plan);
    CU_ASSERT(plan.phases == 1);
    for (int rank = 0; rank < 4; rank++) {
        size_t bytes = 0;
        plan_visit(&plan, 0, rank, add_bytes, &bytes);
        CU_ASSERT(bytes == (rank == 2 ? 0 : MIB << 12));
    }
}

CU_TestInfo plan_tests[] = {
    TEST(each_output_byte_is_written_once_and_nothing_else),
    TEST(allreduce_is_shared_among_gpus_in_one_phase),
    CU_TEST_INFO_NULL,
};
