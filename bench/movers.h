/* What the parts of bench/movers share: the GPU, its memory and the ways to launch. */
#ifndef BENCH_MOVERS_H
#define BENCH_MOVERS_H

#include "base/util.h"
#include "kernels/launch.h"

/* Driver functions that only the benchmark needs. */
#define RIG_FUNCTIONS(X)                                                                           \
    X(Init, 2000)                                                                                  \
    X(DeviceGetName, 2000)                                                                         \
    X(EventCreate, 2000)                                                                           \
    X(EventRecord, 2000)                                                                           \
    X(EventElapsedTime, 2000)                                                                      \
    X(StreamBeginCapture, 10010)                                                                   \
    X(StreamEndCapture, 10000)                                                                     \
    X(GraphInstantiateWithFlags, 11040)                                                            \
    X(GraphLaunch, 10000)                                                                          \
    X(GraphExecDestroy, 10000)                                                                     \
    X(GraphDestroy, 10000)

#define ARENA_BYTES (1280 * MIB)

enum { MOST_SOURCES = 8, MOST_DESTINATIONS = 7, HOST_WORDS = 1024 };

typedef struct {
#define DECLARE(name, version) PFN_cu##name##_v##version name;
    RIG_FUNCTIONS(DECLARE)
#undef DECLARE
    gpu_t *gpu;
    const module_t *module;
    CUstream stream;
    CUdeviceptr arena;
    volatile uint64_t *host_words; /* Mapped at the same address on the GPU. */
    CUfunction spin;
} rig_t;

extern rig_t rig;

/* Each part prints its results, and ends the program if anything fails. */
void check_movers(bool is_brief);
void measure_movers(void);
void probe_copy_engines(void);

/* Ends the program with a message, unless the condition holds. */
void require(bool condition, const char *failure);

#define MUST(name, ...) require(CUDA_CALL(name, __VA_ARGS__) == SHUNT_OK, "a driver call failed")
#define RIG_MUST(name, ...)                                                                        \
    require(cuda_check(rig.name(__VA_ARGS__), "cu" #name) == SHUNT_OK, "a driver call failed")

/* Returns pinned memory that the GPU sees at the same address. It is never freed. */
void *rig_host_memory(size_t bytes);

/* Returns the same sequence in every run. */
uint64_t rig_random(void);

/* Fills with random bytes. With `finite`, they are finite when read as floats of any width. */
void rig_fill(void *memory, size_t bytes, bool finite);

/* A way to launch. */
typedef struct {
    kernel_t kernel;
    mover_t mover;
    unsigned sms; /* The budget, or 0. */
} way_t;

/*
 * Returns whether the GPU has the mover for this kernel, and the budget holds one of its clusters.
 */
bool way_exists(way_t way);

/* Puts the way's mover in force as the `mover` setting, and begins a launch on the rig's stream. */
void way_begin(way_t way, const barrier_t *barrier, launch_t *launch);

/* Work that is enqueued on the rig's stream between these two calls goes into a graph. */
void capture_begin(void);
CUgraphExec capture_end(void);

/* Launches movers_spin.cu's kernel on the rig's stream, and waits until all blocks have started. */
void rig_spin(unsigned blocks, unsigned threads, uint64_t nanoseconds);

/* Waits for the GPU to store a value other than 0. */
void rig_await(const volatile uint64_t *word);

#endif
