#include "base/wait.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/log.h"

/* A small collective is over within the spin, and a large one before the first yield. */
#define SPIN_NS (30 * MICROSECOND)
enum { TURNS_PER_CLOCK_READING = 32 };

_Thread_local activity_t *current_activity;

static _Atomic uint64_t late_after_ns = UINT64_MAX;

void watchdog_set_limit(uint64_t ns)
{
    late_after_ns = ns;
}

static uint64_t patience_ns(void)
{
    uint64_t own = current_activity ? current_activity->patience_ns : 0;
    return own && own < late_after_ns ? own : late_after_ns;
}

bool watchdog_is_due(wait_t *wait)
{
    if (wait->is_late || wait->waited_ns < patience_ns())
        return false;
    wait->is_late = true;
    return true;
}

void watchdog_begin_text(text_t *text)
{
    const activity_t *activity = current_activity;
    if (activity) {
        text_add(text, "%s on ", activity->function);
        activity->name_place(activity->place, text);
    } else {
        text_add(text, "a function of shunt.h");
    }
    text_add(text, " has waited ");
    text_add_time(text, patience_ns());
    text_add(text, " for ");
}

void watchdog_end_text(text_t *text)
{
    if (current_activity && current_activity->advice)
        text_add(text, "; %s", current_activity->advice);
}

void watchdog_warn(const text_t *text)
{
    if (!current_activity || !current_activity->has_warned)
        log_at(LOG_WARN, "%s", text->chars);
    if (current_activity)
        current_activity->has_warned = true;
}

static void warn_if_late(wait_t *wait)
{
    if (!wait->awaited || !watchdog_is_due(wait))
        return;
    text_t text = {0};
    watchdog_begin_text(&text);
    text_add(&text, "%s", wait->awaited);
    watchdog_warn(&text);
}

static atomic_bool always_yields;

void wait_yield_always(void)
{
    always_yields = true;
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void take_turn(wait_t *wait)
{
    const bool yields = wait->yields || atomic_load_explicit(&always_yields, memory_order_relaxed);
    /* A spin's turns are kept short, since half of one is added to the call's time. */
    if (++wait->turns % TURNS_PER_CLOCK_READING != 0 && !yields && wait->waited_ns < SPIN_NS) {
        relax();
        return;
    }
    uint64_t now = clock_ns();
    if (!wait->start_ns)
        wait->start_ns = now;
    wait->waited_ns = now - wait->start_ns;
    if (wait->progress && wait->waited_ns >= SPIN_NS)
        wait->progress->drive(wait->progress->context);
    if (yields || wait_is_long(wait))
        sched_yield();
    if (wait_is_long(wait))
        (wait->watchdog ? wait->watchdog : warn_if_late)(wait);
}

void wait_until(wait_t *wait, wait_test_t *test, void *argument)
{
    while (!test(argument))
        take_turn(wait);
}
