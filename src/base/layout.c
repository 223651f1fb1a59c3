#include "base/layout.h"

#include "base/log.h"

#include <stdlib.h>

layout_node_t layout_run(int64_t offset, uint64_t bytes)
{
    return (layout_node_t){offset, .count = bytes > 0, .bytes = bytes, .runs = bytes > 0};
}

static uint64_t data_bytes(const layout_node_t *node)
{
    return node->count * node->bytes;
}

static void push(layout_t *layout, node_list_t *list, layout_node_t node)
{
    if (layout->status == SHUNT_OK && list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 4;
        layout_node_t *nodes =
            capacity <= UINT32_MAX ? reallocarray(list->nodes, capacity, sizeof *nodes) : NULL;
        if (nodes)
            *list = (node_list_t){nodes, list->count, capacity};
        else
            layout->status = log_no_memory("a datatype's layout");
    }
    if (layout->status == SHUNT_OK)
        list->nodes[list->count++] = node;
}

static layout_node_t parent_of(layout_t *layout, const layout_node_t children[], size_t count)
{
    layout_node_t parent = {.count = 1,
                            .first_child = (uint32_t)layout->children.count,
                            .child_count = (uint32_t)count};
    for (size_t i = 0; i < count; i++) {
        layout_node_t child = children[i];
        child.start = parent.bytes;
        parent.bytes += data_bytes(&child);
        parent.runs += child.runs;
        push(layout, &layout->children, child);
    }
    return parent;
}

layout_node_t layout_repeat(layout_t *layout, layout_node_t item, int64_t offset, uint64_t count,
                            int64_t stride)
{
    if (count == 0 || item.count == 0)
        return (layout_node_t){0};
    item.offset += offset;
    if (count == 1)
        return item;
    if (node_is_one_run(&item) && stride == (int64_t)item.bytes)
        return layout_run(item.offset, count * item.bytes);
    if (item.count > 1 && stride != (int64_t)item.count * item.stride)
        item = parent_of(layout, &item, 1);
    if (item.count == 1)
        item.stride = stride;
    item.count *= count;
    item.runs *= count;
    return item;
}

static bool merge(layout_node_t *last, const layout_node_t *node)
{
    const int64_t distance = node->offset - last->offset;
    if (node_is_one_run(last) && node_is_one_run(node) && distance == (int64_t)last->bytes) {
        last->bytes += node->bytes;
        return true;
    }
    if (node->count > 1 || node->bytes != last->bytes || node->first_child != last->first_child ||
        node->child_count != last->child_count ||
        (last->count > 1 && distance != (int64_t)last->count * last->stride))
        return false;
    last->stride = distance / (int64_t)last->count++;
    last->runs += node->runs;
    return true;
}

void layout_append(layout_t *layout, node_list_t *list, layout_node_t node)
{
    if (node.count > 0 && (list->count == 0 || !merge(&list->nodes[list->count - 1], &node)))
        push(layout, list, node);
}

layout_node_t layout_join(layout_t *layout, node_list_t *list)
{
    const layout_node_t node = list->count > 1    ? parent_of(layout, list->nodes, list->count)
                               : list->count == 1 ? list->nodes[0]
                                                  : (layout_node_t){0};
    free(list->nodes);
    *list = (node_list_t){0};
    return node;
}

void layout_free(layout_t *layout)
{
    free(layout->children.nodes);
    *layout = (layout_t){0};
}

static uint64_t address_bits(const layout_node_t *node)
{
    return (uint64_t)node->offset | (uint64_t)node->stride | node->bytes;
}

void layout_set_root(layout_t *layout, layout_node_t root)
{
    layout->root = root;
    layout->address_bits = address_bits(&root);
    for (size_t i = 0; i < layout->children.count; i++)
        layout->address_bits |= address_bits(&layout->children.nodes[i]);
}

static bool items_are_one_run(const layout_t *layout, int64_t extent)
{
    return node_is_one_run(&layout->root) && extent == (int64_t)layout->root.bytes;
}

size_t layout_count_runs(const layout_t *layout, int64_t extent, size_t bytes)
{
    if (bytes == 0 || items_are_one_run(layout, extent))
        return bytes > 0;
    return layout->root.runs * divide_up(bytes, data_bytes(&layout->root));
}

typedef struct {
    const layout_node_t *children;
    size_t bytes_left;
    run_visitor_t *visit;
    void *context;
} walk_t;

static void visit_node(walk_t *walk, const layout_node_t *node, uintptr_t origin)
{
    origin += (uintptr_t)node->offset;
    for (uint64_t i = 0; i < node->count && walk->bytes_left > 0; i++) {
        for (uint32_t k = 0; k < node->child_count; k++)
            visit_node(walk, &walk->children[node->first_child + k], origin);
        if (node->child_count == 0) {
            const size_t bytes = min_size(node->bytes, walk->bytes_left);
            walk->bytes_left -= bytes;
            walk->visit(walk->context, origin, bytes);
        }
        origin += (uintptr_t)node->stride;
    }
}

void layout_visit(const layout_t *layout, uintptr_t origin, int64_t extent, size_t bytes,
                  run_visitor_t *visit, void *context)
{
    const layout_node_t *root = &layout->root;
    if (bytes > 0 && items_are_one_run(layout, extent)) {
        visit(context, origin + (uintptr_t)root->offset, bytes);
        return;
    }
    walk_t walk = {layout->children.nodes, bytes, visit, context};
    for (; walk.bytes_left > 0 && root->count > 0; origin += (uintptr_t)extent)
        visit_node(&walk, root, origin);
}

static bool add_level(strides_t *s, uint64_t count, int64_t stride)
{
    struct stride_level *inner = s->level_count > 0 ? &s->levels[s->level_count - 1] : NULL;
    if (count == 1)
        return true;
    if (!inner && stride == (int64_t)s->run)
        s->run *= count;
    else if (inner && stride == (int64_t)inner->count * inner->stride)
        inner->count *= count;
    else if (s->level_count < STRIDE_LEVELS)
        s->levels[s->level_count++] = (struct stride_level){count, stride};
    else
        return false;
    return true;
}

static bool add_node(strides_t *s, const layout_node_t *children, const layout_node_t *node)
{
    s->address += (uintptr_t)node->offset;
    s->run = node->bytes;
    return (node->child_count == 0 ||
            (node->child_count == 1 && add_node(s, children, &children[node->first_child]))) &&
           add_level(s, node->count, node->stride);
}

bool layout_block_strides(const layout_block_t *block, strides_t *strides)
{
    const layout_t *layout = block->layout;
    *strides = (strides_t){block->origin, .run = block->bytes};
    return !layout || (add_node(strides, layout->children.nodes, &layout->root) &&
                       add_level(strides, block->bytes / data_bytes(&layout->root), block->extent));
}
