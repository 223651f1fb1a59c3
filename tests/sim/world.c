#include "world.h"

#include "capture.h"
#include "context.h"
#include "graph.h"
#include "links.h"
#include "region.h"
#include "services.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

world_t *world;
pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static atomic_long objects[SIM_OBJECT_KINDS], launch_count, violations;
static const char *_Atomic last_launched = "";
static pid_t opener;

void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "sim: %s: %m\n", what);
        abort();
    }
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    require(memory != NULL, "calloc");
    return memory;
}

/* A strict run fails if a process that claims success broke a rule or leaves anything behind. */
static void audit(int exit_status, void *unused)
{
    (void)unused;
    static const char *const names[SIM_OBJECT_KINDS] = {
        "allocations",
        "IPC mappings",
        "allocation handles",
        "address ranges",
        "VMM mappings",
        "registrations",
        "streams",
        "modules",
        "context retains",
        "multicast bindings",
        "NCCL communicators",
        "events",
        "graphs",
        "cuBLASLt handles and descriptors",
    };
    if (exit_status != 0 || opener != getpid())
        return;
    for (int kind = 0; kind < SIM_OBJECT_KINDS; kind++) {
        if (objects[kind] != 0)
            violation(CUDA_SUCCESS, "leaked %s: %ld", names[kind], (long)objects[kind]);
    }
    if (violations > 0) {
        fflush(NULL);
        _exit(EXIT_FAILURE);
    }
}

CUresult world_open(void)
{
    const char *path = getenv("SIM_WORLD");
    if (!path)
        return CUDA_ERROR_NO_DEVICE;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    require(fd >= 0 && ftruncate(fd, sizeof *world) == 0, path);
    world = mmap(NULL, sizeof *world, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(world != MAP_FAILED && close(fd) == 0, path);
    opener = getpid();
    if (sim_option("SIM_STRICT", 0))
        require(on_exit(audit, NULL) == 0, "on_exit");
    if (sim_option("SIM_FAIL_RANK", sim_rank()) == sim_rank())
        fault_inject(getenv("SIM_FAIL"), sim_option("SIM_FAIL_NTH", 0));
    return CUDA_SUCCESS;
}

void count_object(sim_object_t kind, int change)
{
    objects[kind] += change;
}

void count_launch(const char *kernel)
{
    launch_count++;
    last_launched = kernel;
}

CUresult violation(CUresult result, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "sim[%d]: %s\n", sim_rank(), text);
    violations++;
    return result;
}

CUresult injected_error(void)
{
    return (CUresult)sim_option("SIM_FAIL_ERROR", CUDA_ERROR_OUT_OF_MEMORY);
}

CUresult entry_begin(const char *function, const void *caller, needs_t needs)
{
    pthread_mutex_lock(&driver_lock);
    if (needs != NEEDS_NOTHING && !world)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (should_fail(function, caller))
        return injected_error();
    if (needs < NEEDS_CONTEXT)
        return CUDA_SUCCESS;
    CUcontext context = context_current();
    if (!context || !context->active)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "%s needs a live current context", function);
    if (context->error == CUDA_SUCCESS && needs == NEEDS_NO_CAPTURE)
        return capture_check_unsafe(function);
    return context->error;
}

void entry_end(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&driver_lock);
}

static long live(sim_object_t kind)
{
    return objects[kind];
}

static long launches(void)
{
    return launch_count;
}

static const char *last_kernel(void)
{
    return last_launched;
}

static void (*_Atomic after_launch)(void);

static void set_after_launch(void (*act)(void))
{
    after_launch = act;
}

void end_launch(void)
{
    void (*act)(void) = atomic_exchange(&after_launch, NULL);
    if (!act)
        return;
    pthread_mutex_unlock(&driver_lock);
    act();
    pthread_mutex_lock(&driver_lock);
}

static long pinned_bytes(void)
{
    long bytes = 0;
    const region_t *region;
    pthread_mutex_lock(&driver_lock);
    LIST_FOREACH (region, &regions, link)
        bytes += region->kind == REGION_PINNED ? (long)region->size : 0;
    pthread_mutex_unlock(&driver_lock);
    return bytes;
}

const sim_control_t sim_control = {
    fault_inject,    fault_count,     live,         launches,      last_kernel,      service_calls,
    fault_inject_by, fault_inject_at, fault_victim, fault_strikes, set_after_launch, graph_launches,
    graph_updates,   links_of_device, fault_calls,  pinned_bytes};
