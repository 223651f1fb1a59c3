/* What all parts of the simulated driver share: the lock, the books, and injected faults. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "control.h"
#include "fault.h"
#include "machine.h"

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_GPUS = 256, MAX_DEVICES = 72 };

/* Multicast objects are booked as the memory of this GPU. */
enum { SWITCH = MAX_GPUS };
#define GPU_MEMORY ((int64_t)16 << 30)

/* Shared by all processes of a job. GPUs are numbered across hosts. */
typedef struct {
    _Atomic int64_t used[MAX_GPUS + 1];
    _Atomic uint64_t last_id;
    struct {
        _Atomic long in, out;
    } links[MAX_GPUS];
} world_t;

extern world_t *world; /* NULL before cuInit. */
CUresult world_open(void);

/* Held throughout every entry point, except while it waits for a stream or a test. */
extern pthread_mutex_t driver_lock;

void count_object(sim_object_t kind, int change);
void count_launch(const char *kernel);
void end_launch(void); /* Does what a test has asked for with after_launch(). */

/* Reports a use that NVIDIA's documents forbid, which fails a strict run. Returns `result`. */
CUresult violation(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For host resources, whose lack the simulator does not model. */
void require(bool condition, const char *what);
void *allocate(size_t bytes);

/* Each includes those before it. The last is for calls that a capture's mode may forbid. */
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT, NEEDS_NO_CAPTURE } needs_t;

CUresult entry_begin(const char *function, const void *caller, needs_t needs);
CUresult injected_error(void);
void entry_end(const CUresult *unused);

/* Opens an entry point: locks until it returns, and returns at once if it may not go ahead. */
#define ENTER_OR_RETURN(needs)                                                                     \
    __attribute__((cleanup(entry_end))) const CUresult refusal =                                   \
        entry_begin(__func__, __builtin_return_address(0), needs);                                 \
    if (refusal != CUDA_SUCCESS)                                                                   \
    return refusal

#endif
