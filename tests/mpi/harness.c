#include "harness.h"

#include "api.h"
#include "base/system.h"
#include "gpu.h"
#include "spy.h"
#include "tests/sim/machine.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

MPI_Comm comm;
int rank, ranks;
const sim_control_t *sim;

static const char *running = "start-up", *skipped;

void fail_at(const char *file, int line, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "FAIL %s: rank %d of %d: %s:%d: %s\n", running, rank, ranks, file, line, text);
    launcher_await_reading();
    int has_mpi;
    MPI_Initialized(&has_mpi);
    if (has_mpi)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void check_cuda(CUresult result, const char *file, int line)
{
    if (result != CUDA_SUCCESS)
        fail_at(file, line, "CUDA error %d", result);
}

void skip(const char *why)
{
    skipped = why;
}

bool on_all_ranks(bool mine)
{
    int all = mine;
    PMPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, comm);
    return all;
}

enum { TURN_TAG = 30000 };

void await_turn(int first)
{
    if (rank != first)
        PMPI_Recv(NULL, 0, MPI_BYTE, first, TURN_TAG, comm, MPI_STATUS_IGNORE);
}

void pass_turn(int first)
{
    for (int other = 0; other < ranks && rank == first; other++) {
        if (other != first)
            PMPI_Send(NULL, 0, MPI_BYTE, other, TURN_TAG, comm);
    }
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    EXPECT(memory != NULL);
    return memory;
}

int open_descriptors(void)
{
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    EXPECT(directory != NULL);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char target[32] = "";
        /* NCCL has no way to release an id from which no communicator was made. */
        count += readlinkat(dirfd(directory), entry->d_name, target, sizeof target - 1) > 0 &&
                 !strstr(target, "sim-nccl");
    }
    closedir(directory);
    return count;
}

void (*shunt_symbol(const char *name))(void)
{
    void (*function)(void);
    *(void **)&function = dlsym(RTLD_DEFAULT, name);
    if (!function)
        FAIL("Shunt is not loaded");
    return function;
}

const spy_t *spy(void)
{
    const spy_t *functions = dlsym(RTLD_DEFAULT, "spy_functions");
    if (!functions)
        FAIL("libspy.so is not preloaded");
    return functions;
}

const char *last_route(void)
{
    return API(shunt_last_route)();
}

const char *last_reason(void)
{
    return API(shunt_last_reason)();
}

bool took_route(const char *route, const char *reason)
{
    return strcmp(last_route(), route) == 0 && strcmp(last_reason(), reason) == 0;
}

int error_class(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

void expect_error(int code, int class, const char *cause)
{
    if (error_class(code) != class || !strstr(API(shunt_last_error)(), cause))
        FAIL("error class %d, \"%s\"; expected %d, \"%s\"", error_class(code),
             API(shunt_last_error)(), class, cause);
}

const char *fallback_route(void)
{
    int (*query)(void);
    *(void **)&query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    const char *forced = getenv("SHUNT_MPI_CUDA_AWARE");
    const bool says_yes = !getenv("SHUNT_ADVERTISE_CUDA") && query && query();
    return (forced ? strcmp(forced, "yes") == 0 : says_yes) ? "mpi" : "staged";
}

const char *cpu_reduction_route(void)
{
    return dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world") ? "staged" : fallback_route();
}

static void run(const test_t *test, bool in_group)
{
    int world_size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    running = test->name;
    ranks = test->ranks ? test->ranks : world_size;
    EXPECT(ranks <= MAX_TEST_RANKS);
    EXPECT(ranks <= world_size || in_group);
    if (ranks > world_size)
        return; /* Another run has enough ranks for it. */
    if (in_group && test->ranks && ranks <= sim_option("TEST_RANKS_DONE", 0))
        return; /* A smaller run has made these very calls. */

    skipped = NULL;
    if (!test->no_context)
        gpu_open();
    MPI_Comm_split(MPI_COMM_WORLD, rank < ranks ? 0 : MPI_UNDEFINED, rank, &comm);
    if (comm != MPI_COMM_NULL) {
        test->run();
        MPI_Comm_free(&comm);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && skipped)
        printf("skip %s: %s\n", test->name, skipped);
    else if (rank == 0)
        printf("ok %s\n", test->name);
    fflush(stdout);
}

static void run_named(const char *name, const group_t groups[], size_t count)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        for (const test_t *test = groups[i].tests; test->name; test++) {
            bool in_group = strcmp(name, groups[i].name) == 0 && !test->by_name;
            if (in_group || strcmp(name, test->name) == 0) {
                run(test, in_group);
                found = true;
            }
        }
    }
    if (!found)
        FAIL("there is no test or group \"%s\"", name);
}

int run_tests(int argc, char **argv, const group_t groups[], size_t count)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    EXPECT(provided == MPI_THREAD_MULTIPLE);
    sim = dlsym(RTLD_DEFAULT, SIM_CONTROL);
    for (int i = 1; i < argc; i++)
        run_named(argv[i], groups, count);
    gpu_close();
    MPI_Finalize();
    return EXIT_SUCCESS;
}
