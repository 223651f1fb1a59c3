/* What a test may ask of the simulated driver. Found with dlsym, since a real driver lacks it. */
#ifndef SIM_CONTROL_H
#define SIM_CONTROL_H

#include <stdbool.h>

/* The things that a process can leak. */
typedef enum {
    SIM_ALLOCATIONS,
    SIM_IPC_MAPPINGS,
    SIM_HANDLES,
    SIM_RESERVATIONS,
    SIM_VMM_MAPPINGS,
    SIM_REGISTRATIONS,
    SIM_STREAMS,
    SIM_MODULES,
    SIM_RETAINS,
    SIM_BINDINGS,
    SIM_NCCL_COMMUNICATORS,
    SIM_EVENTS,
    SIM_GRAPHS,
    SIM_CUBLASLT_OBJECTS,
    SIM_OBJECT_KINDS
} sim_object_t;

/* A call site is a function together with the last few of the library's that led to it. */
typedef struct {
    int number;    /* From 1, in the order in which the sites are first reached from now. */
    bool lasts;    /* The function goes on failing, wherever it is called. */
    bool releases; /* Only functions that release something count, and otherwise only the rest. */
} sim_site_t;

/* The bytes that have entered and left a GPU over its link. */
typedef struct {
    long in, out;
} sim_link_t;

typedef struct {
    /*
     * Makes the library's nth call from now of a driver function fail in this process, or every
     * call if nth is 0. The function "kernel" is a launched kernel that faults, and "punctuality"
     * one that starts four seconds late. NCCL's and cuBLASLt's functions can fail too, and so can
     * "ncclAsync", "ncclSilence", "ncclLateInit" and "ncclWrongSum": see README.md. NULL ends
     * it. "cuLaunchKernel" also fails the launch of a graph of one kernel node, and then the
     * cuLaunchKernel that retries it; the two count as one call.
     */
    void (*fail)(const char *function, int nth);
    int (*failures)(void); /* Since the last fail(). */
    long (*live)(sim_object_t kind);
    long (*launches)(void);           /* By cuLaunchKernel, and of graphs of one kernel node. */
    const char *(*last_kernel)(void); /* The name of the one launched last. */
    long (*nccl_calls)(const char *function); /* By this process so far, failed ones too. */
    void (*fail_by)(const char *function, void (*act)(void)); /* Each failure first calls `act`. */
    void (*fail_at)(sim_site_t site);
    const char *(*victim)(void);           /* The function that has failed, or "". */
    bool (*strikes)(const char *function); /* For the system calls of tests/faults. */
    /* The next launch calls `act` before it returns, while its kernel runs. */
    void (*after_launch)(void (*act)(void));
    long (*graph_launches)(void);   /* Those of launches() that were graphs. */
    long (*graph_updates)(void);    /* Successful calls of cuGraphExecKernelNodeSetParams. */
    sim_link_t (*link)(int device); /* By the finished kernels of all of the job's processes. */
    int (*calls)(void);             /* Of the function that the last fail() named, failed or not. */
    long (*pinned_bytes)(void);     /* That this process has from cuMemHostAlloc. */
} sim_control_t;

#define SIM_CONTROL "sim_control"

#endif
