#include "trial.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    request_t request;
    int rank, ranks;
    int inputs, outputs; /* The elements that this rank's buffers span. */
    side_t input, output;
} run_t;

static int uneven_count(const trial_t *trial, uint64_t key)
{
    uint64_t random = scramble(trial->seed + key);
    return random % 4 == 0 ? 0 : (int)(random / 4 % (2 * (uint64_t)trial->count + 1));
}

/* Some data there always is: the last rank's piece, or in an exchange each rank's own block. */
static int count_of(const run_t *run, int from, int to)
{
    const trial_t *trial = &run->trial;
    bool is_exchange = exchanges(trial->collective);
    if (!trial->uneven || !may_be_uneven(trial->collective) ||
        from == (is_exchange ? to : run->ranks - 1))
        return trial->count;
    if (!is_exchange)
        return uneven_count(trial, (uint64_t)from);
    bool swaps = trial->in_place && from > to; /* Then both ways are equal. */
    return uneven_count(trial, swaps ? (uint64_t)to * MAX_TEST_RANKS + from
                                     : (uint64_t)from * MAX_TEST_RANKS + to);
}

/* Returns the elements that the blocks span. */
static int place_blocks(const run_t *run, blocks_t *blocks)
{
    collective_t collective = run->trial.collective;
    bool scattered = run->trial.scattered && (collective == ALLGATHERV || collective == ALLTOALLV);
    int span = 0;
    for (int i = 0; i < run->ranks; i++) {
        int r = scattered ? run->ranks - 1 - i : i;
        blocks->displacements[r] = span + (scattered ? 1 + (r + run->rank) % 3 : 0);
        span = blocks->displacements[r] + blocks->counts[r];
    }
    return span;
}

static void share_out(run_t *run)
{
    collective_t collective = run->trial.collective;
    request_t *request = &run->request;
    for (int r = 0; r < run->ranks; r++) {
        request->sent.counts[r] = count_of(run, run->rank, r);
        request->received.counts[r] = count_of(run, r, run->rank);
    }
    int sent = place_blocks(run, &request->sent), received = place_blocks(run, &request->received);
    int own = request->received.counts[run->rank];
    run->inputs = exchanges(collective) ? sent : scatters(collective) ? received : own;
    run->outputs = exchanges(collective) || gathers(collective) ? received : own;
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

static uint64_t data_seed(const trial_t *trial)
{
    return trial->seed + (trial->repetition << 48);
}

/* What rank `from` supplies. Only in an exchange does that depend on `to`. */
static void write_inputs(const run_t *run, const side_t *side, int at, int count, int from, int to)
{
    const trial_t *trial = &run->trial;
    uint64_t key =
        scramble(data_seed(trial) + (exchanges(trial->collective) ? (uint64_t)to << 32 : 0));
    for (int i = 0; i < count; i++)
        write_input(element_of(run, side, at + i), trial->type, trial->operation->handle,
                    key + (uint64_t)i, from);
}

static void write_all_inputs(const run_t *run, const side_t *side)
{
    const trial_t *trial = &run->trial;
    const blocks_t *sent = &run->request.sent;
    int me = run->rank;
    if (exchanges(trial->collective)) {
        for (int r = 0; r < run->ranks; r++)
            write_inputs(run, side, sent->displacements[r], sent->counts[r], me, r);
    } else if (gathers(trial->collective) && trial->in_place) {
        write_inputs(run, side, run->request.received.displacements[me], run->inputs, me, 0);
    } else if (trial->collective != BCAST || me == run->request.root) {
        write_inputs(run, side, 0, run->inputs, me, 0);
    }
}

static bool has_output(const run_t *run)
{
    const collective_t collective = run->trial.collective;
    return collective == REDUCE ? run->rank == run->request.root
                                : collective != EXSCAN || run->rank > 0;
}

static void prepare(run_t *run)
{
    const trial_t *trial = &run->trial;
    bool fills_output = trial->in_place && run->inputs > run->outputs;
    run->input = side_new(run, trial->input_kind, trial->input_arena, trial->input_shift,
                          trial->in_place ? 0 : run->inputs);
    run->output = side_new(run, trial->output_kind, trial->output_arena, trial->output_shift,
                           fills_output ? run->inputs : run->outputs);
    write_all_inputs(run, trial->in_place ? &run->output : &run->input);
    copy(run->input.memory.bytes, run->input.image, run->input.size);
    copy(run->output.memory.bytes, run->output.image, run->output.size);
    char *recv = run->output.memory.bytes + run->output.start;
    /* MPICH refuses NULL for the first rank's output of an Exscan. */
    const bool names_output = has_output(run) || trial->collective == EXSCAN;
    run->request.recv = names_output ? recv : NULL;
    run->request.send = !trial->in_place ? run->input.memory.bytes + run->input.start
                        : names_output   ? MPI_IN_PLACE
                                         : recv;
}

static void work_out_reduction(const run_t *run)
{
    const trial_t *trial = &run->trial;
    int first = scatters(trial->collective) ? run->request.received.displacements[run->rank] : 0;
    const int owners =
        scans(trial->collective) ? run->rank + (trial->collective == SCAN) : run->ranks;
    for (int i = 0; i < run->outputs && has_output(run); i++)
        write_result(element_of(run, &run->output, i), trial->type, trial->operation->handle,
                     scramble(data_seed(trial)) + (uint64_t)(first + i), owners);
    /* In place, MPI leaves the rest of the input undefined. */
    char *rest = element_of(run, &run->output, run->outputs);
    if (trial->in_place)
        copy(rest, run->output.memory.bytes + (rest - run->output.image),
             (size_t)(run->inputs - run->outputs) * trial->type->extent);
}

static void work_out_output(const run_t *run)
{
    const blocks_t *received = &run->request.received;
    if (reduces(run->trial.collective))
        work_out_reduction(run);
    else if (run->trial.collective == BCAST)
        write_inputs(run, &run->output, 0, run->outputs, run->request.root, 0);
    else
        for (int r = 0; r < run->ranks; r++)
            write_inputs(run, &run->output, received->displacements[r], received->counts[r], r,
                         run->rank);
}

static const char *describe(const trial_t *trial)
{
    static _Thread_local char text[256];
    snprintf(text, sizeof text, "%s%s of %d %s with %s, seed %llu, by %s",
             name_of(trial->collective), trial->in_place ? " in place" : "", trial->count,
             trial->type->name, trial->operation->name, (unsigned long long)trial->seed,
             last_route());
    return text;
}

static void side_end(const run_t *run, side_t *side, bool check)
{
    if (check)
        check_bytes(side->memory.bytes, side->image, side->size, describe(&run->trial), 0);
    /* After a kernel's fault only a reset frees it. */
    if (!side->is_borrowed && (check || cuCtxSynchronize() == CUDA_SUCCESS))
        memory_free(side->memory);
    free(side->image);
}

static void begin(run_t *run, trial_t trial)
{
    trial.type = trial.type ? trial.type : type_of(MPI_FLOAT);
    trial.operation = trial.operation ? trial.operation : &operations[0];
    trial.in_place |= trial.collective == BCAST;
    *run = (run_t){trial, .request = {trial.collective, .type = trial.type->handle,
                                      .op = trial.operation->handle,
                                      .comm = trial.comm ? *trial.comm : comm}};
    MPI_Comm_rank(run->request.comm, &run->rank);
    MPI_Comm_size(run->request.comm, &run->ranks);
    run->request.root = (int)(scramble(trial.seed) % (uint64_t)run->ranks);
    share_out(run);
}

static int start_and_wait(const request_t *request)
{
    MPI_Request handle;
    await_turn(0);
    const int code = start_call(request, &handle);
    pass_turn(0);
    return code == MPI_SUCCESS ? MPI_Wait(&handle, MPI_STATUS_IGNORE) : code;
}

static int finish(run_t *run)
{
    prepare(run);
    if (run->trial.delay_us)
        usleep(run->trial.delay_us);
    int code = run->trial.is_nonblocking ? start_and_wait(&run->request)
               : run->trial.large_form   ? make_large_call(&run->request)
                                         : make_call(&run->request, false);
    if (code == MPI_SUCCESS)
        work_out_output(run);
    side_end(run, &run->input, code == MPI_SUCCESS);
    side_end(run, &run->output, code == MPI_SUCCESS);
    return code;
}

int trial_root(trial_t trial)
{
    run_t run;
    begin(&run, trial);
    return run.request.root;
}

int trial_try(trial_t trial)
{
    run_t run;
    begin(&run, trial);
    return finish(&run);
}

/* In place, an exchange needs the heap, and so does a scatter if one piece has another before it,
 * and a scan if a later rank reads the input of one that has a result. */
static bool overwrites_input(const run_t *run)
{
    int pieces = 0;
    for (int r = 0; r < run->ranks; r++)
        pieces += run->request.received.counts[r] > 0;
    collective_t collective = run->trial.collective;
    return run->trial.in_place && (exchanges(collective) || (scatters(collective) && pieces > 1) ||
                                   (scans(collective) && run->ranks > 1 + (collective == EXSCAN)));
}

/* Collective. */
static bool is_misaligned_somewhere(const run_t *run)
{
    const trial_t *trial = &run->trial;
    size_t unit = reduces(trial->collective) ? (size_t)trial->type->first.bytes : 1;
    bool writes = has_output(run) && run->outputs > 0;
    int misaligned = (!trial->in_place && trial->input_shift % unit) ||
                     ((trial->in_place || writes) && trial->output_shift % unit);
    PMPI_Allreduce(MPI_IN_PLACE, &misaligned, 1, MPI_INT, MPI_LOR, run->request.comm);
    return misaligned;
}

static bool needs_staging(kind_t kind)
{
    return kind < PAGEABLE && kind != MANAGED;
}

static size_t bytes_of(const run_t *run, int elements)
{
    return (size_t)elements * (size_t)run->trial.type->extent;
}

/* From the first block that has data to the end of the last. */
static size_t span_of(const run_t *run, const blocks_t *blocks)
{
    int first = INT_MAX, end = 0;
    for (int r = 0; r < run->ranks; r++) {
        const int start = blocks->displacements[r], count = blocks->counts[r];
        first = count > 0 && start < first ? start : first;
        end = count > 0 && start + count > end ? start + count : end;
    }
    return end > 0 ? bytes_of(run, end - first) : 0;
}

/* Whether the call offers enough of each of this rank's buffers. */
static bool offers_enough(const run_t *run, size_t input)
{
    const collective_t collective = run->trial.collective;
    const size_t output = !has_output(run) ? 0
                          : gathers(collective) || exchanges(collective)
                              ? span_of(run, &run->request.received)
                              : bytes_of(run, run->outputs);
    if (run->trial.in_place)
        return input >= WORTH_MAPPING || output >= WORTH_MAPPING;
    return (input == 0 || input >= WORTH_MAPPING) && (output == 0 || output >= WORTH_MAPPING);
}

/* Collective, but only where the ranks' parts may differ enough to matter. */
static volume_t volume_of(const run_t *run)
{
    const trial_t *trial = &run->trial;
    const size_t input = exchanges(trial->collective) ? span_of(run, &run->request.sent)
                                                      : bytes_of(run, run->inputs);
    if (bytes_of(run, (2 * trial->count + 3) * run->ranks) <= SLOT_BYTES)
        return (volume_t){.input_bytes = input};
    /* On one GPU no other rank reaches the first one's buffers. */
    const bool is_reached = run->rank > 0 || !is_on_one_gpu(run->request.comm);
    int64_t most[] = {(int64_t)input, is_reached && !offers_enough(run, input)};
    PMPI_Allreduce(MPI_IN_PLACE, most, 2, MPI_INT64_T, MPI_MAX, run->request.comm);
    return (volume_t){(size_t)most[0], !most[1]};
}

static expectation_t adding_host_slots(const run_t *run, expectation_t expectation, size_t bytes)
{
    const trial_t *trial = &run->trial;
    return with_host_slots(expectation, run->request.comm, trial->collective, trial->type->handle,
                           trial->operation->handle, bytes);
}

/* In a Reduce or an Exscan some rank has only an input, and with that on the host it declines. */
static bool is_mixed_and_fits(const run_t *run)
{
    const trial_t *trial = &run->trial;
    const bool has_host_input = trial->input_kind >= PAGEABLE;
    return !trial->in_place && has_host_input != (trial->output_kind >= PAGEABLE) &&
           !((trial->collective == REDUCE || trial->collective == EXSCAN) && has_host_input) &&
           !getenv("SHUNT_VERIFY") &&
           fits_host_slots(run->request.comm, trial->type->handle,
                           reduces(trial->collective) ? trial->operation->handle : MPI_OP_NULL,
                           bytes_of(run, run->inputs));
}

static expectation_t expectation_of(const run_t *run, const char *reason)
{
    const trial_t *trial = &run->trial;
    if (is_mixed_and_fits(run))
        return (expectation_t){"peer", .reason = HOST_SLOTS};
    /* A rank's own obstacle comes before another rank's. */
    if (strcmp(reason, OTHER_RANK) == 0 && scans(trial->collective) && nccl_is_forced())
        reason = "NCCL has no scan";
    const bool on_device =
        (!trial->in_place && needs_staging(trial->input_kind) && run->inputs > 0) ||
        ((trial->in_place || has_output(run)) && needs_staging(trial->output_kind));
    const bool open_mpi_crashes = trial->collective == REDUCE_SCATTER ||
                                  (trial->is_nonblocking && reduces(trial->collective));
    const char *fallback = open_mpi_crashes ? cpu_reduction_route() : fallback_route();
    if (*reason && strcmp(reason, HEAP) != 0)
        return adding_host_slots(run,
                                 (expectation_t){on_device ? fallback : "mpi", .reason = reason},
                                 bytes_of(run, run->inputs));
    expectation_t expectation = expect_with_volume(
        run->request.comm, trial->collective, trial->type->handle, trial->operation->handle,
        overwrites_input(run) ? HEAP : reason, volume_of(run));
    if (strcmp(expectation.route, "nccl") == 0 &&
        (overwrites_input(run) || is_misaligned_somewhere(run)))
        expectation.reason = HEAP;
    if (!is_offloaded(expectation.route) && !on_device)
        expectation.route = "mpi";
    return expectation;
}

void trial_run(trial_t trial, const char *reason)
{
    run_t run;
    begin(&run, trial);
    EXPECT(finish(&run) == MPI_SUCCESS);
    check_offloaded(expectation_of(&run, reason), describe(&run.trial), 0);
}

void trial_expect(trial_t trial, const char *route, const char *reason)
{
    run_t run;
    begin(&run, trial);
    EXPECT(finish(&run) == MPI_SUCCESS);
    check_offloaded(adding_host_slots(&run, (expectation_t){route, .reason = reason},
                                      volume_of(&run).input_bytes),
                    describe(&run.trial), 0);
}

void trial_run_all(trial_t trial, const char *reason)
{
    for (int variant = 0; variant < 2 * COLLECTIVES; variant++) {
        trial.collective = variant % COLLECTIVES;
        trial.in_place = variant >= COLLECTIVES;
        trial.seed++;
        if (trial.collective != BCAST || trial.in_place)
            trial_run(trial, reason);
    }
}
