/*
 * Times a stream allreduce of floats in three ways, and checks the result of each: in a graph of
 * many calls, in a graph of one call that is launched back to back, and eagerly. Ranks that share a
 * GPU need MPS.
 */
#include "base/util.h"
#include "stream/harness.h"

#include <stdio.h>
#include <stdlib.h>

static const char usage[] = "usage: mpiexec -n RANKS latency [OPTION...]\n"
                            "  --bytes N,...   multiples of 4 (8 B to 16 MiB)\n"
                            "  --sms N         0, the default, leaves it to Shunt\n"
                            "  --rounds N      samples of each way (9); 0 only checks the results\n"
                            "  --calls N       in a sample (200); a tenth of that above 1 MiB";

static list_t sizes = {7, {8, 1 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20}};
static int sms, rounds = 9, most_calls = 200;

static const option_t options[] = {
    {"--bytes", 4, 1 << 30, .list = &sizes},
    {"--sms", 0, 1024, .number = &sms},
    {"--rounds", 0, MAX_ROUNDS, .number = &rounds},
    {"--calls", 1, 10000, .number = &most_calls},
    {0},
};

enum { LONG_GRAPH, SHORT_GRAPH, EAGER, WAYS };
enum { ALIGNMENT = 256, NAN_BYTE = 0xff };

typedef struct {
    float *send, *recv;
    size_t count;
    shunt_options_t options;
} allreduce_t;

/* A sample repeats the work, and each repeat makes some calls. */
typedef struct {
    work_t work;
    int repeats, calls_each;
} way_t;

static void enqueue_allreduce(void *context)
{
    const allreduce_t *call = context;
    SHUNT(shunt_allreduce(team, call->send, call->recv, call->count, SHUNT_FP32, SHUNT_SUM,
                          &call->options, stream));
}

/* The elements are small whole numbers, so their sums are exact in any order. */
static float element(size_t index, unsigned seed)
{
    return (float)(1 + (index + seed) % 1021);
}

static void set_input(const allreduce_t *call, float *host, unsigned seed)
{
    size_t bytes = call->count * sizeof *host;
    for (size_t i = 0; i < call->count; i++)
        host[i] = element(i, seed) * (float)(rank + 1);
    CUDA(cuMemcpyHtoDAsync((CUdeviceptr)call->send, host, bytes, stream));
    CUDA(cuMemsetD8Async((CUdeviceptr)call->recv, NAN_BYTE, bytes, stream));
    harness_drain();
}

static bool result_is_right(const allreduce_t *call, float *host, unsigned seed)
{
    const float sum_of_factors = (float)ranks * (float)(ranks + 1) / 2;
    bool right = true;
    harness_drain();
    CUDA(cuMemcpyDtoH(host, (CUdeviceptr)call->recv, call->count * sizeof *host));
    for (size_t i = 0; i < call->count; i++)
        right &= host[i] == element(i, seed) * sum_of_factors;
    return on_all_ranks(right);
}

static bool check(const allreduce_t *call, const way_t *way)
{
    static unsigned seed; /* It changes, so that stale data cannot pass the check. */
    float *host = allocate(call->count * sizeof *host);
    set_input(call, host, ++seed);
    work_enqueue(way->work, way->repeats);
    bool right = result_is_right(call, host, seed);
    free(host);
    return right;
}

static void time_and_print(const way_t ways[WAYS])
{
    samples_t seconds[WAYS] = {0};
    for (int round = 0; round < rounds; round++) {
        /* A long graph's launch takes a while, and its own lead-in is long enough to hide that. */
        for (int w = 0; w < WAYS; w++)
            samples_add(&seconds[w], work_time(ways[w].work, ways[w].repeats, ways[w].work) /
                                         ways[w].calls_each);
    }
    for (int w = 0; w < WAYS && rank == 0; w++) {
        summary_t summary = samples_summary(&seconds[w]);
        printf(" %9.2f +-%5.2f", 1e6 * summary.median, 1e6 * summary.spread);
    }
}

static bool run_call(allreduce_t *call)
{
    size_t bytes = call->count * sizeof(float);
    int calls = bytes > MIB ? (int)divide_up(most_calls, 10) : most_calls;
    work_t eager = {enqueue_allreduce, call};
    CUgraphExec long_graph = work_capture(eager, calls), short_graph = work_capture(eager, 1);
    const way_t ways[WAYS] = {
        [LONG_GRAPH] = {work_of_graph(long_graph), 1, calls},
        [SHORT_GRAPH] = {work_of_graph(short_graph), calls, 1},
        [EAGER] = {eager, calls, 1},
    };
    bool right = true;
    for (int w = 0; w < WAYS; w++)
        right &= check(call, &ways[w]);
    if (rank == 0)
        printf("%10zu %-9s %-5s", bytes, call->options.flags ? "symmetric" : "ordinary",
               shunt_team_route(team));
    if (rounds > 0)
        time_and_print(ways);
    if (rank == 0)
        printf("  %s\n", right ? "ok" : "WRONG");
    fflush(stdout); /* A run that is cut short keeps what it has measured. */
    CUDA(cuGraphExecDestroy(short_graph));
    CUDA(cuGraphExecDestroy(long_graph));
    return right;
}

/* `memory` has room for two buffers of `room` bytes. */
static bool run_sizes(void *memory, size_t room, int flags)
{
    allreduce_t call = {.send = memory,
                        .recv = (float *)memory + room / sizeof(float),
                        .options = {.flags = flags, .sms = sms}};
    bool right = true;
    for (int i = 0; i < sizes.count; i++) {
        call.count = sizes.values[i] / sizeof(float);
        right &= run_call(&call);
    }
    return right;
}

static bool run_on_both_memories(size_t room)
{
    void *symmetric = NULL;
    CUdeviceptr ordinary = 0;
    SHUNT(shunt_malloc(team, 2 * room, &symmetric));
    CUDA(cuMemAlloc(&ordinary, 2 * room));
    bool right = run_sizes(symmetric, room, SHUNT_SYMMETRIC);
    right &= run_sizes((void *)ordinary, room, 0);
    CUDA(cuMemFree(ordinary));
    SHUNT(shunt_free(team, symmetric));
    return right;
}

static void print_heading(void)
{
    harness_print_machine();
    if (rounds > 0)
        printf(": us for each call, medians of %d rounds +- half the interquartile range", rounds);
    printf("\n%10s %-9s %-5s", "bytes", "memory", "route");
    if (rounds > 0)
        printf(" %17s %17s %17s", "graph of many", "graph of one", "eager");
    printf("\n");
}

static size_t check_sizes_and_find_largest(void)
{
    size_t largest = 0;
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.values[i] % sizeof(float) != 0)
            arguments_reject("--bytes needs multiples of 4, not %d", sizes.values[i]);
        largest = max_size(largest, sizes.values[i]);
    }
    return largest;
}

int main(int argc, char **argv)
{
    bench_start(&argc, &argv);
    if (arguments_parse(argc, argv, options, usage) > 0)
        arguments_reject("'%s' is not an option\n%s", argv[0], usage);
    size_t room = round_up(check_sizes_and_find_largest(), ALIGNMENT);
    harness_open(false);
    if (rank == 0)
        print_heading();
    bool right = run_on_both_memories(room);
    harness_close();
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
