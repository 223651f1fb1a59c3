#include "pmpi/stand_in.h"

#include "base/util.h"
#include "kernels/module.h"
#include "pmpi/progress.h"

static const progress_t progress = {.drive = progress_drive};

shunt_status_t region_enter(const region_t *region, gpu_t **gpu, context_scope_t *scope)
{
    memory_t memory = region->span.memory;
    shunt_status_t status = context_find(&memory, region->span.address);
    if (status == SHUNT_OK)
        status = context_enter(memory.context, scope);
    if (status != SHUNT_OK || module_get_gpu(memory.context, memory.device, gpu) != SHUNT_OK)
        *gpu = NULL;
    return status;
}

static void add_run(void *mirror, uintptr_t address, size_t bytes)
{
    mirror_add(mirror, address, bytes);
}

/* Only the bytes that the datatype names are copied: the gaps belong to the program. */
static shunt_status_t copy_region(const description_t *d, const region_t *region, uintptr_t shift,
                                  direction_t direction)
{
    if (!shift || region->data_bytes == 0)
        return SHUNT_OK;
    gpu_t *gpu;
    context_scope_t scope;
    shunt_status_t status = region_enter(
        region_on_device(region) ? region : description_device_region(d), &gpu, &scope);
    if (status != SHUNT_OK)
        return status;
    mirror_t mirror = mirror_begin(gpu, region->is_mixed ? &(memory_t){0} : &region->span.memory,
                                   shift, direction);
    status = region_visit(region, add_run, &mirror);
    shunt_status_t copied = mirror_end(&mirror, &progress);
    context_leave(&scope);
    return status != SHUNT_OK ? status : copied;
}

/* The addresses that one mirror stands in for. */
typedef struct {
    uintptr_t begin, end;
} range_t;

/* It starts on a cache line, so that the mirror is aligned as the buffer is. */
static range_t range_of(const region_t *region)
{
    const buffer_t *span = &region->span;
    return (range_t){round_down(span->address, CACHE_LINE), span->address + span->bytes};
}

/*
 * Buffers that overlap share a mirror. That is what a call in place needs, and it shows the MPI an
 * aliased call for what it is. A scatter and a reduction to a root, which each rank may do in place
 * or not, get two. In place, MPICH 4.0 aborts in the first when a large piece overlaps the place
 * that it moves to, and crashes in the second when the root is not rank 0.
 */
static bool share_mirror(const description_t *d)
{
    const buffer_t *output = &d->output.span;
    if (d->call.in_place)
        return d->call.pattern != PATTERN_REDUCE_SCATTER && d->call.pattern != PATTERN_REDUCE;
    return buffer_overlaps(&d->input.span, output->address, output->bytes);
}

/*
 * A buffer's pointer may lie far outside its mirror, and so meet the other buffer's by chance.
 * MPICH then refuses the call. In a gather it compares with the rank's own block, as if the type
 * had no gaps.
 */
static bool seems_aliased(const stand_in_t *stand_in)
{
    const description_t *d = stand_in->description;
    uintptr_t send = (uintptr_t)d->input.base + stand_in->input_shift;
    uintptr_t recv = (uintptr_t)d->output.base + stand_in->output_shift;
    bool has_own_block = d->call.pattern == PATTERN_ALLGATHER && d->rank < d->output.block_count;
    MPI_Count own = has_own_block ? region_block(&d->output, d->rank).displacement : 0;
    return send == recv || send == recv + (uintptr_t)(own * d->output.type->size);
}

/* A cache line for each of those two comparisons, unless both buffers start at their pointers. */
static size_t room_to_step_aside(const description_t *d)
{
    bool can_meet = (uintptr_t)d->input.base != d->input.span.address ||
                    (uintptr_t)d->output.base != d->output.span.address;
    return can_meet ? 2 * (size_t)CACHE_LINE : 0;
}

/* `shift` is that of the last mirror, behind which the room lies. */
static void step_aside(const stand_in_t *stand_in, uintptr_t *shift, size_t room)
{
    for (; room > 0 && seems_aliased(stand_in); room -= CACHE_LINE)
        *shift += CACHE_LINE;
}

/* Where a side's mirror lies in the staging memory. */
typedef struct {
    const region_t *region; /* NULL if it has no mirror. */
    uintptr_t origin;       /* The address that the first byte of the memory stands in for. */
    size_t room;            /* It may yet step aside by this much. */
    sparse_t *sparse;
} site_t;

static void use_run(void *context, uintptr_t address, size_t bytes)
{
    const site_t *site = context;
    sparse_use(site->sparse, address - site->origin, bytes + site->room);
}

static shunt_status_t acquire(stand_in_t *stand_in, gpu_t *gpu, size_t size, site_t sites[2])
{
    staging_t *staging = &stand_in->staging;
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < 2 && sparse_suits(size) && status == SHUNT_OK; i++) {
        sites[i].sparse = &staging->sparse;
        if (sites[i].region && sites[i].region->data_bytes > 0)
            status = region_visit(sites[i].region, use_run, &sites[i]);
    }
    if (status == SHUNT_OK)
        status = staging_acquire(staging, gpu, size);
    if (status != SHUNT_OK)
        return status;
    stand_in->input_shift = sites[0].region ? (uintptr_t)staging->bytes - sites[0].origin : 0;
    stand_in->output_shift = sites[1].region ? (uintptr_t)staging->bytes - sites[1].origin : 0;
    return SHUNT_OK;
}

static shunt_status_t open_shared_mirror(stand_in_t *stand_in, gpu_t *gpu)
{
    const description_t *d = stand_in->description;
    range_t input = range_of(&d->input), output = range_of(&d->output);
    range_t both = {min_size(input.begin, output.begin), max_size(input.end, output.end)};
    if (!d->input.span.bytes || !d->output.span.bytes)
        both = range_of(description_device_region(d));
    site_t sites[] = {{&d->input, .origin = both.begin}, {&d->output, .origin = both.begin}};
    return acquire(stand_in, gpu, round_up(both.end - both.begin, CACHE_LINE), sites);
}

static shunt_status_t open_own_mirrors(stand_in_t *stand_in, gpu_t *gpu)
{
    const description_t *d = stand_in->description;
    const region_t *regions[] = {&d->input, &d->output};
    size_t size = 0, room = room_to_step_aside(d);
    site_t sites[2] = {0};
    for (int i = 0; i < 2; i++) {
        if (!region_on_device(regions[i]))
            continue;
        range_t range = range_of(regions[i]);
        size = round_up(size, CACHE_LINE);
        sites[i] = (site_t){regions[i], range.begin - size, .room = room};
        size += range.end - range.begin;
    }
    shunt_status_t status = acquire(stand_in, gpu, size + room, sites);
    if (status == SHUNT_OK)
        step_aside(stand_in, sites[1].region ? &stand_in->output_shift : &stand_in->input_shift,
                   room);
    return status;
}

shunt_status_t stand_in_open(stand_in_t *stand_in, const description_t *d, gpu_t *gpu)
{
    *stand_in = (stand_in_t){.description = d};
    if (!region_on_device(description_device_region(d)))
        return SHUNT_OK;
    return share_mirror(d) ? open_shared_mirror(stand_in, gpu) : open_own_mirrors(stand_in, gpu);
}

static void *shifted(const void *pointer, uintptr_t shift)
{
    return (void *)((uintptr_t)pointer + shift);
}

shunt_status_t stand_in_load_input(const stand_in_t *stand_in)
{
    return copy_region(stand_in->description, &stand_in->description->input, stand_in->input_shift,
                       TO_MIRROR);
}

shunt_status_t stand_in_copy_output(const stand_in_t *stand_in, direction_t direction)
{
    return copy_region(stand_in->description, &stand_in->description->output,
                       stand_in->output_shift, direction);
}

int stand_in_forward(const stand_in_t *stand_in, const arguments_t *a)
{
    const description_t *d = stand_in->description;
    if (!stand_in->staging.bytes)
        return forward_untouched(a);
    bool in_place = d->call.in_place && share_mirror(d);
    return a->forward(a, in_place ? MPI_IN_PLACE : shifted(d->input.base, stand_in->input_shift),
                      shifted(a->recv.buffer, stand_in->output_shift));
}

void stand_in_close(stand_in_t *stand_in)
{
    if (stand_in->staging.bytes)
        staging_release(&stand_in->staging);
    stand_in->staging.bytes = NULL;
}
