/*
 * A graph is what its capture saw, as steps in lanes: one lane for each captured stream, and lane 0
 * for the stream that began it. A graph from cuGraphCreate has one kernel node instead. Needs the
 * driver lock.
 */
#ifndef SIM_GRAPH_H
#define SIM_GRAPH_H

#include "job.h"

enum { MAX_LANES = 32, NO_STEP = -1 };

/* It follows the earlier steps of its lane, and the step `after`. */
typedef struct {
    int lane, after;
    job_t *job; /* NULL for an event, or a wait for one. */
} step_t;

CUgraph graph_create(CUcontext context);
void graph_destroy(CUgraph graph);

/* A reset takes the context's graphs of kernel nodes with it. */
void graph_invalidate_all(CUcontext context);

/* Takes over the step's job, and returns the step's number. */
int graph_add(CUgraph graph, step_t step);

/* Whether the end of lane 0 follows all work, and the start of every other lane. */
bool graph_is_joined(CUgraph graph);

/* Whether any graph, executable or not, has a job of this work whose data matches the key. */
bool graphs_hold(work_t *work, bool (*matches)(const void *data, const void *key), const void *key);

/* control.h describes these two, which need no lock. */
long graph_launches(void);
long graph_updates(void);

#endif
