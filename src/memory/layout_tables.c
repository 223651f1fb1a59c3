#include "memory/layout_tables.h"

#include "base/log.h"
#include "kernels/layouts.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_ARENA_BYTES (256 * KIB)

enum { KEPT_TABLES = 64, MOST_ARENAS = 32, SHARE_OF_MEMORY = 64 };

typedef struct {
    table_block_t *blocks; /* A copy on the host. */
    int count;
    CUdeviceptr address;
} kept_table_t;

/*
 * Tables fill the last arena, which is emptied when it is full. One that a single call has outgrown
 * is kept, since cuMemFree waits for every kernel of the context.
 */
typedef struct {
    CUdeviceptr arenas[MOST_ARENAS];
    int arena_count;
    size_t size, used;
    uint64_t generation; /* No two GPUs have the same, and it changes when the arena is emptied. */
    int table_count;
    kept_table_t tables[KEPT_TABLES];
} store_t;

static void empty(store_t *store)
{
    static _Atomic uint64_t generations;
    while (store->table_count > 0)
        free(store->tables[--store->table_count].blocks);
    store->used = 0;
    store->generation = ++generations;
}

static shunt_status_t add_arena(store_t *store, size_t size)
{
    const shunt_status_t status = CUDA_CALL(MemAlloc, &store->arenas[store->arena_count], size);
    if (status == SHUNT_OK) {
        store->arena_count++;
        store->size = size;
    }
    empty(store);
    return status;
}

static shunt_status_t create(const gpu_t *gpu, void *store)
{
    (void)gpu;
    return add_arena(store, FIRST_ARENA_BYTES);
}

static void destroy(void *state, bool alive)
{
    const store_t *store = state;
    for (int i = 0; i < store->table_count; i++)
        free(store->tables[i].blocks);
    for (int i = 0; i < store->arena_count && alive; i++)
        CUDA_RELEASE(MemFree, store->arenas[i]);
}

/* One attempt to place a call's tables. Once the arena is full, it only counts the bytes. */
typedef struct {
    const gpu_t *gpu;
    const progress_t *progress;
    store_t *store;
    shunt_status_t status;
} upload_t;

static CUdeviceptr reserve(store_t *store, size_t bytes)
{
    const size_t offset = store->used;
    store->used += round_up(bytes, CACHE_LINE);
    return store->arenas[store->arena_count - 1] + offset;
}

static bool is_full(const store_t *store)
{
    return store->used > store->size;
}

static void copy(upload_t *upload, CUdeviceptr to, const void *from, size_t bytes)
{
    if (upload->status == SHUNT_OK && !is_full(upload->store) && bytes > 0)
        upload->status = gpu_copy(upload->gpu, to, (uintptr_t)from, bytes, upload->progress);
}

static CUdeviceptr place_nodes(upload_t *upload, layout_t *layout)
{
    struct kept_layout *kept = &layout->copies[gpu_is_background(upload->gpu)];
    if (kept->generation == upload->store->generation)
        return kept->table;
    const size_t bytes = layout->children.count * sizeof(layout_node_t);
    kept->table = reserve(upload->store, sizeof layout->root + bytes);
    kept->generation = upload->store->generation;
    copy(upload, kept->table, &layout->root, sizeof layout->root);
    copy(upload, kept->table + sizeof layout->root, layout->children.nodes, bytes);
    return kept->table;
}

/*
 * Where short runs lie side by side in an outer loop, consecutive words of the packed data are far
 * apart in the buffer. Returns the packed size of one turn of that loop, or 0.
 */
static size_t set_levels(table_block_t *block, const strides_t *strides)
{
    size_t bytes = strides->run, row_bytes = 0;
    int64_t span = (int64_t)strides->run;
    for (int i = 0; i < strides->level_count; i++) {
        const struct stride_level level = strides->levels[i];
        block->levels[i] = (table_level_t){divisor_of((uint32_t)bytes), level.stride - span};
        if (level.stride == (int64_t)strides->run && strides->run <= VECTOR_BYTES &&
            bytes >= LAYOUT_ROW_BYTES && level.count >= LAYOUT_TILE_ROWS)
            row_bytes = bytes;
        span = (int64_t)level.count * level.stride;
        bytes *= level.count;
    }
    return row_bytes;
}

static table_block_t describe_block(upload_t *upload, block_list_t *list,
                                    const layout_block_t *block, uintptr_t buffer)
{
    table_block_t result = {block->start, block->start + block->bytes,
                            .offset = (int64_t)(block->origin - buffer)};
    strides_t strides;
    list->address_bits |= block->origin | block->start | block->bytes;
    if (layout_block_strides(block, &strides) &&
        (strides.level_count == 0 || block->bytes <= UINT32_MAX)) {
        result.offset = (int64_t)(strides.address - buffer);
        list->row_bytes = max_size(list->row_bytes, set_levels(&result, &strides));
        list->address_bits |= strides.address | strides.run;
        for (int i = 0; i < strides.level_count; i++)
            list->address_bits |= (uint64_t)strides.levels[i].stride;
    } else {
        result.nodes = place_nodes(upload, block->layout);
        result.extent = block->extent;
        list->address_bits |= block->layout->address_bits | (uint64_t)block->extent;
    }
    return result;
}

static const kept_table_t *find_table(const store_t *store, const table_block_t blocks[], int count)
{
    for (int i = 0; i < store->table_count; i++) {
        const kept_table_t *kept = &store->tables[i];
        if (kept->count == count && memcmp(kept->blocks, blocks, count * sizeof *blocks) == 0)
            return kept;
    }
    return NULL;
}

static void place_table(upload_t *upload, block_list_t *list, uintptr_t buffer)
{
    store_t *store = upload->store;
    const size_t bytes = (size_t)list->count * sizeof(table_block_t);
    table_block_t *blocks = malloc(bytes);
    if (!blocks) {
        upload->status = log_no_memory("a table of a call's blocks");
        return;
    }
    list->address_bits = buffer;
    list->row_bytes = 0;
    for (int i = 0; i < list->count; i++)
        blocks[i] = describe_block(upload, list, &list->blocks[i], buffer);
    const kept_table_t *kept = find_table(store, blocks, list->count);
    list->table = kept ? kept->address : reserve(store, bytes);
    if (kept) {
        free(blocks);
        return;
    }
    copy(upload, list->table, blocks, bytes);
    /* The oldest is forgotten, but its bytes stay until the arena is emptied. */
    if (store->table_count == KEPT_TABLES) {
        free(store->tables[0].blocks);
        memmove(store->tables, store->tables + 1, --store->table_count * sizeof *store->tables);
    }
    store->tables[store->table_count++] = (kept_table_t){blocks, list->count, list->table};
}

/* Returns the bytes that were in use at the end. Unless the tables are in place, it empties them.
 */
static size_t place_tables(upload_t *upload, const call_t *call)
{
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        if (call->layouts[space] && upload->status == SHUNT_OK)
            place_table(upload, call->layouts[space], call_buffer(call, space)->address);
    }
    const size_t used = upload->store->used;
    if (upload->status != SHUNT_OK || is_full(upload->store))
        empty(upload->store);
    return used;
}

shunt_status_t layout_tables_upload(gpu_t *gpu, const call_t *call, const progress_t *progress)
{
    static const gpu_resource_t kind = {sizeof(store_t), create, destroy, .is_exclusive = true};
    store_t *store = gpu_resource(gpu, &kind);
    if (!store)
        return SHUNT_ERROR_DRIVER;
    upload_t upload = {gpu, progress, store, SHUNT_OK};
    /* The second attempt starts from an empty arena, and so finds what the call alone needs. */
    size_t needed = place_tables(&upload, call);
    if (upload.status == SHUNT_OK && needed > store->size)
        needed = place_tables(&upload, call);
    if (upload.status != SHUNT_OK || needed <= store->size)
        return upload.status;
    const size_t limit = gpu->memory_bytes / SHARE_OF_MEMORY;
    if (needed > limit)
        return SHUNT_ERROR_UNAVAILABLE;
    /* There is room for a second call of this size, so that two in turn do not evict each other. */
    upload.status = add_arena(store, min_size(2 * needed, limit));
    if (upload.status == SHUNT_OK)
        place_tables(&upload, call);
    return upload.status;
}
