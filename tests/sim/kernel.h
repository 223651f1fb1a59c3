/* Between the simulated driver, which is C, and kernels compiled for the host, which are C++. */
#ifndef SIM_KERNEL_H
#define SIM_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SIM_MAX_PARAMETERS = 16 };

typedef struct sim_kernel {
    const char *name;
    void (*run)(void **arguments); /* One thread's work. */
    size_t parameter_count;
    size_t parameter_sizes[SIM_MAX_PARAMETERS];
    unsigned thread_bound; /* From __launch_bounds__, or 0. */
    unsigned cluster_size; /* From __cluster_dims__, or 1. */
    struct sim_kernel *next;
} sim_kernel_t;

/* Makes a kernel known to cuModuleGetFunction. */
void sim_register(sim_kernel_t *kernel);

/* The running thread's place in its one-dimensional grid. */
typedef struct {
    unsigned thread, threads, block, blocks;
    unsigned member, members; /* The block's index in its cluster, and the cluster's size. */
} sim_place_t;

const sim_place_t *sim_place(void);

/* The first waits for all threads of the cluster, which is more than a GPU does for a block. */
void sim_block_sync(void);
void sim_warp_sync(void);

/* Lets the cluster's other threads run. */
void sim_yield(void);

/* A block's shared memory starts at a multiple of the stride, and its static part comes first. */
enum { SIM_SHARED_STRIDE = 256 << 10, SIM_STATIC_SHARED_BYTES = 1024 };

/* The host's view of the cluster's shared memory. A bad access ends the kernel. */
void *sim_shared(uint32_t address, size_t bytes, size_t alignment);

typedef enum { SIM_LOAD, SIM_STORE } sim_direction_t;

/* The host's view of an aligned word. A bad access ends the kernel, as it does on a GPU. */
void *sim_access(uint64_t address, size_t bytes, sim_direction_t direction);

enum { SIM_MAX_MEMBERS = 72 };

/* The values of SIM_SWITCH_FAULT. */
enum { SIM_WRONG_SUMS = 1, SIM_WRONG_EXTREMES, SIM_LOST_SIGNALS, SIM_LOST_PEER_SIGNALS };

int sim_switch_fault(void);

typedef struct {
    int members, first;
} sim_switch_t;

/* The same for a multicast address, which no other access may touch: the word on each member. */
sim_switch_t sim_multicast_access(uint64_t address, size_t bytes, sim_direction_t direction,
                                  void *words[]);

#ifdef __cplusplus
}
#endif

#endif
