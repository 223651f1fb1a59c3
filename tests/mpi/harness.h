/*
 * The MPI suite is an ordinary MPI program, the same on a GPU and on the simulated driver. It
 * finds Shunt, which is preloaded or linked, at run time.
 */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include "tests/sim/control.h"

#include <cuda.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum { MAX_TEST_RANKS = 80 };

typedef struct {
    const char *name;
    void (*run)(void);
    int ranks;       /* It runs on the first so many ranks, or on all if this is 0. */
    bool by_name;    /* It needs a set-up of its own, so it is not run with its group. */
    bool no_context; /* It starts before cuInit, and so must be the first to run. */
} test_t;

typedef struct {
    const char *name;
    const test_t *tests;
} group_t;

/* A program's main(): runs the tests and groups that its arguments name. */
int run_tests(int argc, char **argv, const group_t groups[], size_t count);

/* Each file's tests, ending with a NULL name. */
extern const test_t shape_tests[], type_tests[], memory_tests[], host_slot_tests[], cache_tests[],
    context_tests[], ordering_tests[], fallback_tests[], layout_tests[], error_tests[],
    failure_tests[], route_tests[], symmetric_tests[], switch_tests[], soak_tests[],
    exchange_tests[], large_tests[], nccl_tests[], mismatch_tests[], absence_tests[], sweep_tests[],
    isolation_tests[], differential_tests[], host_call_tests[], gpu_work_tests[], tolerance_tests[],
    waiting_tests[], eager_tests[], own_kernel_tests[], link_tests[], staged_collective_tests[],
    staged_message_tests[], staged_request_tests[], staged_local_tests[], datatype_tests[],
    sparse_tests[], nonblocking_tests[], progress_thread_tests[], open_call_tests[];

/* The running test's own communicator. */
extern MPI_Comm comm;
extern int rank, ranks;

/* NULL on a real driver. */
extern const sim_control_t *sim;

/* A failure ends the job. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s", #condition))

void check_cuda(CUresult result, const char *file, int line);
#define CUDA(call) check_cuda(call, __FILE__, __LINE__)

/* Marks the running test as skipped. The test then returns. */
void skip(const char *why);

/* A function of the library. */
void (*shunt_symbol(const char *name))(void);

const char *last_route(void);
const char *last_reason(void);
bool took_route(const char *route, const char *reason);
#define EXPECT_ROUTE(route, reason)                                                                \
    (took_route(route, reason) ? (void)0                                                           \
                               : FAIL("took route \"%s\" (%s), not \"%s\" (%s)", last_route(),     \
                                      last_reason(), route, reason))

int error_class(int code);

/* The call has failed with an error of this class, and Shunt's message has `cause` in it. */
void expect_error(int code, int class, const char *cause);

#define HEAP "through the heap"
#define HOST_SLOTS "through host memory"
#define OTHER_RANK "another rank declined"

/* The route of a declined call on device buffers: "staged", or "mpi" under a CUDA-aware MPI. */
const char *fallback_route(void);

/* The same for a reduction that Open MPI would make on the CPU, or crash on. */
const char *cpu_reduction_route(void);

/* Collective over `comm`. */
bool on_all_ranks(bool mine);

/* Collective over `comm`. What lies between these two happens on rank `first` before any other. */
void await_turn(int first);
void pass_turn(int first);

void *allocate(size_t bytes);

int open_descriptors(void);

#endif
