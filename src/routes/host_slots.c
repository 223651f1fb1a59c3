/*
 * The form of the peer route that launches no kernel. Without MPS, the kernels of a GPU's processes
 * take turns, and each change of process costs about 140 microseconds. Copies to and from the host
 * do not, so a small call costs one download, one host barrier and one upload.
 *
 * A rank writes its slot only after a unanimous vote, and it votes only when it has finished
 * reading the others'. So the next call needs no second barrier to reuse the slots.
 * tests/model/host_slots.pml checks this.
 */
#include "base/log.h"
#include "routes/route.h"

/* A small kernel ends well within this time, unless it has to wait for a change of process. */
#define SLOW_KERNEL_NS (70 * MICROSECOND)

/* If all ranks together upload more than this, that takes as long as a change of process. */
#define MOST_UPLOADED (2 * MIB)

/*
 * The first kernel after a run of calls through the slots may be slow although the program has
 * stopped launching its own. So it takes a second one to tell.
 */
enum { SLOW_AT_FIRST = 3, SLOW_IN_A_PROBE = 2, SHORTEST_RUN = 64, LONGEST_RUN = 2048 };

void kernel_timing_note(kernel_timing_t *timing, uint64_t ns)
{
    if (ns < SLOW_KERNEL_NS) {
        /* One fast kernel proves little: the leader may just have been the last to use the GPU. */
        timing->run -= timing->run / 8;
        timing->slow_kernels = 0;
        return;
    }
    if (++timing->slow_kernels < (timing->run >= SHORTEST_RUN ? SLOW_IN_A_PROBE : SLOW_AT_FIRST))
        return;
    timing->slow_kernels = 0;
    timing->run = timing->calls_left =
        (unsigned)min_size(max_size(4 * (size_t)timing->run, SHORTEST_RUN), LONGEST_RUN);
}

bool host_slots_may_replace_kernel(const offload_t *offload)
{
    const call_t *call = offload->call;
    return call->rank == 0 && call->bytes * (size_t)call->ranks <= MOST_UPLOADED;
}

static reason_t propose(offload_t *offload, const offer_t *offer, unsigned *traits)
{
    const team_t *team = offload->team;
    (void)offer;
    if (offload->routes->host_slots.is_broken || !team->slots.host ||
        !slot_copies_fit(team, offload->call))
        return REASON_NO_ROUTE;
    *traits |= TRAIT_HOST_SLOTS;
    return REASON_NONE;
}

static shunt_status_t set_up(offload_t *offload)
{
    kernel_timing_t *timing = &offload->routes->host_slots.timing;
    timing->calls_left -= timing->calls_left > 0;
    return SHUNT_OK;
}

/* Freed memory stays allocated while it is mapped, so every offloaded call passes on the frees. */
static verdict_t prepare(offload_t *offload)
{
    slot_copies_t *copies = &offload->host_slots.copies;
    offload->host_slots.stage = SLOTS_LOAD;
    copies->call = offload->call;
    copies->team = offload->team;
    copies->gpu = offload->gpu;
    for (int rank = 0; rank < offload->team->size; rank++)
        copies->portions[rank] = offload->offers[rank]->portions;
    offers_close_invalid_mappings(offload->offers, offload->team->size, offload->gpu);
    return slot_copies_begin(copies) == SHUNT_OK ? VERDICT_OK : VERDICT_FAILED;
}

/* The arrival at the host barrier that follows releases the slot to the ranks that wait there. */
static bool load(offload_t *offload, team_wait_t *wait, verdict_t *verdict)
{
    slot_copies_t *copies = &offload->host_slots.copies;
    if (!slot_copies_load(copies, wait))
        return false;
    *verdict = copies->status == SHUNT_OK ? VERDICT_OK : VERDICT_FAILED;
    return true;
}

/* An upload can fail on one rank alone. Unless that ends the job, a barrier tells the others. */
static bool run(offload_t *offload, team_wait_t *wait)
{
    slot_copies_t *copies = &offload->host_slots.copies;
    executor_t *executor = &offload->executor;
    team_t *team = offload->team;
    if (offload->host_slots.stage != SLOTS_COMPARE) {
        offload->host_slots.stage = SLOTS_STORE;
        if (!slot_copies_store(copies, wait))
            return false;
        executor->status = copies->status;
        if (offload->consensus.traits & TRAIT_ERRORS_END_JOB)
            return true;
        host_barrier_begin(&executor->barrier, team, NULL);
        host_barrier_arrive(team, copies->status == SHUNT_OK ? VERDICT_OK : VERDICT_FAILED);
        offload->host_slots.stage = SLOTS_COMPARE;
    }
    if (!host_barrier_test(&executor->barrier, wait))
        return false;
    if (executor->status == SHUNT_OK && executor->barrier.worst != VERDICT_OK)
        executor->status = log_failure(SHUNT_ERROR_OTHER_RANK, "the upload of rank %d failed",
                                       executor->barrier.culprit);
    return true;
}

static shunt_status_t finish(offload_t *offload, shunt_status_t status)
{
    const host_barrier_t *barrier = &offload->executor.barrier;
    slot_copies_end(&offload->host_slots.copies);
    if (status == SHUNT_OK || barrier->worst == VERDICT_NO_DATA)
        return status;
    offload->routes->host_slots.is_broken = true;
    if (offload->host_slots.stage != SLOTS_LOAD)
        return status;
    if (barrier->culprit == offload->team->rank)
        log_fallback("this communicator goes without the host slots");
    return SHUNT_ERROR_UNAVAILABLE;
}

const route_t host_slots_route = {
    ROUTE_PEER, propose,      set_up,     prepare,
    finish,     .load = load, .run = run, .reason = REASON_HOST_SLOTS};
