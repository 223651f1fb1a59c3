/* What the benchmarks that are MPI programs share: start-up, errors and the command line. */
#ifndef BENCH_COMMON_H
#define BENCH_COMMON_H

#include "cli/median.h"

#include <cuda.h>
#include <mpi.h>

extern int rank, ranks;

/* Starts MPI, with the primary context of GPU (rank mod count) current. */
void bench_start(int *argc, char ***argv);

/* Ends MPI, and releases the context. */
void bench_end(void);

/* Prints the message and ends the job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

void check_cuda(CUresult result, const char *call);
#define CUDA(call) check_cuda(call, #call)

void *allocate(size_t bytes);

/* ---- A command line has `--name VALUE` options and operands, in any order. ---- */

enum { MAX_LIST = 32 };

typedef struct {
    int count;
    int values[MAX_LIST];
} list_t;

/* Set one of `number`, `list` and `text`. It says where the value goes, and what type it has. */
typedef struct {
    const char *name;
    int least, most;
    int *number;
    list_t *list; /* Numbers between commas. */
    const char **text;
    const char *const *words; /* If set, the list has these in place of the numbers 0 to `most`. */
} option_t;

/* Moves the operands to the front of argv, and counts them. `options` ends with a zeroed entry. */
int arguments_parse(int argc, char **argv, const option_t *options, const char *usage);

/* Collective. Says once what is wrong with the command line, and exits with status 2. */
_Noreturn void arguments_reject(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
