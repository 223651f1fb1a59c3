#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256, FILLER = 0xa5 };

/* A buffer with guards around it, and what all of that should hold. */
typedef struct {
    memory_t memory;
    char *image;
    size_t size, start;
    bool is_borrowed;
} side_t;

typedef struct {
    trial_t trial;
    MPI_Comm comm;
    int rank, ranks;
    int counts[MAX_TEST_RANKS], firsts[MAX_TEST_RANKS], displacements[MAX_TEST_RANKS];
    int total, span; /* The elements of the whole vector, and of a gather's output. */
    side_t input, output;
} run_t;

static void share_out(run_t *run)
{
    const trial_t *trial = &run->trial;
    for (int r = 0; r < run->ranks; r++) {
        uint64_t random = scramble(trial->seed + (uint64_t)r);
        int uneven = random % 4 == 0 ? 0 : (int)(random / 4 % (2 * (uint64_t)trial->count + 1));
        bool is_last_hope = r == run->ranks - 1 && run->total == 0;
        run->counts[r] = trial->uneven && !is_last_hope ? uneven : trial->count;
        run->firsts[r] = run->total;
        run->total += run->counts[r];
    }
    for (int i = 0; i < run->ranks; i++) {
        int r = trial->scattered ? run->ranks - 1 - i : i;
        run->displacements[r] = run->span + (trial->scattered ? 1 + (r + run->rank) % 3 : 0);
        run->span = run->displacements[r] + run->counts[r];
    }
    if (trial->collective == ALLREDUCE)
        run->total = trial->count;
}

static side_t side_new(const run_t *run, kind_t kind, char *arena, size_t shift, int count)
{
    side_t side = {.start = GUARD_BYTES + shift};
    side.size = side.start + (size_t)count * run->trial.type->extent + GUARD_BYTES;
    side.is_borrowed = arena != NULL;
    side.memory = arena ? (memory_t){.bytes = arena} : memory_new(kind, side.size);
    side.image = memset(allocate(side.size), FILLER + run->rank % 2, side.size);
    return side;
}

static char *element_of(const run_t *run, const side_t *side, int index)
{
    return side->image + side->start + (size_t)index * run->trial.type->extent;
}

static void write_inputs(const run_t *run, const side_t *side, int at, int first, int count,
                         int owner)
{
    const trial_t *trial = &run->trial;
    for (int i = 0; i < count; i++)
        write_input(element_of(run, side, at + i), trial->type, trial->operation->handle,
                    scramble(trial->seed) + (uint64_t)(first + i), owner);
}

static void prepare(run_t *run)
{
    const trial_t *trial = &run->trial;
    bool gathers = trial->collective == ALLGATHERV;
    int mine = run->counts[run->rank], inputs = gathers ? mine : run->total;
    int outputs = gathers                                                   ? run->span
                  : trial->collective == REDUCE_SCATTER && !trial->in_place ? mine
                                                                            : run->total;
    run->input = side_new(run, trial->input_kind, trial->input_arena, trial->input_shift,
                          trial->in_place ? 0 : inputs);
    run->output =
        side_new(run, trial->output_kind, trial->output_arena, trial->output_shift, outputs);
    write_inputs(run, trial->in_place ? &run->output : &run->input,
                 gathers && trial->in_place ? run->displacements[run->rank] : 0,
                 gathers ? run->firsts[run->rank] : 0, inputs, run->rank);
    copy(run->input.memory.bytes, run->input.image, run->input.size);
    copy(run->output.memory.bytes, run->output.image, run->output.size);
}

static int call(const run_t *run)
{
    const trial_t *trial = &run->trial;
    const void *send = trial->in_place ? MPI_IN_PLACE : run->input.memory.bytes + run->input.start;
    void *recv = run->output.memory.bytes + run->output.start;
    MPI_Datatype type = trial->type->handle;
    MPI_Op op = trial->operation->handle;
    if (trial->collective == ALLREDUCE)
        return MPI_Allreduce(send, recv, run->total, type, op, run->comm);
    if (trial->collective == REDUCE_SCATTER)
        return MPI_Reduce_scatter(send, recv, run->counts, type, op, run->comm);
    return MPI_Allgatherv(send, run->counts[run->rank], type, recv, run->counts, run->displacements,
                          type, run->comm);
}

static void work_out_output(const run_t *run)
{
    const trial_t *trial = &run->trial;
    if (trial->collective == ALLGATHERV) {
        for (int r = 0; r < run->ranks; r++)
            write_inputs(run, &run->output, run->displacements[r], run->firsts[r], run->counts[r],
                         r);
        return;
    }
    bool scatters = trial->collective == REDUCE_SCATTER;
    int first = scatters ? run->firsts[run->rank] : 0;
    int count = scatters ? run->counts[run->rank] : run->total;
    for (int i = 0; i < count; i++)
        write_result(element_of(run, &run->output, i), trial->type, trial->operation->handle,
                     scramble(trial->seed) + (uint64_t)(first + i), run->ranks);
    /* In place, MPI leaves the rest of the input undefined. */
    char *rest = element_of(run, &run->output, count);
    if (trial->in_place)
        copy(rest, run->output.memory.bytes + (rest - run->output.image),
             (size_t)(run->total - count) * trial->type->extent);
}

static const char *describe(const trial_t *trial)
{
    static const char *const names[] = {"Allreduce", "Allgatherv", "Reduce_scatter"};
    static _Thread_local char text[256];
    snprintf(text, sizeof text, "%s%s of %d %s with %s, seed %llu", names[trial->collective],
             trial->in_place ? " in place" : "", trial->count, trial->type->name,
             trial->operation->name, (unsigned long long)trial->seed);
    return text;
}

static void side_end(const run_t *run, side_t *side, bool check)
{
    if (check)
        check_bytes(side->memory.bytes, side->image, side->size, describe(&run->trial), 0);
    if (!side->is_borrowed)
        memory_free(side->memory);
    free(side->image);
}

static trial_t with_defaults(trial_t trial)
{
    trial.type = trial.type ? trial.type : type_of(MPI_FLOAT);
    trial.operation = trial.operation ? trial.operation : &operations[0];
    trial.comm = trial.comm ? trial.comm : &comm;
    return trial;
}

int trial_try(trial_t trial)
{
    run_t run = {.trial = with_defaults(trial)};
    run.comm = *run.trial.comm;
    MPI_Comm_rank(run.comm, &run.rank);
    MPI_Comm_size(run.comm, &run.ranks);
    share_out(&run);
    prepare(&run);
    int code = call(&run);
    if (code == MPI_SUCCESS)
        work_out_output(&run);
    side_end(&run, &run.input, code == MPI_SUCCESS);
    side_end(&run, &run.output, code == MPI_SUCCESS);
    return code;
}

static bool is_offloaded(const char *reason)
{
    return *reason == '\0' || strcmp(reason, HEAP) == 0;
}

/* In place, Reduce_scatter needs the heap unless no piece has another before it. */
static bool needs_scratch(const trial_t *trial)
{
    run_t run = {.trial = *trial};
    MPI_Comm_size(*trial->comm, &run.ranks);
    share_out(&run);
    int pieces = 0;
    for (int r = 0; r < run.ranks; r++)
        pieces += run.counts[r] > 0;
    return trial->collective == REDUCE_SCATTER && trial->in_place && pieces > 1;
}

void trial_run(trial_t trial, const char *reason)
{
    trial = with_defaults(trial);
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    bool on_host =
        trial.output_kind >= PAGEABLE && (trial.in_place || trial.input_kind >= PAGEABLE);
    expectation_t expectation = {on_host ? "mpi" : fallback_route(), reason};
    if (is_offloaded(reason))
        expectation =
            expect_offloaded(*trial.comm, trial.type->handle,
                             trial.collective == ALLGATHERV ? MPI_OP_NULL : trial.operation->handle,
                             needs_scratch(&trial) ? HEAP : reason);
    check_offloaded(expectation, describe(&trial), 0);
}

void trial_run_all(trial_t trial, const char *reason)
{
    for (int variant = 0; variant < 2 * COLLECTIVES; variant++) {
        trial.collective = variant % COLLECTIVES;
        trial.in_place = variant >= COLLECTIVES;
        trial.seed++;
        trial_run(trial, reason);
    }
}
