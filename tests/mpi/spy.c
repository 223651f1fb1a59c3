#include "spy.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static atomic_long counts[SPY_COUNTERS];

static _Atomic double yielded_at;

static long count(spy_counter_t counter)
{
    return counts[counter];
}

static double first_yield(void)
{
    return atomic_exchange(&yielded_at, 0);
}

const spy_t spy_functions = {count, first_yield};

static bool is_in_library(const void *code)
{
    Dl_info object;
    return dladdr(code, &object) && strstr(object.dli_fname, "libshunt");
}

int sched_yield(void)
{
    struct timespec now;
    if (yielded_at == 0 && is_in_library(__builtin_return_address(0)) &&
        clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        yielded_at = (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
    return (int)syscall(SYS_sched_yield);
}

/* Each argument is an integer or a pointer, so ten words carry those of any of these functions. */
#define SPY(name, counter)                                                                         \
    int PMPI_##name(long a, long b, long c, long d, long e, long f, long g, long h, long i,        \
                    long j)                                                                        \
    {                                                                                              \
        __typeof__(PMPI_##name) *next;                                                             \
        *(void **)&next = dlsym(RTLD_NEXT, "PMPI_" #name);                                         \
        counts[counter] += is_in_library(__builtin_return_address(0));                             \
        counts[SPY_GATHERS] +=                                                                     \
            strstr(#name, "gather") && is_in_library(__builtin_return_address(0));                 \
        return next(a, b, c, d, e, f, g, h, i, j);                                                 \
    }

SPY(Allgather, SPY_ROUNDS)
SPY(Allreduce, SPY_ROUNDS)
SPY(Alltoall, SPY_ROUNDS)
SPY(Barrier, SPY_ROUNDS)
SPY(Bcast, SPY_ROUNDS)
SPY(Comm_create_group, SPY_ROUNDS)
SPY(Comm_split, SPY_ROUNDS)
SPY(Iallgather, SPY_ROUNDS)
SPY(Iallreduce, SPY_ROUNDS)
SPY(Ialltoall, SPY_ROUNDS)
SPY(Iscatterv, SPY_ROUNDS)
SPY(Reduce, SPY_ROUNDS)
SPY(Comm_get_attr, SPY_QUERIES)
SPY(Comm_group, SPY_QUERIES)
SPY(Comm_rank, SPY_QUERIES)
SPY(Comm_set_attr, SPY_QUERIES)
SPY(Comm_size, SPY_QUERIES)
SPY(Comm_test_inter, SPY_QUERIES)
SPY(Comm_set_errhandler, SPY_HANDLERS)
