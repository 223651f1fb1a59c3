#include "routes/nccl/relay.h"

#include "base/log.h"
#include "routes/nccl/schedule.h"
#include "routes/view.h"
#include "routes/worker.h"

#include <stdatomic.h>
#include <stdlib.h>

static const char consequence[] = "calls that NCCL cannot make on the buffers go to the MPI";

/* Each takes a communicator from the program, and MPICH has only 2,046. */
enum { MAX_SPLITS = 32 };
static atomic_int splits;

static shunt_status_t split_team(relay_t *relay, const team_t *team, const roster_t *roster,
                                 bootstrap_t *part)
{
    relay->has_split = true;
    shunt_status_t status = SHUNT_OK;
    if (++splits > MAX_SPLITS)
        status = log_failure(SHUNT_ERROR_UNAVAILABLE,
                             "%d communicators share GPUs across hosts already", MAX_SPLITS);
    status = team_agree(team, status, consequence);
    if (status != SHUNT_OK)
        return status;
    status = team->bootstrap.methods->subset(team->bootstrap.context, roster->crew,
                                             roster->crew_size, part);
    return team_agree(team, status, consequence);
}

/* Where no GPU is shared, a crew needs no communicator of its own. */
static shunt_status_t form_crew(relay_t *relay, const team_t *team, const roster_t *roster)
{
    team_t *crew = &relay->crew;
    bootstrap_t part = roster->gpu_count == team->size ? bootstrap_alone() : (bootstrap_t){0};
    shunt_status_t status = part.methods ? SHUNT_OK : split_team(relay, team, roster, &part);
    if (status != SHUNT_OK) {
        bootstrap_release(&part);
        return status;
    }
    part.block = team->bootstrap.block;
    team_begin(crew, &part);
    crew->progress = team->progress;
    status = team_convene(crew);
    return status == SHUNT_OK && crew->obstacle != REASON_NONE ? SHUNT_ERROR_SYSTEM : status;
}

static shunt_status_t equip(relay_t *relay, const team_t *team, gpu_t *gpu)
{
    relay->portions = calloc((size_t)relay->crew.size * (size_t)team->size, sizeof(portion_t));
    if (!relay->portions)
        return log_no_memory("an all-to-all's layout");
    return module_get(gpu) ? board_show(&relay->crew.board, gpu) : SHUNT_ERROR_DRIVER;
}

/* A crew that fails to get a board or heaps has warned of it. */
shunt_status_t relay_open(relay_t *relay, const team_t *team, const roster_t *roster, gpu_t *gpu)
{
    shunt_status_t status = form_crew(relay, team, roster);
    if (status == SHUNT_OK)
        status = heaps_join(&relay->heaps, &relay->crew, gpu, roster->crew_key, true);
    status = team_agree(team, status, NULL);
    return status == SHUNT_OK ? team_agree(team, equip(relay, team, gpu), consequence) : status;
}

void relay_close(relay_t *relay)
{
    heaps_leave(&relay->heaps);
    team_close(&relay->crew);
    free(relay->portions);
    splits -= relay->has_split;
    *relay = (relay_t){0};
}

typedef struct {
    relayed_t relayed;
    const schedule_t *schedule;
    team_t *crew;
    link_t *link;
    gpu_t *gpu;
} run_t;

/* Waits for the whole crew, or for its leader alone. */
static bool crew_succeeds(const run_t *run, bool everyone)
{
    bool workers[MAX_RANKS];
    int culprit = 0;
    for (int member = 0; member < run->crew->size; member++)
        workers[member] = everyone || member == 0;
    if (step_await(run->crew, workers, &culprit) == STEP_OK)
        return true;
    if (culprit != run->crew->rank)
        log_failure(SHUNT_ERROR_OTHER_RANK, "the call failed on rank %d, which shares this GPU",
                    run->relayed.roster->crew[culprit]);
    return false;
}

/*
 * One kernel copies the last round's result out and the next round's input in. In place the two do
 * not meet: a result never lies further on in a buffer than the input that it came from.
 */
static bool copy_rounds(const run_t *run, const round_t *last, const round_t *next)
{
    launch_t launch;
    step_begin(run->crew);
    launch_begin(&launch, run->gpu, &module_get(run->gpu)->kernels[KERNEL_COPY_U8], false);
    if (last)
        run->schedule->copy(&run->relayed, *last, SPACE_OUTPUT, &launch);
    if (next)
        run->schedule->copy(&run->relayed, *next, SPACE_INPUT, &launch);
    worker_launch_step(run->crew, &launch);
    return crew_succeeds(run, true);
}

typedef struct {
    const run_t *run;
    round_t round;
} carriage_t;

static void post_round(posting_t *posting, const void *argument)
{
    const carriage_t *carriage = argument;
    carriage->run->schedule->post(&carriage->run->relayed, carriage->round, posting);
}

/* A reduction must end before NCCL reads it. Copies within the crew run beside NCCL. */
static shunt_status_t lead_round(const run_t *run, round_t round)
{
    const call_t *call = run->relayed.call;
    launch_t launch;
    launch_begin(&launch, run->gpu,
                 &module_get(run->gpu)->kernels[kernel_for(call->op, call->element)], false);
    if (pattern_reduces(call->pattern))
        launch.stream = run->link->stream;
    run->schedule->combine(&run->relayed, round, &launch);
    shunt_status_t status =
        launch_is_empty(&launch) ? SHUNT_OK : launch_end(&launch, &(launch_completion_t){0});
    const posting_order_t order = {run->link, run->relayed.roster, call, post_round,
                                   &(carriage_t){run, round}};
    if (status == SHUNT_OK)
        status = posting_run(order, run->crew);
    if (status == SHUNT_OK)
        return context_wait(run->gpu->stream, &run->crew->progress);
    CUDA_RELEASE(StreamSynchronize, run->gpu->stream);
    return status;
}

static bool carry_round(const run_t *run, round_t round)
{
    step_begin(run->crew);
    if (run->link)
        step_post(run->crew, lead_round(run, round) == SHUNT_OK ? STEP_OK : STEP_FAILED);
    return crew_succeeds(run, false);
}

static bool run_rounds(const run_t *run)
{
    round_t last, next = {0};
    for (bool has_last = false;; has_last = true) {
        bool has_next = run->schedule->seek(&run->relayed, &next);
        if (!copy_rounds(run, has_last ? &last : NULL, has_next ? &next : NULL))
            return false;
        if (!has_next)
            return true;
        if (!carry_round(run, next))
            return false;
        last = next;
        next.offset += run->schedule->window(&run->relayed);
    }
}

static void describe(relayed_t *relayed, const relay_t *relay, const roster_t *roster,
                     const team_t *team, const call_t *call)
{
    *relayed = (relayed_t){call,
                           roster,
                           team->rank,
                           team->size,
                           .member = relay->crew.rank,
                           .portions = relay->portions,
                           .area = round_down((roster->heap_size - HEAP_DATA) / 2, KIB)};
    view_t heaps;
    view_of_heaps(&heaps, relay->heaps, &relay->crew);
    for (int member = 0; member < relay->crew.size; member++)
        relayed->heaps[member] = view_address(&heaps, member);
}

shunt_status_t relay_run(relay_t *relay, link_t *link, const roster_t *roster, const team_t *team,
                         const job_t *job)
{
    const call_t *call = job->call;
    bool exchanges = call->pattern == PATTERN_ALLTOALL;
    run_t run = {.schedule = exchanges ? &exchange_schedule : &vector_schedule,
                 .crew = &relay->crew,
                 .link = link,
                 .gpu = job->gpu};
    describe(&run.relayed, relay, roster, team, call);
    shunt_status_t status = SHUNT_OK;
    if (exchanges)
        status = team_allgather(&relay->crew, call->portions, relay->portions,
                                (size_t)team->size * sizeof(portion_t));
    if (status == SHUNT_OK && run_rounds(&run))
        return SHUNT_OK;
    if (link)
        link_abort(link);
    return SHUNT_ERROR_DRIVER;
}
