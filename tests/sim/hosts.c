/*
 * Preloaded into simulated jobs: gives each simulated host a name, tells where managed pages are,
 * and keeps idle ranks polite.
 */
#include "machine.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_shunts(const void *code)
{
    Dl_info object;
    return dladdr(code, &object) && strstr(object.dli_fname, "libshunt");
}

/* Only Shunt is told: the MPI keeps its shared-memory transport. */
int gethostname(char *name, size_t length)
{
    if (is_shunts(__builtin_return_address(0))) {
        snprintf(name, length, "simulated-host-%d", sim_host());
        return 0;
    }
    int (*next)(char *, size_t);
    *(void **)&next = dlsym(RTLD_NEXT, "gethostname");
    return next(name, length);
}

/* A managed page is on the host while the host's view has it mapped. Shunt asks about one page. */
int mincore(void *start, size_t length, unsigned char *states)
{
    if (!is_shunts(__builtin_return_address(0)))
        return (int)syscall(SYS_mincore, start, length, states);
    uint64_t entry = 0;
    const off_t place = (off_t)((uintptr_t)start / (size_t)getpagesize() * sizeof entry);
    int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && pread(fd, &entry, sizeof entry, place) == sizeof entry;
    *states = entry >> 63;
    return fd >= 0 && close(fd) == 0 && is_read ? 0 : -1;
}

/*
 * A thread that yields still gets its share of the cores. Among dozens that wait, the one that has
 * work would get almost none, so in a large job they sleep.
 */
int sched_yield(void)
{
    enum { MOST_RANKS_THAT_YIELD = 32, SLEEP_US = 4000 };
    static _Thread_local int ranks;
    if (!ranks)
        ranks = sim_option("SIM_RANKS", 1);
    return ranks > MOST_RANKS_THAT_YIELD ? usleep(SLEEP_US) : (int)syscall(SYS_sched_yield);
}

/* MPICH spins when idle, so with more ranks than cores every message would cost a time slice. */
unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*next)(void *);
    if (!next)
        *(void **)&next = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = next(worker);
    if (events == 0)
        sched_yield();
    return events;
}
