#include "team/default_stream.h"

#include "config/settings.h"

static const awaited_t own_stream = {.words = "its default stream"};

/*
 * A rank with no data cannot tell whether the others' is on the host, and need not wait. A
 * nonblocking call has waited already, for the work that preceded its start.
 */
void default_stream_post(default_stream_t *stream, const team_t *team, const gpu_t *gpu,
                         const call_t *call)
{
    const bool waits =
        settings()->wait_default_stream && !call_is_empty(call) && !(gpu && gpu_is_background(gpu));
    *stream = (default_stream_t){team, gpu, waits, SHUNT_OK};
    if (stream->is_pending)
        stream->status = cuda_check(gpu_mark_default_stream(gpu), "the default stream");
}

bool default_stream_test(default_stream_t *stream, team_wait_t *wait)
{

    if (!stream->is_pending || stream->status != SHUNT_OK)
        return true;
    CUresult result = gpu_poll_default_stream(stream->gpu);
    if (result == CUDA_ERROR_NOT_READY && !wait->is_aborted)
        return wait_goes_on(wait, stream->team, &own_stream, NULL);
    stream->status = result == CUDA_ERROR_NOT_READY ? team_abort_failure(stream->team)
                                                    : cuda_check(result, "the default stream");
    return wait_is_over(wait);
}

typedef struct {
    default_stream_t stream;
    team_wait_t wait;
} blocking_wait_t;

static bool test_blocking_wait(void *argument)
{
    blocking_wait_t *blocking = argument;
    return default_stream_test(&blocking->stream, &blocking->wait);
}

shunt_status_t default_stream_await(const team_t *team, const gpu_t *gpu, const call_t *call)
{
    blocking_wait_t blocking;
    team_wait_init(&blocking.wait);
    default_stream_post(&blocking.stream, team, gpu, call);
    wait_until(&blocking.wait.loop, test_blocking_wait, &blocking);
    return blocking.stream.status;
}

shunt_status_t default_streams_check(const team_t *team, const gpu_t *gpu, const call_t *call)
{
    const shunt_status_t status = team_agree(team, default_stream_await(team, gpu, call), NULL);
    return status == SHUNT_OK ? SHUNT_ERROR_UNAVAILABLE : SHUNT_ERROR_DRIVER;
}

/* An announcement is the vote's number, and below that a bit for failure. */
enum { FAILED = 1 };

/* Release: pairs with announcement_of(), so that a peer's launch follows this rank's GPU work. */
void default_stream_announce(const default_stream_t *stream, uint64_t vote)
{
    const team_t *team = stream->team;
    atomic_store_explicit(&team->slots.data[team->rank].default_stream,
                          vote << 1 | (stream->status != SHUNT_OK), memory_order_release);
}

static uint64_t announcement_of(const team_t *team, int rank)
{
    return atomic_load_explicit(&team->slots.data[rank].default_stream, memory_order_acquire);
}

static bool is_missing(const team_t *team, int rank, const void *streams)
{
    return (announcement_of(team, rank) & ~(uint64_t)FAILED) !=
           ((const default_streams_t *)streams)->vote << 1;
}

static const awaited_t all_streams = {"to finish the work on the default stream",
                                      .is_missing = is_missing};

bool default_streams_wait_goes_on(team_wait_t *wait, const default_streams_t *streams)
{
    const team_t *team = streams->team;
    const bool is_own = wait_is_long(&wait->loop) && is_missing(team, team->rank, streams);
    return wait_goes_on(wait, team, is_own ? &own_stream : &all_streams, streams);
}

void default_streams_post_wait(default_streams_t *streams, const team_t *team, uint64_t vote)
{
    *streams = (default_streams_t){team, vote, 0, VERDICT_NO_DATA};
    /* Orders the vote's loads before the test for an abort below. Pairs with watchdog_run(). */
    atomic_thread_fence(memory_order_seq_cst);
}

/* No rank can go on to another call meanwhile, since each waits for this one at a host barrier. */
bool default_streams_test(default_streams_t *streams, team_wait_t *wait)
{
    const team_t *team = streams->team;
    for (; streams->seen < team->size; streams->seen++) {
        if (is_missing(team, streams->seen, streams))
            return wait->is_aborted ? wait_is_over(wait)
                                    : wait_goes_on(wait, team, &all_streams, streams);
        if (announcement_of(team, streams->seen) & FAILED)
            return wait_is_over(wait);
    }
    streams->verdict = team_is_aborted(team) ? VERDICT_NO_DATA : VERDICT_OK;
    return wait_is_over(wait);
}

void default_streams_share_failure(const team_t *team, uint64_t vote)
{
    const bool has_failed = announcement_of(team, team->rank) == (vote << 1 | FAILED);
    team_agree(team, has_failed ? SHUNT_ERROR_DRIVER : SHUNT_OK, NULL);
}
