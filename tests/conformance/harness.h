/*
 * Checks of the CUDA driver, for the simulated one and for NVIDIA's. A test asserts only what
 * cuda.h or the programming guide states, unless its comment names another source. Each has a
 * process of its own, and so frees only what it wants to see freed.
 */
#ifndef CONFORMANCE_HARNESS_H
#define CONFORMANCE_HARNESS_H

#include "driver/cuda.h"

#include <stddef.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* How far the driver has got when a test begins. The table `cuda` is always filled in. */
typedef enum { WITH_CONTEXT, WITH_DEVICE, BEFORE_INIT } start_t;

typedef struct {
    const char *name;
    void (*run)(void);
    start_t start;
    void (*partner)(void); /* Runs in a second process, if the test calls partner_start(). */
} test_t;

// clang-format off
#define TEST(function) {#function, function, WITH_CONTEXT, NULL}
#define TEST_FROM(start, function) {#function, function, start, NULL}
#define TEST_PAIR(function, partner) {#function, function, WITH_CONTEXT, partner}
// clang-format on

/* Each ends with an empty test. */
extern const test_t lookup_tests[], context_tests[], pointer_tests[], memory_tests[], copy_tests[],
    vmm_tests[], sharing_tests[], multicast_tests[], launch_tests[], stream_tests[],
    capture_tests[], graph_tests[];

extern const test_t *running;
extern CUdevice device;
extern CUcontext context; /* The device's primary one. */

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
_Noreturn void skip(const char *why);

void expect_at(const char *file, int line, bool holds, const char *condition);
void expect_result_at(const char *file, int line, CUresult result, CUresult expected);
void expect_failure_at(const char *file, int line, CUresult result);

#define EXPECT(condition) expect_at(__FILE__, __LINE__, condition, #condition)
#define GIVES(expected, call) expect_result_at(__FILE__, __LINE__, call, expected)
#define OK(call) GIVES(CUDA_SUCCESS, call)

/* For a refusal whose code no document gives. */
#define REFUSED(call) expect_failure_at(__FILE__, __LINE__, call)

/* Fills in `cuda` as the library does, and goes as far as `start` says. */
void driver_open(start_t start);

#endif
