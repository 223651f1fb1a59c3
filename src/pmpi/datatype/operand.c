#include "pmpi/datatype/operand.h"

#include "base/log.h"
#include "driver/cuda.h"
#include "driver/pointer.h"
#include "memory/symmetric.h"
#include "pmpi/datatype/cache.h"

/* Returns the range from a block's lowest byte to its highest, without looking up its memory. */
static buffer_t block_span(const operand_t *operand, block_t block)
{
    if (block_bytes(block) == 0)
        return (buffer_t){0};
    const datatype_t *type = block.type;
    MPI_Count to_last = (block.count - 1) * type->extent; /* An extent may be negative. */
    uintptr_t first = operand_origin(operand, block) + (uintptr_t)type->true_lb;
    return (buffer_t){first + (uintptr_t)(to_last < 0 ? to_last : 0),
                      .bytes = (size_t)((to_last < 0 ? -to_last : to_last) + type->true_extent)};
}

static void measure(operand_t *operand)
{
    uintptr_t low = UINTPTR_MAX, high = 0;
    operand->data_bytes = 0;
    for (int i = 0; i < operand->block_count; i++) {
        block_t block = operand_block(operand, i);
        buffer_t span = block_span(operand, block);
        if (span.bytes == 0)
            continue;
        low = min_size(low, span.address);
        high = max_size(high, span.address + span.bytes);
        operand->data_bytes += block_bytes(block);
    }
    operand->span.address = operand->data_bytes ? low : (uintptr_t)operand->base;
    operand->span.bytes = operand->data_bytes ? high - low : 0;
}

typedef struct {
    operand_t *operand;
    uintptr_t last_on_host;
} search_t;

static void look_for_device(void *context, uintptr_t address, size_t bytes)
{
    (void)bytes;
    search_t *search = context;
    operand_t *operand = search->operand;
    if (operand_on_device(operand) || are_in_one_page(address, search->last_on_host))
        return;
    search->last_on_host = address;
    operand->span.memory = pointer_query(address);
    operand->leaves_allocation = operand_on_device(operand);
}

/* A type of absolute addresses belongs to its variables, so a search that finds nothing is kept. */
static void search_all_runs(search_t *search)
{
    const operand_t *operand = search->operand;
    const block_t block = operand_block(operand, 0);
    cached_type_t *cached = NULL;
    if (operand->block_count == 1 && block.count == 1 && block.displacement == 0 &&
        type_cache_get(block.type, &cached) != SHUNT_OK)
        cached = NULL;
    if (!cached || !cached->is_on_host) {
        const bool is_whole = operand_visit(operand, look_for_device, search) == SHUNT_OK;
        if (cached)
            cached->is_on_host = is_whole && !operand_on_device(operand);
    }
    type_cache_release(cached);
}

void operand_locate(operand_t *operand)
{
    buffer_t *span = &operand->span;
    measure(operand);
    operand->leaves_allocation = false;
    span->memory = span->bytes ? pointer_query(span->address) : (memory_t){.kind = MEMORY_NONE};

    uintptr_t last_byte = span->address + span->bytes - 1;
    if (operand_on_device(operand)) {
        operand->leaves_allocation =
            allocation_bytes_left(&span->memory, span->address, span->bytes) < span->bytes;
    } else if (span->bytes > operand->data_bytes && cuda_is_loaded()) {
        /* An operand with gaps may start in host memory and go on in device memory. */
        search_t search = {operand, span->address};
        look_for_device(&search, last_byte, 1);
        if (operand->base == MPI_BOTTOM && (operand->types || !operand->type->is_predefined))
            search_all_runs(&search);
    }
}

bool operand_has_migrated_to_host(const operand_t *operand)
{
    const uintptr_t first = operand->span.address, last = first + operand->span.bytes - 1;
    return operand_is_managed(operand) && page_is_resident(first) &&
           (are_in_one_page(first, last) || page_is_resident(last));
}

static size_t count_runs(block_t block)
{
    const datatype_t *type = block.type;
    if (type->is_predefined && type->size == type->true_extent)
        return type->extent == type->size ? 1 : (size_t)block.count;
    cached_type_t *cached;
    if (type_cache_get(type, &cached) != SHUNT_OK)
        return 0;
    const size_t runs = layout_count_runs(&cached->layout, type->extent, block_bytes(block));
    type_cache_release(cached);
    return runs;
}

bool operand_is_contiguous(const operand_t *operand)
{
    if (operand->data_bytes == 0 || (!operand->types && datatype_is_dense(operand->type)))
        return true;
    for (int i = 0; i < operand->block_count; i++) {
        const block_t block = operand_block(operand, i);
        if (block_bytes(block) > 0 && count_runs(block) != 1)
            return false;
    }
    return true;
}

size_t operand_count_runs(const operand_t *operand)
{
    size_t runs = 0;
    for (int i = 0; i < operand->block_count; i++) {
        const block_t block = operand_block(operand, i);
        runs += block_bytes(block) > 0 ? count_runs(block) : 0;
    }
    return runs;
}

static shunt_status_t visit_block(block_t block, uintptr_t origin, run_visitor_t *visit,
                                  void *context)
{
    if (datatype_is_dense(block.type)) {
        visit(context, origin, block_bytes(block));
        return SHUNT_OK;
    }
    cached_type_t *cached;
    shunt_status_t status = type_cache_get(block.type, &cached);
    if (status != SHUNT_OK)
        return status;
    layout_visit(&cached->layout, origin, block.type->extent, block_bytes(block), visit, context);
    type_cache_release(cached);
    return SHUNT_OK;
}

shunt_status_t operand_visit(const operand_t *operand, run_visitor_t *visit, void *context)
{
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < operand->block_count && status == SHUNT_OK; i++) {
        const block_t block = operand_block(operand, i);
        if (block_bytes(block) > 0)
            status = visit_block(block, operand_origin(operand, block), visit, context);
    }
    return status;
}

typedef struct {
    const char *name;
    memory_t memory; /* The result of the last pointer query. */
    shunt_status_t status;
} check_t;

static bool is_on_device(check_t *check, uintptr_t address)
{
    if (!memory_on_device(&check->memory) || !memory_holds(&check->memory, address, 1))
        check->memory = pointer_query(address);
    return memory_on_device(&check->memory);
}

/* The driver reports an unmapped address as host memory too, so its answer is not enough. */
static bool is_on_host(check_t *check, uintptr_t address)
{
    return !is_on_device(check, address) &&
           (is_surely_host_memory(address) || byte_may_be_readable(address));
}

static size_t bytes_left_at(check_t *check, uintptr_t address, size_t bytes)
{
    return is_on_device(check, address) ? allocation_bytes_left(&check->memory, address, bytes) : 0;
}

static void require_bytes(check_t *check, size_t bytes, size_t bytes_left)
{
    if (bytes_left < bytes && check->status == SHUNT_OK)
        check->status = log_failure(SHUNT_ERROR_ARGUMENT,
                                    "the %s buffer is too small: the call takes %zu bytes where "
                                    "its device allocation has %zu left",
                                    check->name, bytes, bytes_left);
}

/* A block with a displacement may be in another allocation. Blocks without any are one array. */
static void check_blocks(check_t *check, const operand_t *operand)
{
    const int count = operand->counts ? operand->block_count : 1;
    for (int i = 0; i < count; i++) {
        buffer_t span =
            operand->counts ? block_span(operand, operand_block(operand, i)) : operand->span;
        if (span.bytes > 0 && !is_on_host(check, span.address))
            require_bytes(check, span.bytes, bytes_left_at(check, span.address, span.bytes));
    }
}

/* A run may cross allocations, because fields in adjacent allocations are merged into one. */
static void check_run(void *context, uintptr_t address, size_t bytes)
{
    check_t *check = context;
    if (is_on_host(check, address))
        return;
    size_t bytes_left = 0;
    for (size_t more = 1; more > 0 && bytes_left < bytes; bytes_left += more)
        more = bytes_left_at(check, address + bytes_left, bytes - bytes_left);
    require_bytes(check, bytes, bytes_left);
}

/* If two items fit in the first allocation, the operand is an array, whatever its type. */
static bool is_array(const operand_t *operand, size_t bytes_left)
{
    const block_t first = operand_block(operand, 0);
    return (operand->data_bytes > (size_t)operand->type->size &&
            block_span(operand, (block_t){2, first.displacement, first.type}).bytes <=
                bytes_left) ||
           !datatype_may_span(operand->type->handle, bytes_left);
}

shunt_status_t operand_check_bounds(const operand_t *operand, const char *name)
{
    check_t check = {.name = name};
    size_t bytes_left = bytes_left_at(&check, operand->span.address, operand->span.bytes);
    if (operand->base != MPI_BOTTOM && bytes_left > 0 && !operand->types &&
        is_array(operand, bytes_left))
        check_blocks(&check, operand);
    else
        operand_visit(operand, check_run, &check); /* If this fails, staging will fail too. */
    return check.status;
}
