/*
 * A meeting is a barrier between one block of each of some ranks. Every pair counts its own
 * meetings, so two ranks can meet while the others do not, and no rank needs to know how many
 * blocks another has. The counts are in device memory, where a graph's replay finds them. They only
 * grow, and may wrap. tests/model/meeting.pml checks this, with the reuse of the scratch.
 */
#ifndef SHUNT_KERNELS_MEETING_CUH
#define SHUNT_KERNELS_MEETING_CUH

#include "kernels/barrier.cuh"

DEVICE bool is_partner(const barrier_t &barrier, unsigned rank)
{
    return barrier.partners.words[rank / 64] >> rank % 64 & 1U;
}

DEVICE uint64_t count_of_meetings(const barrier_t &barrier, unsigned partner)
{
    return barrier.own + offsetof(pairwise_state_t, counts) + partner * sizeof(uint32_t);
}

DEVICE uint64_t heard_from(unsigned rank)
{
    return offsetof(pairwise_state_t, heard) + rank * sizeof(uint32_t);
}

DEVICE void greet(const barrier_t &barrier, unsigned partner)
{
    const uint32_t count = load<uint32_t>(count_of_meetings(barrier, partner)) + 1;
    store(count_of_meetings(barrier, partner), count);
    store_relaxed_32(barrier.first + partner * barrier.stride + heard_from(barrier.rank), count);
}

/* Relaxed. A partner may be at the next meeting already, so counts are compared by their distance.
 */
DEVICE bool hear(const barrier_t &barrier, unsigned partner)
{
    const uint32_t expected = load<uint32_t>(count_of_meetings(barrier, partner));
    const uint64_t start = time_ns();
    while (int32_t(load_relaxed(barrier.own + heard_from(partner)) - expected) < 0) {
        if (time_ns() - start > barrier.timeout_ns || load_relaxed(broken_word(barrier)))
            return false;
        relax();
    }
    return true;
}

/* A fence toward the system costs microseconds, and ranks on one GPU need none. */
DEVICE void fence_partners(const batch_header_t &batch)
{
    if (batch.crosses_gpus)
        fence_system();
    else
        fence_gpu();
}

/*
 * By the thread that counted the grid's last block. A partner that has heard from it sees the whole
 * grid's stores, and the next kernel on this rank sees the partners'. False if the team is dead.
 */
DEVICE bool meet(const batch_header_t &batch, const barrier_t &barrier)
{
    bool is_well = !load_relaxed(broken_word(barrier));
    fence_partners(batch); /* Acquires the other blocks' stores, and releases all. */
    ROLLED
    for (unsigned rank = 0; rank < barrier.ranks && is_well; rank++) {
        if (is_partner(barrier, rank))
            greet(barrier, rank);
    }
    ROLLED
    for (unsigned rank = 0; rank < barrier.ranks && is_well; rank++)
        is_well = !is_partner(barrier, rank) || hear(barrier, rank);
    fence_partners(batch); /* Acquires theirs. */
    if (is_well && !load_relaxed(broken_word(barrier)))
        return true;
    break_everywhere(barrier);
    return false;
}

#endif
