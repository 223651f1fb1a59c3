/* Graphs. A launch gives each lane a stream, so that branches really run at once. */
#include "graph.h"

#include "capture.h"
#include "context.h"
#include "launch.h"
#include "stream.h"

#include <stdatomic.h>
#include <sys/queue.h>
#include <unistd.h>

enum { LAG_US = 500 };

struct CUgraph_st {
    CUcontext context;
    int lanes, count;
    step_t *steps;
    grid_t *grid;     /* Of its kernel node, if it has one. */
    CUgraphNode node; /* A serial number, so that a stale handle matches no later node. */
    bool is_invalid;  /* Its context was reset. */
    LIST_ENTRY(CUgraph_st) link;
};

static LIST_HEAD(, CUgraph_st) graphs = LIST_HEAD_INITIALIZER(graphs);
static atomic_long launch_count, update_count;

struct CUgraphExec_st {
    CUgraph graph;
    CUgraphNode node;            /* That of the graph from which it was instantiated. */
    CUstream streams[MAX_LANES]; /* Lane 0 runs on the stream of the launch. */
    mark_t latest;
    unsigned launches;
};

CUgraph graph_create(CUcontext context)
{
    CUgraph graph = allocate(sizeof *graph);
    *graph = (struct CUgraph_st){.context = context, .lanes = 1};
    LIST_INSERT_HEAD(&graphs, graph, link);
    count_object(SIM_GRAPHS, 1);
    return graph;
}

void graph_destroy(CUgraph graph)
{
    for (int i = 0; i < graph->count; i++)
        job_release(graph->steps[i].job);
    LIST_REMOVE(graph, link);
    free(graph->steps);
    free(graph->grid);
    count_object(SIM_GRAPHS, -!graph->is_invalid);
    free(graph);
}

void graph_invalidate_all(CUcontext context)
{
    CUgraph graph;
    LIST_FOREACH (graph, &graphs, link) {
        if (graph->grid && graph->context == context && !graph->is_invalid) {
            graph->is_invalid = true;
            count_object(SIM_GRAPHS, -1);
        }
    }
}

static bool is_usable(CUgraph graph)
{
    if (graph && graph->is_invalid)
        violation(CUDA_ERROR_INVALID_VALUE, "a graph is used after a reset of its context");
    return graph && !graph->is_invalid;
}

int graph_add(CUgraph graph, step_t step)
{
    step_t *steps = realloc(graph->steps, (graph->count + 1) * sizeof step);
    if (!steps)
        abort();
    steps[graph->count] = step;
    graph->steps = steps;
    graph->lanes = step.lane < graph->lanes ? graph->lanes : step.lane + 1;
    return graph->count++;
}

bool graph_is_joined(CUgraph graph)
{
    int awaited[MAX_LANES] = {graph->count}; /* In each lane, the steps before this one. */
    for (int i = graph->count - 1; i >= 0; i--) {
        const step_t *step = &graph->steps[i];
        if (i >= awaited[step->lane] && step->job)
            return false;
        if (i >= awaited[step->lane] || step->after == NO_STEP)
            continue;
        int *other = &awaited[graph->steps[step->after].lane];
        *other = *other > step->after ? *other : step->after + 1;
    }
    for (int lane = 1; lane < graph->lanes; lane++) {
        if (awaited[lane] == 0)
            return false;
    }
    return true;
}

bool graphs_hold(work_t *work, bool (*matches)(const void *data, const void *key), const void *key)
{
    CUgraph graph;
    LIST_FOREACH (graph, &graphs, link) {
        for (int i = 0; i < graph->count; i++) {
            const job_t *job = graph->steps[i].job;
            if (job && job->work == work && matches(job->data, key))
                return true;
        }
    }
    return false;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    *graph = graph_create(context_current());
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    static uintptr_t last_node;
    (void)dependencies;
    if (!is_usable(graph))
        return CUDA_ERROR_INVALID_VALUE;
    if (graph->grid || graph->count > 0 || dependency_count > 0)
        return violation(CUDA_ERROR_NOT_SUPPORTED, "a kernel node is simulated only on its own");
    CUresult result = grid_create(parameters, &graph->grid);
    if (result != CUDA_SUCCESS)
        return result;
    graph->context = context_current();
    *node = graph->node = (CUgraphNode)++last_node;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!is_usable(graph))
        return CUDA_ERROR_INVALID_VALUE;
    graph_destroy(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *created, CUgraph graph, unsigned long long flags)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (!is_usable(graph) ||
        (flags & ~(unsigned long long)CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY))
        return CUDA_ERROR_INVALID_VALUE;
    CUgraphExec exec = allocate(sizeof *exec);
    exec->graph = graph_create(graph->context);
    exec->graph->grid = graph->grid ? grid_copy(graph->grid) : NULL;
    exec->node = graph->node;
    for (const step_t *step = graph->steps; step < graph->steps + graph->count; step++)
        graph_add(exec->graph, (step_t){step->lane, step->after, job_hold(step->job)});
    for (int lane = 1; lane < graph->lanes; lane++)
        exec->streams[lane] = stream_create(graph->context, false);
    *created = exec;
    return CUDA_SUCCESS;
}

static bool node_is_alive(CUgraphNode node)
{
    CUgraph graph = LIST_FIRST(&graphs);
    while (graph && graph->node != node)
        graph = LIST_NEXT(graph, link);
    return node && graph;
}

/* Each launch has a copy of the grid, so an update changes none that is already queued. */
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (!exec || !is_usable(exec->graph))
        return CUDA_ERROR_INVALID_VALUE;
    if (node != exec->node || !node_is_alive(node) || exec->graph->context != context_current())
        return violation(CUDA_ERROR_INVALID_VALUE,
                         "an update names a node that is dead, or another graph's or context's");
    grid_t *grid = NULL;
    CUresult result = grid_create(parameters, &grid);
    if (result != CUDA_SUCCESS)
        return result;
    free(exec->graph->grid);
    exec->graph->grid = grid;
    update_count++;
    return CUDA_SUCCESS;
}

/* Launches that are under way run to their end. */
CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!exec || !is_usable(exec->graph))
        return CUDA_ERROR_INVALID_VALUE;
    for (int lane = 1; lane < exec->graph->lanes; lane++)
        stream_destroy(exec->streams[lane]);
    graph_destroy(exec->graph);
    free(exec);
    return CUDA_SUCCESS;
}

static CUresult lag(CUcontext context, void *data)
{
    (void)context, (void)data;
    usleep(LAG_US);
    return CUDA_SUCCESS;
}

/* Another lane lags at each launch, so that a missing dependency shows whichever way it points. */
static void replay(CUgraphExec exec)
{
    CUgraph graph = exec->graph;
    int laggard = graph->lanes > 1 ? (int)(exec->launches++ % (unsigned)graph->lanes) : -1;
    mark_t *ends = allocate((graph->count + 1) * sizeof *ends);
    for (int i = 0; i < graph->count; i++) {
        const step_t *step = &graph->steps[i];
        CUstream stream = exec->streams[step->lane];
        if (step->after != NO_STEP)
            stream_wait_for(stream, ends[step->after]);
        if (step->job && step->lane == laggard)
            stream_append(stream, job_create(lag, NULL));
        if (step->job)
            stream_append(stream, job_hold(step->job));
        ends[i] = stream_mark(stream);
    }
    free(ends);
}

static CUresult launch_node(CUgraphExec exec, CUstream stream, const void *caller)
{
    if (should_fail_launch(caller))
        return injected_error();
    stream_wait_for(stream, exec->latest);
    CUresult result = grid_launch(grid_copy(exec->graph->grid), stream, caller);
    exec->latest = stream_mark(stream);
    launch_count += result == CUDA_SUCCESS;
    end_launch();
    return result;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream handle)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(handle);
    if (!exec || !is_usable(exec->graph) || !stream || exec->graph->context != context_current())
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = capture_forbid(stream, __func__);
    if (result != CUDA_SUCCESS)
        return result;
    if (exec->graph->grid)
        return launch_node(exec, stream, __builtin_return_address(0));
    stream_append(stream, NULL);
    stream_wait_for(stream, exec->latest); /* A graph never runs beside itself. */
    exec->streams[0] = stream;
    replay(exec);
    exec->latest = stream_mark(stream);
    return CUDA_SUCCESS;
}

long graph_launches(void)
{
    return launch_count;
}

long graph_updates(void)
{
    return update_count;
}
