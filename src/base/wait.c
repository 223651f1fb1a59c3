#include "base/wait.h"

#include "base/clock.h"

#include <sched.h>
#include <stdatomic.h>

/* A small collective is over within the spin, and a large one before the first yield. */
#define SPIN_NS (30 * MICROSECOND)
#define LONG_NS MILLISECOND

enum { TURNS_PER_CLOCK_READING = 32 };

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

bool wait_is_long(const wait_t *wait)
{
    return wait->waited_ns >= LONG_NS;
}

void wait_turn(wait_t *wait)
{
    const progress_t *progress = wait->progress;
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

    if (progress && wait->waited_ns >= SPIN_NS)
        progress->drive(progress->context);
    if (yields || wait_is_long(wait))
        sched_yield();
}
