/* Preloaded into simulated jobs: gives each simulated host a name, and keeps idle ranks polite. */
#include "machine.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Only Shunt is told: the MPI keeps its shared-memory transport. */
int gethostname(char *name, size_t length)
{
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libshunt")) {
        snprintf(name, length, "simulated-host-%d", sim_host());
        return 0;
    }
    int (*next)(char *, size_t);
    *(void **)&next = dlsym(RTLD_NEXT, "gethostname");
    return next(name, length);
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
