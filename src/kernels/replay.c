/*
 * Launches a kernel as a graph of one node. On an H100 the host sees its flag 2 microseconds sooner
 * than after cuLaunchKernel if the graph is unchanged, and 1.4 sooner if its parameters are set
 * anew. So a GPU keeps a few graphs, and a launch that matches none of them rewrites the oldest.
 */
#include "kernels/exchange.h"
#include "kernels/launch.h"

#include <stdatomic.h>
#include <string.h>

enum { GRAPHS = 16 };

typedef struct {
    CUgraph graph; /* The node's handle is valid only while this lives. */
    CUgraphNode node;
    CUgraphExec executable;
    grid_t grid; /* What the executable launches. Its argument is a copy, in `argument`. */
    union {
        batch_t batch;
        exchange_t exchange;
    } argument;
} replay_t;

typedef struct {
    atomic_bool is_taken; /* By a thread, or for good after a failure. */
    unsigned latest, oldest;
    replay_t replays[GRAPHS];
} replays_t;

static shunt_status_t create(const gpu_t *gpu, void *state)
{
    (void)gpu, (void)state;
    return SHUNT_OK;
}

static void destroy(void *state, bool alive)
{
    const replay_t *replays = ((replays_t *)state)->replays;
    for (int i = 0; i < GRAPHS && alive; i++) {
        if (replays[i].executable)
            CUDA_RELEASE(GraphExecDestroy, replays[i].executable);
        if (replays[i].graph)
            CUDA_RELEASE(GraphDestroy, replays[i].graph);
    }
}

static bool launches(const replay_t *replay, const grid_t *grid)
{
    const grid_t *known = &replay->grid;
    return known->function == grid->function && known->blocks == grid->blocks &&
           known->threads == grid->threads && known->bytes == grid->bytes &&
           memcmp(known->argument, grid->argument, grid->bytes) == 0;
}

static shunt_status_t instantiate(replay_t *replay, const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    CUgraph graph;
    CUgraphExec executable;
    shunt_status_t status = CUDA_CALL(GraphCreate, &graph, 0);
    if (status != SHUNT_OK)
        return status;
    replay->graph = graph;
    status = CUDA_CALL(GraphAddKernelNode, &replay->node, graph, NULL, 0, parameters);
    if (status == SHUNT_OK)
        status = CUDA_CALL(GraphInstantiateWithFlags, &executable, graph, 0);
    if (status == SHUNT_OK)
        replay->executable = executable;
    return status;
}

static shunt_status_t rewrite(replay_t *replay, const grid_t *grid)
{
    replay->grid = *grid;
    replay->grid.argument = memcpy(&replay->argument, grid->argument, grid->bytes);
    const CUDA_KERNEL_NODE_PARAMS parameters = {grid->function,
                                                grid->blocks,
                                                1,
                                                1,
                                                grid->threads,
                                                1,
                                                1,
                                                .kernelParams = &replay->grid.argument};
    return replay->executable ? CUDA_CALL(GraphExecKernelNodeSetParams, replay->executable,
                                          replay->node, &parameters)
                              : instantiate(replay, &parameters);
}

/*
 * Makes `latest` a graph that launches the grid. A program's calls come round in the same order, so
 * the search starts where the last one ended.
 */
static shunt_status_t choose_graph(replays_t *all, const grid_t *grid)
{
    int tried = 0;
    for (; tried < GRAPHS && !launches(&all->replays[all->latest], grid); tried++)
        all->latest = (all->latest + 1) % GRAPHS;
    if (tried < GRAPHS)
        return SHUNT_OK;
    all->latest = all->oldest++ % GRAPHS;
    return rewrite(&all->replays[all->latest], grid);
}

shunt_status_t grid_replay(gpu_t *gpu, const grid_t *grid, CUstream stream)
{
    static const gpu_resource_t kind = {sizeof(replays_t), create, destroy, .is_exclusive = true};
    replays_t *all = gpu_resource(gpu, &kind);
    /* Acquire: pairs with the release below, by the thread that used the graphs last. */
    if (!all || atomic_exchange_explicit(&all->is_taken, true, memory_order_acquire) ||
        choose_graph(all, grid) != SHUNT_OK ||
        CUDA_CALL(GraphLaunch, all->replays[all->latest].executable, stream) != SHUNT_OK)
        return grid_launch(grid, 0, stream);
    atomic_store_explicit(&all->is_taken, false, memory_order_release);
    return SHUNT_OK;
}
