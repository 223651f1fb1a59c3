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
    int depth, nesting;    /* Of the datatype's constructors: the most, and now while it is read. */
    uint64_t address_bits; /* See layout_set_root(). */
    /* Its copies on a GPU, for blocking calls and for others. Private to memory/layout_tables.c. */
    struct kept_layout {
        uint64_t table, generation;
    } copies[2];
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

/* Also ORs all offsets, strides and sizes into `address_bits`, whose lowest bit is their alignment.
 */
void layout_set_root(layout_t *layout, layout_node_t root);

/* Counts the runs in the first `bytes` of an array of items, which start `extent` apart. */
size_t layout_count_runs(const layout_t *layout, int64_t extent, size_t bytes);

typedef void run_visitor_t(void *context, uintptr_t address, size_t bytes);

/* Visits those runs, the first item being at `origin`. */
void layout_visit(const layout_t *layout, uintptr_t origin, int64_t extent, size_t bytes,
                  run_visitor_t *visit, void *context);

/* An array of items, and its place in the packed data of a buffer. */
typedef struct {
    uintptr_t origin;
    int64_t extent;
    size_t start, bytes;
    layout_t *layout; /* NULL if the block is one run of bytes from its origin. */
} layout_block_t;

/* A buffer's blocks, in the order of its packed data. None is empty. */
typedef struct {
    layout_block_t *blocks;
    int count;

    /* layout_tables_upload() sets the rest. */
    uint64_t table;
    uint64_t address_bits;
    size_t row_bytes; /* If not 0, packed data this far apart lies side by side in the buffer. */
} block_list_t;

enum { STRIDE_LEVELS = 3 };

/* A run of bytes that is repeated by nested loops, the innermost first. */
typedef struct {
    uintptr_t address;
    size_t run;
    int level_count;
    struct stride_level {
        uint64_t count;
        int64_t stride;
    } levels[STRIDE_LEVELS];
} strides_t;

/* Returns false if the block's runs are irregular, or need more loops. */
bool layout_block_strides(const layout_block_t *block, strides_t *strides);

#endif
