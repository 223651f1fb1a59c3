/* What the benchmarks of stream calls share: a team of all ranks, a stream, graphs and timing. */
#ifndef BENCH_STREAM_HARNESS_H
#define BENCH_STREAM_HARNESS_H

#include "bench/common.h"

#include <shunt.h>
#include <stdbool.h>

extern shunt_team_t *team;
extern CUstream stream;

/*
 * Both are collective. harness_open() follows bench_start(), and harness_close() replaces
 * bench_end(). With `partitions`, ranks that share a GPU under MPS get disjoint SMs.
 */
void harness_open(bool partitions);
void harness_close(void);

void check_shunt(shunt_status_t status, const char *call);
#define SHUNT(call) check_shunt(call, #call)

/* Calls dlsym(), and ends the job if the function is missing. */
void *find_function(void *library, const char *name);

/* Returns how many SMs this rank may use. Under MPS that is only its share of the GPU. */
int harness_sms(void);
void harness_hide_sms(int sms);

/* Starts rank 0's first line of output. */
void harness_print_machine(void);

/* Collective. Returns when every rank's stream is empty. */
void harness_drain(void);

bool on_all_ranks(bool holds);

/* Something that can be enqueued on the stream any number of times. */
typedef struct {
    void (*enqueue)(void *context);
    void *context;
} work_t;

/* The rank that is emulated or traced. The first and the last may have a GEMM fewer. */
int harness_middle_rank(void);

/* While a rank rests, it enqueues no work. */
void harness_rest(bool rests);

void work_enqueue(work_t work, int calls);

/* Captures that many calls in a graph, which the caller frees with cuGraphExecDestroy(). */
CUgraphExec work_capture(work_t work, int calls);
work_t work_of_graph(CUgraphExec graph);

/*
 * Collective. Makes the calls back to back, and returns the slowest rank's seconds for each.
 * `lead_in` is a collective that runs first and is not timed. It lines the GPUs up more closely
 * than MPI_Barrier can, and gives the host the head start that it has in a program's steady state.
 */
double work_time(work_t work, int calls, work_t lead_in);

/* A benchmark takes one sample of each measurement in each round. */
enum { MAX_ROUNDS = 1000 };

typedef struct {
    int count;
    double values[MAX_ROUNDS];
} samples_t;

typedef struct {
    double median;
    double spread; /* Half the distance between the quartiles. */
} summary_t;

void samples_add(samples_t *samples, double value);

/* This function and the next need at least one sample. */
summary_t samples_summary(const samples_t *samples);

/* Summarises a - b round by round, which cancels any drift that is slower than a round. */
summary_t samples_difference(const samples_t *a, const samples_t *b);

#endif
