/* Graphs of one kernel node, which the library updates and launches in place of a kernel. */
#include "gpu.h"
#include "probe.h"

#include <pthread.h>

typedef struct {
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec exec;
} graph_t;

static CUDA_KERNEL_NODE_PARAMS node_of(CUfunction function, unsigned blocks, unsigned threads,
                                       void **arguments)
{
    return (CUDA_KERNEL_NODE_PARAMS){function, blocks, 1, 1,
                                     threads,  1,      1, .kernelParams = arguments};
}

static CUdeviceptr address_of(const probe_t *probe, int word)
{
    return probe->on_gpu + offsetof(signals_t, words) + word * sizeof(int);
}

/* Its kernel sets word 0 to 1. The arguments end with this function, so they must be copied. */
static graph_t new_graph(const probe_t *probe)
{
    graph_t made = {0};
    CUdeviceptr address = address_of(probe, 0);
    int value = 1;
    void *arguments[] = {&address, &value};
    const CUDA_KERNEL_NODE_PARAMS node = node_of(probe->mark, 1, 1, arguments);
    OK(cuGraphCreate(&made.graph, 0));
    OK(cuGraphAddKernelNode(&made.node, made.graph, NULL, 0, &node));
    OK(cuGraphInstantiateWithFlags(&made.exec, made.graph, 0));
    return made;
}

static void set_mark(graph_t graph, const probe_t *probe, int word, int value)
{
    CUdeviceptr address = address_of(probe, word);
    void *arguments[] = {&address, &value};
    const CUDA_KERNEL_NODE_PARAMS node = node_of(probe->mark, 1, 1, arguments);
    OK(cuGraphExecKernelNodeSetParams(graph.exec, graph.node, &node));
}

static void run(graph_t graph, CUstream stream)
{
    OK(cuGraphLaunch(graph.exec, stream));
    OK(cuda.StreamSynchronize(stream));
}

static void destroy(graph_t graph)
{
    OK(cuGraphExecDestroy(graph.exec));
    OK(cuGraphDestroy(graph.graph));
}

static void *function_named(const char *name, int version)
{
    void *function = NULL;
    OK(cuGetProcAddress(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL));
    EXPECT(function != NULL);
    return function;
}

static void graph_functions_are_found(void)
{
    function_named("cuGraphCreate", 10000);
    function_named("cuGraphAddKernelNode", 12000);
    function_named("cuGraphInstantiateWithFlags", 11040);
    function_named("cuGraphExecKernelNodeSetParams", 12000);
    function_named("cuGraphLaunch", 10000);
    function_named("cuGraphExecDestroy", 10000);
    function_named("cuGraphDestroy", 10000);
}

static void a_node_runs_at_each_launch(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    const graph_t graph = new_graph(&probe);
    EXPECT(probe_stays_clear(&probe, 0));
    for (int launch = 0; launch < 2; launch++) {
        run(graph, stream);
        EXPECT(probe.host->words[0] == 1);
        probe.host->words[0] = 0;
    }
    destroy(graph);
}

static void an_update_changes_function_and_shape(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUfunction shape = NULL;
    OK(cuda.ModuleGetFunction(&shape, probe.module, "conformance_shape"));
    const graph_t graph = new_graph(&probe);
    run(graph, stream);
    CUdeviceptr words = address_of(&probe, 0);
    void *arguments[] = {&words};
    const CUDA_KERNEL_NODE_PARAMS node = node_of(shape, 3, 64, arguments);
    OK(cuGraphExecKernelNodeSetParams(graph.exec, graph.node, &node));
    run(graph, stream);
    EXPECT(probe.host->words[0] == 3 && probe.host->words[1] == 64);
    set_mark(graph, &probe, 1, 5);
    run(graph, stream);
    EXPECT(probe.host->words[0] == 3 && probe.host->words[1] == 5);
}

static void an_update_spares_queued_launches(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    const graph_t graph = new_graph(&probe);
    probe_hold(&probe, stream);
    OK(cuGraphLaunch(graph.exec, stream));
    set_mark(graph, &probe, 1, 2);
    OK(cuGraphLaunch(graph.exec, stream));
    EXPECT(probe_stays_clear(&probe, 0) && probe_stays_clear(&probe, 1));
    probe_release(&probe);
    OK(cuda.StreamSynchronize(stream));
    EXPECT(probe.host->words[0] == 1 && probe.host->words[1] == 2);
}

static void a_launch_outlives_its_graph(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    const graph_t graph = new_graph(&probe);
    probe_hold(&probe, stream);
    OK(cuGraphLaunch(graph.exec, stream));
    destroy(graph);
    probe_release(&probe);
    OK(cuda.StreamSynchronize(stream));
    EXPECT(probe.host->words[0] == 1);
}

static void a_graph_in_a_blocking_stream_follows_the_legacy_one(void)
{
    const probe_t probe = probe_open();
    CUstream stream = new_stream(CU_STREAM_DEFAULT);
    const graph_t graph = new_graph(&probe);
    probe_hold(&probe, CU_STREAM_LEGACY);
    OK(cuGraphLaunch(graph.exec, stream));
    EXPECT(probe_stays_clear(&probe, 0));
    probe_release(&probe);
    OK(cuda.StreamSynchronize(stream));
    EXPECT(probe.host->words[0] == 1);
}

/* It waits for the kernel as the library does, by its store, since a capture forbids the rest. */
static void make_update_and_launch(const probe_t *probe, CUstream stream)
{
    const graph_t graph = new_graph(probe);
    OK(cuGraphLaunch(graph.exec, stream));
    set_mark(graph, probe, 1, 2);
    OK(cuGraphLaunch(graph.exec, stream));
    while (probe_stays_clear(probe, 1))
        continue;
    destroy(graph);
}

/* No document says this or the next. The library relies on both. */
static void graph_calls_wait_for_no_other_stream(void)
{
    const probe_t probe = probe_open();
    CUstream held = new_stream(CU_STREAM_NON_BLOCKING), stream = new_stream(CU_STREAM_DEFAULT);
    probe_hold(&probe, held);
    make_update_and_launch(&probe, stream);
    GIVES(CUDA_ERROR_NOT_READY, cuda.StreamQuery(held));
    probe_release(&probe);
    OK(cuda.CtxSynchronize());
}

typedef struct {
    probe_t probe;
    CUstream stream;
} work_t;

static void *work_beside_a_capture(void *argument)
{
    const work_t *work = argument;
    CUstreamCaptureMode mode =
        CU_STREAM_CAPTURE_MODE_RELAXED; /* As in every call of the library. */
    OK(cuda.CtxPushCurrent(context));
    OK(cuda.ThreadExchangeStreamCaptureMode(&mode));
    make_update_and_launch(&work->probe, work->stream);
    return NULL;
}

static void graph_calls_spoil_no_capture(void)
{
    work_t work = {probe_open(), new_stream(CU_STREAM_DEFAULT)};
    CUstream captured = new_stream(CU_STREAM_DEFAULT);
    CUgraph graph = NULL;
    pthread_t thread;
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    probe_mark(&work.probe, captured, 0, 3);
    EXPECT(pthread_create(&thread, NULL, work_beside_a_capture, &work) == 0);
    EXPECT(pthread_join(thread, NULL) == 0);
    OK(cuStreamEndCapture(captured, &graph));
    EXPECT(work.probe.host->words[0] == 1);
}

const test_t graph_tests[] = {
    TEST(graph_functions_are_found),
    TEST(a_node_runs_at_each_launch),
    TEST(an_update_changes_function_and_shape),
    TEST(an_update_spares_queued_launches),
    TEST(a_launch_outlives_its_graph),
    TEST(a_graph_in_a_blocking_stream_follows_the_legacy_one),
    TEST(graph_calls_wait_for_no_other_stream),
    TEST(graph_calls_spoil_no_capture),
    {0},
};
