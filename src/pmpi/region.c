#include "pmpi/region.h"

#include "base/util.h"
#include "driver/cuda.h"
#include "driver/pointer.h"
#include "memory/symmetric.h"
#include "pmpi/flatten.h"

enum { SMALLEST_PAGE = 4096 };

buffer_t region_block_span(const region_t *region, block_t block)
{
    const datatype_t *type = region->type;
    MPI_Count to_last = (block.count - 1) * type->extent; /* An extent may be negative. */
    uintptr_t first = region_origin(region, block) + (uintptr_t)type->true_lb;
    if (block.count == 0 || type->size == 0)
        return (buffer_t){0};
    return (buffer_t){first + (uintptr_t)(to_last < 0 ? to_last : 0),
                      .bytes = (size_t)((to_last < 0 ? -to_last : to_last) + type->true_extent)};
}

static void measure(region_t *region)
{
    uintptr_t low = UINTPTR_MAX, high = 0;
    region->data_bytes = 0;
    for (int i = 0; i < region->block_count; i++) {
        block_t block = region_block(region, i);
        buffer_t span = region_block_span(region, block);
        if (span.bytes == 0)
            continue;
        low = min_size(low, span.address);
        high = max_size(high, span.address + span.bytes);
        region->data_bytes += (size_t)(block.count * region->type->size);
    }
    region->span.address = region->data_bytes ? low : (uintptr_t)region->base;
    region->span.bytes = region->data_bytes ? high - low : 0;
}

static void look_for_device(void *context, uintptr_t address, size_t bytes)
{
    (void)bytes;
    region_t *region = context;
    if (region_on_device(region))
        return;
    region->span.memory = pointer_query(address);
    region->is_mixed = region_on_device(region);
}

void region_locate(region_t *region)
{
    buffer_t *span = &region->span;
    measure(region);
    region->is_mixed = false;
    span->memory = span->bytes ? pointer_query(span->address) : (memory_t){.kind = MEMORY_NONE};

    uintptr_t last_byte = span->address + span->bytes - 1;
    if (region_on_device(region)) {
        region->is_mixed =
            allocation_bytes_left(&span->memory, span->address, span->bytes) < span->bytes;
    } else if (span->bytes > region->data_bytes && cuda_is_loaded()) {
        /* Across a gap it may reach other memory, and with absolute addresses it is meant to. */
        look_for_device(region, last_byte, 1);
        if (region->base == MPI_BOTTOM && !region->type->is_predefined)
            region_visit(region, look_for_device, region);
    }
}

bool region_has_migrated_to_host(const region_t *region)
{
    const uintptr_t first = region->span.address, last = first + region->span.bytes - 1;
    return region_is_managed(region) && page_is_resident(first) &&
           ((first ^ last) < SMALLEST_PAGE || page_is_resident(last));
}

static bool item_is_plain(const datatype_t *type)
{
    if (type->size != type->true_extent || type->is_predefined)
        return type->size == type->true_extent;
    layout_t layout = flatten(type);
    bool plain = layout.status == SHUNT_OK && layout.count == 1;
    layout_free(&layout);
    return plain;
}

bool region_is_plain(const region_t *region)
{
    const datatype_t *type = region->type;
    if (region->data_bytes == 0)
        return true;
    for (int i = 0; i < region->block_count && type->extent != type->size; i++) {
        if (region_block(region, i).count > 1)
            return false;
    }
    return item_is_plain(type);
}

static void visit_block(const region_t *region, const layout_t *layout, block_t block,
                        run_visitor_t *visit, void *context)
{
    MPI_Count extent = region->type->extent;
    uintptr_t origin = region_origin(region, block);
    if (block.count > 0 && layout->count == 1 && layout->runs[0].bytes == extent) {
        visit(context, origin + (uintptr_t)layout->runs[0].offset, (size_t)(block.count * extent));
        return;
    }
    for (MPI_Count item = 0; item < block.count; item++, origin += (uintptr_t)extent) {
        for (size_t i = 0; i < layout->count; i++)
            visit(context, origin + (uintptr_t)layout->runs[i].offset,
                  (size_t)layout->runs[i].bytes);
    }
}

shunt_status_t region_visit(const region_t *region, run_visitor_t *visit, void *context)
{
    layout_t layout = flatten(region->type);
    shunt_status_t status = layout.status;
    for (int i = 0; i < region->block_count && status == SHUNT_OK; i++)
        visit_block(region, &layout, region_block(region, i), visit, context);
    layout_free(&layout);
    return status;
}
