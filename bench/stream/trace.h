/* Records when this process's kernels and copies ran, with CUPTI, which is loaded on demand. */
#ifndef BENCH_STREAM_TRACE_H
#define BENCH_STREAM_TRACE_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_SPANS = 1024, SPAN_NAME_BYTES = 96 };

typedef enum { SPAN_GEMM, SPAN_COMMUNICATION, SPAN_KINDS } span_kind_t;

/* A kernel, or a copy. */
typedef struct {
    char name[SPAN_NAME_BYTES];
    span_kind_t kind;
    uint64_t start, end; /* Nanoseconds. */
    uint64_t call, node; /* Ascending ids of the driver call and of the graph node. */
} span_t;

typedef struct {
    const char *name;
    int count;
    span_t spans[MAX_SPANS];
} trace_t;

/* Loads CUPTI, or ends the job. Launches slow down only between the start and the stop. */
void trace_load_cupti(void);
void trace_start(void);
void trace_stop(void);

/*
 * Waits for the GPU, and takes what it has run since the last kernel named `marker`. The spans are
 * in the order of enqueuing, and their times count from the first. Returns false if there are none.
 */
bool trace_take(trace_t *trace, const char *marker);

uint64_t trace_end(const trace_t *trace);
void trace_print(const trace_t *trace);

#endif
