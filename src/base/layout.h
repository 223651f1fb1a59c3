/*
 * Where the bytes of one item of a datatype lie, in the order in which they are sent. A layout is a
 * tree of counts and strides, so its size follows the datatype's constructors and not its data.
 */
#ifndef SHUNT_BASE_LAYOUT_H
#define SHUNT_BASE_LAYOUT_H

#include "shunt.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `count` repeats, `stride` apart, of a run of bytes or of a list of children. */
typedef struct {
    int64_t offset, stride; /* The offset is from the start of the parent's repeat. */
    uint64_t count;         /* 0 if the node is empty. */
    uint64_t bytes;         /* The data in one repeat. */
    uint64_t start;         /* The data in the siblings before it. */
    uint64_t runs;          /* In all repeats together. */
    uint32_t first_child, child_count;
} layout_node_t;

typedef struct {
    layout_node_t *nodes;
    size_t count, capacity;
} node_list_t;

/* A zeroed layout is empty. The functions that make nodes store their children in it. */
typedef struct {
    layout_node_t root;
    node_list_t children;
    shunt_status_t status; /* Once this is a failure, the nodes mean nothing. */
} layout_t;

layout_node_t layout_run(int64_t offset, uint64_t bytes);

static inline bool node_is_one_run(const layout_node_t *node)
{
    return node->child_count == 0 && node->count <= 1;
}

/* Returns `count` copies of `item`, the first moved by `offset` and each further by `stride`. */
layout_node_t layout_repeat(layout_t *layout, layout_node_t item, int64_t offset, uint64_t count,
                            int64_t stride);

/* Adds a node to a list that starts out zeroed. Adjacent runs and regular repeats are merged. */
void layout_append(layout_t *layout, node_list_t *list, layout_node_t node);

/* Returns the node that holds the list's nodes in their order, and frees the list. */
layout_node_t layout_join(layout_t *layout, node_list_t *list);

void layout_free(layout_t *layout);

/* The offsets, strides and sizes of all runs, ORed. Its lowest set bit is their alignment. */
uint64_t layout_address_bits(const layout_t *layout);

/* Counts the runs in the first `bytes` of an array of items, which start `extent` apart. */
size_t layout_count_runs(const layout_t *layout, int64_t extent, size_t bytes);

typedef void run_visitor_t(void *context, uintptr_t address, size_t bytes);

/* Visits those runs, the first item being at `origin`. */
void layout_visit(const layout_t *layout, uintptr_t origin, int64_t extent, size_t bytes,
                  run_visitor_t *visit, void *context);

#endif
