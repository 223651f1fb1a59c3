#include "routes/nccl/direct.h"

static bool has_regular_portions(const call_t *call, int ranks)
{
    if (call->pattern != PATTERN_ALLGATHER && call->pattern != PATTERN_REDUCE_SCATTER)
        return false;
    size_t bytes = call->bytes / (size_t)ranks;
    for (int rank = 0; rank < ranks; rank++) {
        const portion_t *portion = &call->portions[rank];
        extent_t extent = call->pattern == PATTERN_ALLGATHER ? portion->output : portion->input;
        if (extent.bytes != bytes || extent.offset != (size_t)rank * bytes)
            return false;
    }
    return true;
}

static bool is_aligned(const call_t *call, const buffer_t *buffer)
{
    return buffer->bytes == 0 || buffer->address % posting_alignment(call) == 0;
}

unsigned direct_traits(const call_t *call, const team_t *team)
{
    bool overwrites_input =
        plan_part(call, team->rank, call->in_place, false, false).output_in_heap;
    bool is_direct =
        !overwrites_input && is_aligned(call, &call->input) && is_aligned(call, &call->output);
    return (is_direct ? TRAIT_DIRECT : 0) |
           (has_regular_portions(call, team->size) ? TRAIT_REGULAR : 0);
}

static uintptr_t address_of(const call_t *call, piece_t piece, space_t space)
{
    const buffer_t *buffer = space == SPACE_INPUT ? &call->input : &call->output;
    return buffer->address + piece_offset(piece, call->pattern, call->portions, space);
}

/* NCCL reads a broadcast's input only at its root, and writes a reduction's output only there. */
static void post_pieces(posting_t *posting, const call_t *call, const team_t *team)
{
    piece_t piece = {0};
    for (int index = 0; index < piece_count(call, team->size); index++) {
        piece = piece_at(call, index, piece.start + piece.bytes);
        bool supplies = piece_is_from(piece, team->rank);
        bool receives = piece_is_for(piece, team->rank, false);
        posting_add_piece(posting, piece,
                          address_of(call, piece, supplies ? SPACE_INPUT : SPACE_OUTPUT),
                          receives ? address_of(call, piece, SPACE_OUTPUT) : 0);
    }
}

static void post_exchange(posting_t *posting, const call_t *call, const team_t *team)
{
    for (int other = 0; other < team->size; other++) {
        const portion_t *portion = &call->portions[other];
        if (other == team->rank)
            continue;
        posting_add_send(posting, other, call->input.address + portion->input.offset,
                         portion->input.bytes);
        posting_add_receive(posting, other, call->output.address + portion->output.offset,
                            portion->output.bytes);
    }
}

void direct_post(posting_t *posting, const call_t *call, const team_t *team, bool is_regular)
{
    if (call->pattern == PATTERN_ALLTOALL)
        post_exchange(posting, call, team);
    else if (is_regular)
        posting_add_regular(posting, call->pattern, call->bytes / (size_t)team->size,
                            call->input.address, call->output.address);
    else
        post_pieces(posting, call, team);
}

shunt_status_t direct_copy_own(const call_t *call, int rank, CUstream stream)
{
    if (call->pattern != PATTERN_ALLTOALL || call->portions[rank].input.bytes == 0)
        return SHUNT_OK;
    const portion_t *own = &call->portions[rank];
    return CUDA_CALL(MemcpyAsync, call->output.address + own->output.offset,
                     call->input.address + own->input.offset, own->input.bytes, stream);
}

typedef struct {
    const job_t *job;
    const team_t *team;
} run_t;

/* NCCL would spend its few blocks on the rank's own portion, so a second stream copies it
 * meanwhile. */
static void post_run(posting_t *posting, const void *argument)
{
    const run_t *run = argument;
    const job_t *job = run->job;
    if (posting->status == SHUNT_OK)
        posting->status = direct_copy_own(job->call, run->team->rank, job->gpu->stream);
    direct_post(posting, job->call, run->team, job->consensus.traits & TRAIT_REGULAR);
}

shunt_status_t direct_run(link_t *link, const roster_t *roster, const team_t *team,
                          const job_t *job)
{
    const call_t *call = job->call;
    shunt_status_t status =
        posting_run((posting_order_t){link, roster, call, post_run, &(run_t){job, team}}, team);
    if (call->pattern != PATTERN_ALLTOALL)
        return status;
    if (status == SHUNT_OK)
        return context_wait(job->gpu->stream, &team->progress);
    CUDA_RELEASE(StreamSynchronize, job->gpu->stream);
    return status;
}
