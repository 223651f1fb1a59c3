/* What streams and events order, and what they do not. */
#include "gpu.h"
#include "probe.h"

static void priorities_are_clamped(void)
{
    int lowest = 0, highest = 1;
    CUstream stream = NULL;
    OK(cuda.CtxGetStreamPriorityRange(&lowest, NULL));
    OK(cuda.CtxGetStreamPriorityRange(NULL, &highest));
    EXPECT(highest <= lowest);
    OK(cuda.StreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, highest - 1));
    OK(cuda.StreamDestroy(stream));
}

static void queries_follow_the_work(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuda.StreamQuery(stream));
    probe_hold(&probe, stream);
    probe_mark(&probe, stream, 0, 1);
    GIVES(CUDA_ERROR_NOT_READY, cuda.StreamQuery(stream));
    probe_release(&probe);
    OK(cuda.StreamSynchronize(stream));
    OK(cuda.StreamQuery(stream));
    EXPECT(probe.host->words[0] == 1);
}

static void expect_order(const probe_t *probe, CUstream earlier, CUstream later)
{
    probe->host->words[0] = 0;
    probe_hold(probe, earlier);
    probe_mark(probe, later, 0, 1);
    EXPECT(probe_stays_clear(probe, 0));
    probe_release(probe);
    OK(cuda.StreamSynchronize(later));
    EXPECT(probe->host->words[0] == 1);
}

static void blocking_streams_are_ordered_with_the_legacy_one(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_DEFAULT);
    expect_order(&probe, CU_STREAM_LEGACY, stream);
    expect_order(&probe, stream, CU_STREAM_LEGACY);
    expect_order(&probe, CU_STREAM_PER_THREAD, CU_STREAM_LEGACY);
}

/* So the library can wait for the legacy stream without using it. */
static void events_in_blocking_streams_follow_the_legacy_one(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_DEFAULT);
    CUevent event = new_event();
    probe_hold(&probe, CU_STREAM_LEGACY);
    OK(cuda.EventRecord(event, stream));
    GIVES(CUDA_ERROR_NOT_READY, cuda.EventQuery(event));
    probe_release(&probe);
    OK(cuda.CtxSynchronize());
    OK(cuda.EventQuery(event));
}

/* No document promises that two kernels run at once, so the other stream has none. */
static void expect_independence(const probe_t *probe, CUstream busy, CUstream idle)
{
    OK(cuda.StreamSynchronize(idle));
    probe_hold(probe, busy);
    OK(cuda.StreamQuery(idle));
    OK(cuda.StreamSynchronize(idle));
    probe_release(probe);
    OK(cuda.CtxSynchronize());
}

static void other_streams_are_independent(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    expect_independence(&probe, stream, CU_STREAM_LEGACY);
    expect_independence(&probe, CU_STREAM_LEGACY, stream);
    expect_independence(&probe, new_stream(CU_STREAM_DEFAULT), CU_STREAM_PER_THREAD);
}

static void destroyed_streams_finish(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    probe_hold(&probe, stream);
    probe_mark(&probe, stream, 0, 1);
    OK(cuda.StreamDestroy(stream));
    probe_release(&probe);
    OK(cuda.CtxSynchronize());
    EXPECT(probe.host->words[0] == 1);
}

/* So the library can order all its streams with one event. */
static void waits_are_for_the_record_before_them(void)
{
    const probe_t probe = probe_open();
    CUstream earlier = new_stream(CU_STREAM_NON_BLOCKING);
    CUstream later = new_stream(CU_STREAM_NON_BLOCKING), idle = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent event = new_event();
    probe_hold(&probe, earlier);
    OK(cuda.EventRecord(event, earlier));
    OK(cuda.StreamWaitEvent(later, event, 0));
    OK(cuda.EventRecord(event, idle));
    OK(cuda.EventDestroy(event));
    probe_mark(&probe, later, 0, 1);
    EXPECT(probe_stays_clear(&probe, 0));
    probe_release(&probe);
    OK(cuda.StreamSynchronize(later));
    EXPECT(probe.host->words[0] == 1);
}

static void a_new_event_holds_nothing_up(void)
{
    OK(cuda.StreamWaitEvent(CU_STREAM_LEGACY, new_event(), 0));
    OK(cuda.StreamSynchronize(CU_STREAM_LEGACY));
}

static void events_have_rules(void)
{
    CUevent event = new_event(), refused;
    REFUSED(cuda.EventCreate(&refused, CU_EVENT_INTERPROCESS));
    OK(cuda.CtxPushCurrent(new_context()));
    GIVES(CUDA_ERROR_INVALID_HANDLE, cuda.EventRecord(event, new_stream(CU_STREAM_NON_BLOCKING)));
}

const test_t stream_tests[] = {
    TEST(priorities_are_clamped),
    TEST(queries_follow_the_work),
    TEST(blocking_streams_are_ordered_with_the_legacy_one),
    TEST(events_in_blocking_streams_follow_the_legacy_one),
    TEST(other_streams_are_independent),
    TEST(destroyed_streams_finish),
    TEST(waits_are_for_the_record_before_them),
    TEST(a_new_event_holds_nothing_up),
    TEST(events_have_rules),
    {0},
};
