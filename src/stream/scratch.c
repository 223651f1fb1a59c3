#include "stream/scratch.h"

#include "config/settings.h"
#include "kernels/module.h"
#include "memory/known_answer.h"
#include "memory/segment.h"
#include "team/step.h"

#include <assert.h>

enum { MEETINGS = 256, PACKET_STATE = 4096, INBOX = 16384 };

static_assert((int)SIGNATURE_BYTES <= MEETINGS &&
                  MEETINGS + sizeof(pairwise_state_t) <= PACKET_STATE &&
                  PACKET_STATE + sizeof(packet_state_t) <= INBOX,
              "the parts of the scratch must not overlap");

/* Packets send twice the bytes, and all to every rank, so a large team has them for less. */
#define PACKET_BYTES_IN_ALL (512 * KIB)

/* Just short of the wrap, so that every job crosses it early and a fault there cannot hide. */
#define FIRST_COUNT (UINT32_MAX - 20)

static const char consequence[] = "the team's stream calls go without peer access";

static shunt_status_t start_counts(CUdeviceptr own, const team_t *team, const gpu_t *gpu)
{
    pairwise_state_t meetings = {0};
    packet_state_t packets;
    for (int rank = 0; rank < MAX_RANKS; rank++) {
        meetings.heard[rank] = meetings.counts[rank] = FIRST_COUNT;
        for (int block = 0; block < PACKET_BLOCKS; block++)
            packets.epochs[block][rank] = FIRST_COUNT;
    }
    shunt_status_t status =
        gpu_copy(gpu, own + MEETINGS, (uintptr_t)&meetings, sizeof meetings, &team->progress);
    return status == SHUNT_OK ? gpu_copy(gpu, own + PACKET_STATE, (uintptr_t)&packets,
                                         sizeof packets, &team->progress)
                              : status;
}

/* The copies follow the fill on its stream, and are waited for. */
static shunt_status_t equip(const scratch_t *scratch, team_t *team, gpu_t *gpu)
{
    if (!module_get(gpu) || !packet_module_get(gpu))
        return SHUNT_ERROR_DRIVER;
    CUdeviceptr own = segment_address(&scratch->segment, team->rank);
    shunt_status_t status = board_show(&team->board, gpu);
    if (status == SHUNT_OK)
        status = CUDA_CALL(MemsetD8Async, own + INBOX, 0, scratch->heap_offset - INBOX,
                           gpu->lockstep_stream);
    return status == SHUNT_OK ? start_counts(own, team, gpu) : status;
}

shunt_status_t scratch_open(scratch_t *scratch, team_t *team, const topology_t *topology,
                            gpu_t *gpu, bool wants_multicast)
{
    size_t ranks = (size_t)team->size;
    scratch->packet_limit = min_size((size_t)PACKET_BLOCKS * PACKET_BLOCK_BYTES,
                                     round_down(PACKET_BYTES_IN_ALL / ranks, PACKET_BLOCK_BYTES));
    scratch->heap_offset =
        INBOX + 2 * ranks * scratch->packet_limit * (PACKET_BYTES / PACKET_DATA_BYTES);
    const segment_request_t request = {
        .slab = {gpu, .size = scratch->heap_offset + settings()->heap_size,
                 .for_multicast = wants_multicast && topology->has_multicast},
        .maps_peers = true,
        .consequence = consequence,
    };
    segment_t *segment = &scratch->segment;
    shunt_status_t status = segment_open(segment, team, topology, gpu, &request);
    if (status == SHUNT_OK)
        status = team_agree(team, equip(scratch, team, gpu), consequence);
    if (status == SHUNT_OK && team->spans_hosts)
        status = known_answer_peers(segment, team, gpu, scratch->heap_offset, consequence);
    if (status != SHUNT_OK)
        scratch_close(scratch);
    else if (request.slab.for_multicast)
        segment_add_multicast(segment, team, gpu, scratch->heap_offset);
    return status;
}

void scratch_close(scratch_t *scratch)
{
    segment_close(&scratch->segment);
}

/* No stream call takes a step, so the rank's word on the board is free to be the alarm. */
barrier_t scratch_barrier(const scratch_t *scratch, const team_t *team, uint64_t timeout_ns)
{
    barrier_t barrier = barrier_in(&scratch->segment, MEETINGS, false, timeout_ns);
    barrier.alarm = step_flag(team);
    return barrier;
}

bool scratch_has_alarm(const team_t *team)
{
    return team->board.steps[team->rank].word != 0;
}

void scratch_locate_packets(const scratch_t *scratch, packet_batch_t *batch)
{
    batch->state_offset = PACKET_STATE - MEETINGS;
    batch->inbox_offset = INBOX - MEETINGS;
    batch->capacity = (uint32_t)scratch->packet_limit;
}

void scratch_view_heap(const scratch_t *scratch, const team_t *team, view_t *view)
{
    view->segment = &scratch->segment;
    view->offset = scratch->heap_offset;
    for (int rank = 0; rank < team->size; rank++)
        view->slots[rank] = rank;
}

void scratch_break(const scratch_t *scratch, const gpu_t *gpu)
{
    barrier_break(&scratch->segment, MEETINGS, gpu->lockstep_stream);
}
