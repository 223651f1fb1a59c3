#include "pmpi/fallback.h"

#include "config/settings.h"
#include "kernels/module.h"
#include "pmpi/awareness.h"
#include "pmpi/error.h"

static const progress_t progress = {.drive = bootstrap_drive_mpi};

/* Returns an operand that is on a device, if either is. */
static const operand_t *device_operand(const description_t *d)
{
    return operand_on_device(&d->input) ? &d->input : &d->output;
}

/*
 * Makes the context of a device operand current. *gpu is NULL if Shunt's state for that context
 * cannot be made, since the fallback works without it.
 */
static shunt_status_t enter_context(const operand_t *operand, gpu_t **gpu, context_scope_t *scope)
{
    memory_t memory = operand->span.memory;
    shunt_status_t status = context_find(&memory, operand->span.address);
    if (status == SHUNT_OK)
        status = context_enter(memory.context, scope);
    if (status != SHUNT_OK || module_get_gpu(memory.context, memory.device, gpu) != SHUNT_OK)
        *gpu = NULL;
    return status;
}

/*
 * Buffers that overlap share one staging buffer. A call in place needs that, and it lets the MPI
 * see that an erroneous call is aliased. But a reduction whose output differs from its input in
 * shape is staged out of place, which each rank may choose alone. In place, MPICH 4.0 aborts in a
 * reduce-scatter if a large block overlaps its destination, and in a Reduce if the root is not 0.
 */
static bool shares_staging(const description_t *d)
{
    if (d->call.in_place)
        return !d->info->reduces || input_is_output(d);
    return buffer_overlaps(&d->input.span, d->output.span.address, d->output.span.bytes);
}

/* Where an operand lies in the staging memory. */
typedef struct {
    const operand_t *operand; /* NULL if it is not staged. */
    uintptr_t origin;         /* The address that corresponds to the start of the staging memory. */
    size_t slack;             /* The operand may still be moved up by this many bytes. */
    staging_t *staging;
} position_t;

static void mark_run(void *context, uintptr_t address, size_t bytes)
{
    const position_t *position = context;
    staging_mark(position->staging, address - position->origin, bytes + position->slack);
}

static shunt_status_t acquire(staged_call_t *staged, gpu_t *gpu, size_t size, position_t at[2])
{
    staging_t *staging = &staged->staging;
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < 2 && staging_is_sparse(size) && status == SHUNT_OK; i++) {
        at[i].staging = staging;
        if (at[i].operand && at[i].operand->data_bytes > 0)
            status = operand_visit(at[i].operand, mark_run, &at[i]);
    }
    if (status == SHUNT_OK)
        status = staging_acquire(staging, gpu, size);
    if (status != SHUNT_OK)
        return status;
    staged->input_shift = at[0].operand ? (uintptr_t)staging->bytes - at[0].origin : 0;
    staged->output_shift = at[1].operand ? (uintptr_t)staging->bytes - at[1].origin : 0;
    return SHUNT_OK;
}

typedef struct {
    uintptr_t begin, end;
} address_range_t;

/* The range starts on a cache line, so that the staging buffer is aligned like the operand. */
static address_range_t range_of(const operand_t *operand)
{
    const buffer_t *span = &operand->span;
    return (address_range_t){round_down(span->address, CACHE_LINE), span->address + span->bytes};
}

static shunt_status_t open_shared(staged_call_t *staged, gpu_t *gpu)
{
    const description_t *d = staged->description;
    address_range_t input = range_of(&d->input), output = range_of(&d->output);
    address_range_t both = {min_size(input.begin, output.begin), max_size(input.end, output.end)};
    if (!d->input.span.bytes || !d->output.span.bytes)
        both = range_of(device_operand(d));
    position_t at[] = {{&d->input, .origin = both.begin}, {&d->output, .origin = both.begin}};
    return acquire(staged, gpu, round_up(both.end - both.begin, CACHE_LINE), at);
}

/*
 * With displacements, a buffer's pointer may lie far outside its staging buffer, and so equal the
 * other pointer by chance. MPICH then refuses the call as aliased. In a gather it also compares the
 * send pointer with the rank's own block, which it locates as if the type had no gaps.
 */
static bool seems_aliased(const staged_call_t *staged)
{
    const description_t *d = staged->description;
    uintptr_t send = (uintptr_t)d->input.base + staged->input_shift;
    uintptr_t recv = (uintptr_t)d->output.base + staged->output_shift;
    bool has_own_block = d->info->input == HOLDS_OWN_BLOCK && d->call.rank < d->output.block_count;
    MPI_Count own = has_own_block ? operand_block(&d->output, d->call.rank).displacement : 0;
    return send == recv || send == recv + (uintptr_t)(own * d->output.type->size);
}

static shunt_status_t open_separate(staged_call_t *staged, gpu_t *gpu)
{
    const description_t *d = staged->description;
    const operand_t *operands[] = {&d->input, &d->output};
    const bool may_seem_aliased = (uintptr_t)d->input.base != d->input.span.address ||
                                  (uintptr_t)d->output.base != d->output.span.address;
    /* The last buffer can dodge each of the two comparisons by moving up one cache line. */
    size_t size = 0, slack = may_seem_aliased ? 2 * (size_t)CACHE_LINE : 0;
    position_t at[2] = {0};
    for (int i = 0; i < 2; i++) {
        if (!operand_on_device(operands[i]))
            continue;
        address_range_t range = range_of(operands[i]);
        size = round_up(size, CACHE_LINE);
        at[i] = (position_t){operands[i], range.begin - size, .slack = slack};
        size += range.end - range.begin;
    }
    shunt_status_t status = acquire(staged, gpu, size + slack, at);
    for (; status == SHUNT_OK && slack > 0 && seems_aliased(staged); slack -= CACHE_LINE)
        *(at[1].operand ? &staged->output_shift : &staged->input_shift) += CACHE_LINE;
    return status;
}

shunt_status_t staged_open(staged_call_t *staged, const description_t *d, gpu_t *gpu)
{
    *staged = (staged_call_t){.description = d};
    if (!operand_on_device(device_operand(d)))
        return SHUNT_OK;
    return shares_staging(d) ? open_shared(staged, gpu) : open_separate(staged, gpu);
}

shunt_status_t staged_begin(staged_call_t *staged, const description_t *d)
{
    const operand_t *operand = device_operand(d);
    gpu_t *gpu = NULL;
    context_scope_t scope;
    shunt_status_t status =
        operand_on_device(operand) ? enter_context(operand, &gpu, &scope) : SHUNT_OK;
    if (status != SHUNT_OK || !operand_on_device(operand)) {
        *staged = (staged_call_t){.description = d};
        return status;
    }
    status = staged_open(staged, d, gpu);
    staged->entered = operand;
    staged->gpu = gpu;
    staged->scope = scope;
    return status;
}

void staged_end(staged_call_t *staged)
{
    staging_release(&staged->staging);
    if (staged->entered)
        context_leave(&staged->scope);
}

static void copy_run(void *copy, uintptr_t address, size_t bytes)
{
    staging_copy_add(copy, address, bytes);
}

/* Copies only the bytes that the datatype names, because the gaps belong to the program. */
static shunt_status_t copy_in_context(const gpu_t *gpu, const operand_t *operand, uintptr_t shift,
                                      direction_t direction)
{
    staging_copy_t copy = staging_copy_begin(
        gpu, operand->leaves_allocation ? &(memory_t){0} : &operand->span.memory, shift, direction);
    shunt_status_t status = operand_visit(operand, copy_run, &copy);
    shunt_status_t copied = staging_copy_end(&copy, &progress);
    return status != SHUNT_OK ? status : copied;
}

static shunt_status_t copy_operand(const staged_call_t *staged, const operand_t *operand,
                                   uintptr_t shift, direction_t direction)
{
    if (!shift || operand->data_bytes == 0)
        return SHUNT_OK;
    const operand_t *owner =
        operand_on_device(operand) ? operand : device_operand(staged->description);
    if (owner == staged->entered)
        return copy_in_context(staged->gpu, operand, shift, direction);
    gpu_t *gpu;
    context_scope_t scope;
    shunt_status_t status = enter_context(owner, &gpu, &scope);
    if (status != SHUNT_OK)
        return status;
    status = copy_in_context(gpu, operand, shift, direction);
    context_leave(&scope);
    return status;
}

shunt_status_t staged_load_input(const staged_call_t *staged)
{
    return copy_operand(staged, &staged->description->input, staged->input_shift, TO_STAGING);
}

shunt_status_t staged_copy_output(const staged_call_t *staged, direction_t direction)
{
    return copy_operand(staged, &staged->description->output, staged->output_shift, direction);
}

int staged_forward(const staged_call_t *staged, const arguments_t *a)
{
    const description_t *d = staged->description;
    arguments_t shifted = *a;
    if (staged->staging.bytes) {
        shifted.send.buffer = d->call.in_place && shares_staging(d)
                                  ? MPI_IN_PLACE
                                  : (void *)((uintptr_t)d->input.base + staged->input_shift);
        shifted.recv.buffer = (void *)((uintptr_t)a->recv.buffer + staged->output_shift);
    }
    return a->forward(&shifted);
}

static int stage(const arguments_t *a, const description_t *d)
{
    staged_call_t staged;
    shunt_status_t loaded = staged_begin(&staged, d), stored = SHUNT_OK;
    /*
     * A message may be shorter than its receive, and then the rest of the output must be copied
     * back unchanged. No rank can rule that out alone, so the output is loaded too.
     */
    if (loaded == SHUNT_OK && !d->info->reduces && !input_is_output(d))
        loaded = staged_copy_output(&staged, TO_STAGING);
    if (loaded == SHUNT_OK)
        loaded = staged_load_input(&staged);
    int code = loaded == SHUNT_OK ? staged_forward(&staged, a) : MPI_ERR_OTHER;
    if (code == MPI_SUCCESS)
        stored = staged_copy_output(&staged, FROM_STAGING);
    staged_end(&staged);

    if (loaded != SHUNT_OK)
        return error_raise_alone(a->comm, a->function, loaded);
    return stored == SHUNT_OK ? code : error_raise(a->comm, a->function, stored);
}

/* An offloaded call waits for the default stream, and a program may rely on that on any route. */
static shunt_status_t await_default_stream(const operand_t *operand)
{
    gpu_t *gpu;
    context_scope_t scope;
    shunt_status_t status = enter_context(operand, &gpu, &scope);
    if (status != SHUNT_OK)
        return status;
    if (settings()->wait_default_stream)
        status = gpu_await_default_stream(gpu, &progress);
    context_leave(&scope);
    return status;
}

/*
 * Any MPI can take managed memory. Staging it would move its pages to the GPU, and a program that
 * uses them on the host would have to fetch them again after every call.
 */
static bool needs_staging(const operand_t *operand, bool must_stage)
{
    return operand_on_device(operand) && !operand_is_managed(operand) &&
           (must_stage || !mpi_is_cuda_aware());
}

shunt_status_t leave_migrated_on_host(description_t *d)
{
    operand_t *const operands[] = {&d->input, &d->output};
    bool has_migrated[2];
    for (int i = 0; i < 2; i++)
        has_migrated[i] = operands[i]->data_bytes > 0 && operand_has_migrated_to_host(operands[i]);
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < 2 && status == SHUNT_OK; i++) {
        if (!has_migrated[i])
            continue;
        status = await_default_stream(operands[i]);
        operands[i]->span.memory = (memory_t){.kind = MEMORY_HOST};
    }
    return status;
}

int fallback(const arguments_t *a, description_t *d, bool must_stage, route_id_t *route)
{
    *route = ROUTE_MPI;
    if (d->obstacle == REASON_OVERRUN)
        return error_raise_alone(a->comm, a->function, SHUNT_ERROR_ARGUMENT);

    /* Only an operand that is not staged needs a wait: staging copies follow the default stream. */
    operand_t *input = &d->input, *output = &d->output;
    const bool stages_input = needs_staging(input, must_stage);
    const bool stages_output = needs_staging(output, must_stage);
    const operand_t *unstaged = operand_on_device(input) && !stages_input     ? input
                                : operand_on_device(output) && !stages_output ? output
                                                                              : NULL;
    shunt_status_t status = unstaged ? await_default_stream(unstaged) : SHUNT_OK;
    if (status != SHUNT_OK)
        return error_raise_alone(a->comm, a->function, status);
    if (!stages_input && !stages_output)
        return a->forward(a);

    *route = ROUTE_STAGED;
    if (unstaged) /* It is managed memory, which staging must take for host memory. */
        (stages_input ? output : input)->span.memory = (memory_t){.kind = MEMORY_HOST};
    return stage(a, d);
}
