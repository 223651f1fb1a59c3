#include "core/progress.h"

#include <errno.h>
#include <time.h>

/*
 * The thread polls, since a wake-up would cost the last rank to arrive a system call for each of
 * the others. It sleeps for an eighth of the time since a call last started or ended, within these
 * bounds. It keeps that up for the longer one after the last call, so that a loop need not wake it.
 */
#define SHORTEST_SLEEP_NS (20 * MICROSECOND)
#define LONGEST_SLEEP_NS MILLISECOND

/* A start wakes the thread only from a sleep that is longer than this. */
#define DEEP_SLEEP_NS (100 * MICROSECOND)

#define STALL_NS MILLISECOND

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t thread;
    atomic_bool has_thread;
    bool sleeps_deeply, must_stop;
    STAILQ_HEAD(, open_call) submitted;
    atomic_bool has_submitted;
} inbox = {PTHREAD_MUTEX_INITIALIZER, .submitted = STAILQ_HEAD_INITIALIZER(inbox.submitted)};

/* Its holder may run a call. It guards the queues, their calls and their engines. */
static pthread_mutex_t run_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, queue) queues; /* Those that have calls. */

static atomic_int open_calls, eager_calls, waiting_threads;
static _Atomic uint64_t latest_change_ns;
static _Thread_local bool is_progress_thread;
static _Thread_local int own_waits; /* A callback of the MPI's may wait inside a wait. */

static team_t *team_of(const queue_t *queue)
{
    return &queue->background->engine->team;
}

void progress_submit(open_call_t *call)
{
    call->references++;
    atomic_store_explicit(&latest_change_ns, call->start_ns, memory_order_relaxed);
    pthread_mutex_lock(&inbox.lock);
    STAILQ_INSERT_TAIL(&inbox.submitted, call, link);
    inbox.has_submitted = true;
    open_calls++;
    const bool wakes = inbox.sleeps_deeply;
    inbox.sleeps_deeply = false;
    pthread_mutex_unlock(&inbox.lock);
    if (wakes)
        pthread_cond_signal(&inbox.wake);
}

static void take_submitted(void)
{
    if (!inbox.has_submitted)
        return;
    pthread_mutex_lock(&inbox.lock);
    for (open_call_t *call; (call = STAILQ_FIRST(&inbox.submitted));) {
        STAILQ_REMOVE_HEAD(&inbox.submitted, link);
        if (STAILQ_EMPTY(&call->queue->calls))
            LIST_INSERT_HEAD(&queues, call->queue, link);
        STAILQ_INSERT_TAIL(&call->queue->calls, call, link);
        call->key = hash_add(call->queue->slots.entry->key, ++call->queue->submitted);
    }
    inbox.has_submitted = false;
    pthread_mutex_unlock(&inbox.lock);
}

/* A call counts one arrival for each rank, and one more once it has its ticket. */
static int count_arrivals(const queue_t *queue)
{
    return (uint16_t)(queue->slots.entry->arrivals - queue->arrivals);
}

/* All these are sequentially consistent: whoever sees a ticket sees the arrivals of earlier ones.
 */
static void arrive(queue_t *queue)
{
    const team_t *team = team_of(queue);
    team_entry_t *entry = queue->slots.entry;
    queue->has_arrived = true;
    entry->arrived[team->rank / 32] ^= 1U << team->rank % 32;
    if ((uint16_t)(++entry->arrivals - queue->arrivals) != team->size)
        return;
    entry->ticket = ++queue->slots.block->header->tickets;
    entry->arrivals++;
}

/* Returns the queue with the lowest ticket, or NULL if none has one or one is being drawn. */
static queue_t *find_lowest_ticket(void)
{
    queue_t *lowest = NULL, *queue;
    LIST_FOREACH (queue, &queues, link) {
        const int lead = queue->has_arrived ? count_arrivals(queue) - team_of(queue)->size : -1;
        if (lead == 0)
            return NULL;
        /* A signed difference stays right when the tickets wrap. */
        if (lead > 0 &&
            (!lowest || (int32_t)(queue->slots.entry->ticket - lowest->slots.entry->ticket) < 0))
            lowest = queue;
    }
    return lowest;
}

/* `has_left` says whether the call was complete before it had run. */
static void remove_first_call(queue_t *queue, bool has_left)
{
    open_call_t *call = STAILQ_FIRST(&queue->calls);
    STAILQ_REMOVE_HEAD(&queue->calls, link);
    if (STAILQ_EMPTY(&queue->calls))
        LIST_REMOVE(queue, link);
    queue->arrivals = (uint16_t)(queue->arrivals + team_of(queue)->size + 1);
    queue->has_arrived = false;
    queue->stalled_ns = 0;
    queue->parity = !queue->parity;
    team_wait_init(&queue->wait);
    eager_calls -= has_left;
    queue->eager_calls -= has_left;
    open_calls--;
    atomic_store_explicit(&latest_change_ns, clock_ns(), memory_order_relaxed);
    open_call_release(call);
}

/* No kernel can touch this rank's buffers for a call on which it has not voted. */
static void fail_all_calls(queue_t *queue)
{
    for (bool is_last = false; !is_last;) {
        open_call_t *call = STAILQ_FIRST(&queue->calls);
        const bool has_left = call->is_complete;
        is_last = !STAILQ_NEXT(call, link);
        team_leave(team_of(queue));
        open_call_fail(call, team_abort_failure(team_of(queue)));
        remove_first_call(queue, has_left);
    }
}

static void arrive_where_ready(void)
{
    take_submitted();
    for (queue_t *queue = LIST_FIRST(&queues), *next; queue; queue = next) {
        next = LIST_NEXT(queue, link);
        if (team_is_aborted(team_of(queue)))
            fail_all_calls(queue);
        else if (!queue->has_arrived && open_call_is_ready(STAILQ_FIRST(&queue->calls)))
            arrive(queue);
    }
}

/* The second search sees every ticket that is lower than the one that the first has found. */
static bool run_next_call(void)
{
    queue_t *queue = find_lowest_ticket() ? find_lowest_ticket() : NULL;
    if (!queue)
        return false;
    open_call_t *call = STAILQ_FIRST(&queue->calls);
    const bool has_left = call->is_complete;
    open_call_run(call);
    remove_first_call(queue, has_left);
    return true;
}

static bool has_yet_to_arrive(const team_t *team, int rank, const void *subject)
{
    (void)team;
    const queue_t *queue = subject;
    return (queue->slots.entry->arrived[rank / 32] >> rank % 32 & 1) == queue->parity;
}

/* Whether all ranks have arrived at the call, which then runs whatever their programs do. */
static bool is_due(const open_call_t *call)
{
    const queue_t *queue = call->queue;
    return call == STAILQ_FIRST(&queue->calls) && queue->has_arrived &&
           count_arrivals(queue) >= team_of(queue)->size;
}

static void leave_if_eager(open_call_t *call, uint64_t waited_ns)
{
    queue_t *queue = call->queue;
    open_call_leave_if_eager(call, waited_ns);
    if (!call->is_complete)
        return;
    eager_calls++;
    queue->eager_calls++;
    /* The program may be computing from here on, and then no rank is late. */
    team_wait_init(&queue->wait);
}

/* Other ranks may need this one's data for a call that its program is not waiting for. */
static void leave_stalled_calls(void)
{
    const uint64_t now = clock_ns();
    queue_t *queue;
    LIST_FOREACH (queue, &queues, link) {
        open_call_t *call = STAILQ_FIRST(&queue->calls);
        queue->stalled_ns = queue->stalled_ns ? queue->stalled_ns : now;
        if (now - queue->stalled_ns < STALL_NS || is_due(call))
            continue;
        queue->stalled_ns = now;
        for (; call; call = STAILQ_NEXT(call, link)) {
            if (!call->is_complete && call_spreads_from_root(&call->call))
                leave_if_eager(call, STALL_NS);
        }
    }
}

static void watch(open_call_t *call)
{
    static const awaited_t others = {"to start the call, or to finish the GPU work before it",
                                     .is_missing = has_yet_to_arrive},
                           own_stream = {.words = "its default stream"};
    queue_t *queue = call->queue;
    wait_t *loop = &queue->wait.loop;
    const uint64_t now = clock_ns();
    loop->start_ns = loop->start_ns ? loop->start_ns : now;
    loop->waited_ns = now - loop->start_ns;
    if (!is_due(call))
        leave_if_eager(call, loop->waited_ns);
    if (!wait_is_long(loop))
        return;
    activity_t activity = open_call_activity(call);
    activity_begin(&activity);
    wait_goes_on(&queue->wait, team_of(queue), queue->has_arrived ? &others : &own_stream, queue);
    watchdog_run(loop);
    activity_end(&activity);
}

bool progress_test(open_call_t *call)
{
    if (!call->is_complete && pthread_mutex_trylock(&run_lock) == 0) {
        arrive_where_ready();
        const bool has_run = (own_waits > 0 || !inbox.has_thread) && run_next_call();
        if (!has_run)
            leave_stalled_calls();
        if (!has_run && !call->is_complete)
            watch(call);
        pthread_mutex_unlock(&run_lock);
    }
    return call->is_complete;
}

void progress_begin_wait(void)
{
    own_waits++;
    atomic_fetch_add_explicit(&waiting_threads, 1, memory_order_relaxed);
}

void progress_end_wait(void)
{
    own_waits--;
    atomic_fetch_sub_explicit(&waiting_threads, 1, memory_order_relaxed);
}

/* Returns whether it has run a call. */
static bool advance(void)
{
    if (pthread_mutex_trylock(&run_lock) != 0)
        return false;
    arrive_where_ready();
    const bool has_run = run_next_call();
    if (!has_run)
        leave_stalled_calls();
    pthread_mutex_unlock(&run_lock);
    return has_run;
}

/* Returns false if the thread is to end. An early return from either sleep only costs a poll. */
static bool sleep_until_next_poll(void)
{
    const uint64_t changed_ns = atomic_load_explicit(&latest_change_ns, memory_order_relaxed);
    const uint64_t now = clock_ns(), quiet_ns = now - changed_ns;
    const uint64_t sleep_ns = min_size(max_size(quiet_ns / 8, SHORTEST_SLEEP_NS), LONGEST_SLEEP_NS);
    const struct timespec end = {(time_t)((now + sleep_ns) / SECOND),
                                 (long)((now + sleep_ns) % SECOND)};
    pthread_mutex_lock(&inbox.lock);
    const bool is_idle = open_calls == 0 && quiet_ns > LONGEST_SLEEP_NS;
    inbox.sleeps_deeply = is_idle || (sleep_ns > DEEP_SLEEP_NS && !inbox.has_submitted);
    if (!inbox.must_stop && is_idle)
        pthread_cond_wait(&inbox.wake, &inbox.lock);
    else if (!inbox.must_stop)
        pthread_cond_timedwait(&inbox.wake, &inbox.lock, &end);
    inbox.sleeps_deeply = false;
    const bool goes_on = !inbox.must_stop;
    pthread_mutex_unlock(&inbox.lock);
    return goes_on;
}

static void *run_thread(void *unused)
{
    is_progress_thread = true;
    do {
        while (open_calls > 0 && waiting_threads == 0 && advance())
            continue;
    } while (sleep_until_next_poll());
    return unused;
}

/* Unlike a thread that yields, one that wakes gets its core back from a thread that computes. */
bool progress_thread_rests(void)
{
    const struct timespec pause = {.tv_nsec = MICROSECOND};
    if (is_progress_thread && nanosleep(&pause, NULL) != 0)
        log_system_failure("nanosleep");
    return is_progress_thread;
}

static shunt_status_t create_thread(void)
{
    pthread_condattr_t attributes;
    errno = pthread_condattr_init(&attributes);
    if (errno == 0)
        errno = pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    if (errno == 0)
        errno = pthread_cond_init(&inbox.wake, &attributes);
    if (errno != 0)
        return log_system_failure("pthread_cond_init");
    inbox.must_stop = false;
    const shunt_status_t status = system_start_thread(&inbox.thread, run_thread, NULL);
    errno = status == SHUNT_OK ? pthread_setname_np(inbox.thread, "shunt-progress") : 0;
    if (errno != 0)
        log_system_failure("pthread_setname_np"); /* Only tools show the name. */
    return status;
}

shunt_status_t progress_start_thread(void)
{
    if (inbox.has_thread)
        return SHUNT_OK;
    pthread_mutex_lock(&inbox.lock);
    const shunt_status_t status = inbox.has_thread ? SHUNT_OK : create_thread();
    inbox.has_thread = status == SHUNT_OK;
    pthread_mutex_unlock(&inbox.lock);
    return status;
}

static bool have_eager_calls_run(void *unused)
{
    (void)unused;
    advance();
    return eager_calls == 0;
}

void progress_await_eager_calls(const progress_t *progress)
{
    wait_until(&(wait_t){progress, .awaited = "other ranks to start its nonblocking calls"},
               have_eager_calls_run, NULL);
}

void progress_stop(void)
{
    if (inbox.has_thread) {
        pthread_mutex_lock(&inbox.lock);
        inbox.must_stop = true;
        pthread_cond_signal(&inbox.wake);
        pthread_mutex_unlock(&inbox.lock);
        errno = pthread_join(inbox.thread, NULL);
        if (errno != 0)
            log_system_failure("pthread_join");
        inbox.has_thread = false;
    }
    take_submitted();
    for (queue_t *queue; (queue = LIST_FIRST(&queues));) {
        log_failure(SHUNT_ERROR_ARGUMENT, "the MPI was finalized with a call still open");
        team_abort(team_of(queue));
        fail_all_calls(queue);
    }
}
