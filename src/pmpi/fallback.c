#include "pmpi/fallback.h"

#include "config/settings.h"
#include "pmpi/awareness.h"
#include "pmpi/error.h"
#include "pmpi/progress.h"
#include "pmpi/stand_in.h"

static const progress_t progress = {.drive = progress_drive};

/*
 * A message may be shorter than its receive, and then the rest of the buffer has to come back as it
 * was. No rank can rule that out alone.
 */
static shunt_status_t load(const stand_in_t *stand_in)
{
    const call_t *call = &stand_in->description->call;
    bool loads_output =
        !pattern_reduces(call->pattern) && !(call->in_place && call->pattern == PATTERN_ALLTOALL);
    shunt_status_t status = loads_output ? stand_in_copy_output(stand_in, TO_MIRROR) : SHUNT_OK;
    return status == SHUNT_OK ? stand_in_load_input(stand_in) : status;
}

static int stage(const arguments_t *a, const description_t *d, gpu_t *gpu)
{
    stand_in_t stand_in;
    shunt_status_t loaded = stand_in_open(&stand_in, d, gpu), stored = SHUNT_OK;
    if (loaded == SHUNT_OK)
        loaded = load(&stand_in);
    int code = loaded == SHUNT_OK ? stand_in_forward(&stand_in, a) : MPI_ERR_OTHER;
    if (code == MPI_SUCCESS)
        stored = stand_in_copy_output(&stand_in, FROM_MIRROR);
    stand_in_close(&stand_in);

    if (loaded != SHUNT_OK)
        return mpi_raise_alone(a->comm, a->function, loaded);
    return stored == SHUNT_OK ? code : mpi_raise(a->comm, a->function, stored);
}

/* A program that counts on this wait gets it whichever way the call goes. */
static shunt_status_t await_default_stream(const region_t *region)
{
    gpu_t *gpu;
    context_scope_t scope;
    shunt_status_t status = region_enter(region, &gpu, &scope);
    if (status != SHUNT_OK)
        return status;
    if (settings()->wait_default_stream)
        status = gpu_await_default_stream(gpu, &progress);
    context_leave(&scope);
    return status;
}

/*
 * Any MPI can take managed memory. A copy would move its pages to the GPU, from where a program
 * that uses them on the host would have to fetch them again after every call.
 */
static bool needs_staging(const region_t *region)
{
    return region_on_device(region) && !region_is_managed(region) && !mpi_is_cuda_aware();
}

static int stage_where_needed(const arguments_t *a, description_t *d)
{
    if (region_is_managed(&d->input))
        d->input.span.memory = (memory_t){.kind = MEMORY_HOST};
    if (region_is_managed(&d->output))
        d->output.span.memory = (memory_t){.kind = MEMORY_HOST};
    gpu_t *gpu;
    context_scope_t scope;
    shunt_status_t status = region_enter(description_device_region(d), &gpu, &scope);
    if (status != SHUNT_OK)
        return mpi_raise_alone(a->comm, a->function, status);
    int code = stage(a, d, gpu);
    context_leave(&scope);
    return code;
}

int fallback(const arguments_t *a, description_t *d, route_id_t *route)
{
    *route = ROUTE_MPI;
    if (d->obstacle == REASON_OVERRUN)
        return mpi_raise_alone(a->comm, a->function, SHUNT_ERROR_ARGUMENT);

    /* Staging's copies follow the default stream themselves. */
    const bool stages_input = needs_staging(&d->input), stages_output = needs_staging(&d->output);
    const region_t *unstaged = region_on_device(&d->input) && !stages_input     ? &d->input
                               : region_on_device(&d->output) && !stages_output ? &d->output
                                                                                : NULL;
    shunt_status_t status = unstaged ? await_default_stream(unstaged) : SHUNT_OK;
    if (status != SHUNT_OK)
        return mpi_raise_alone(a->comm, a->function, status);
    if (!stages_input && !stages_output)
        return forward_untouched(a);
    *route = ROUTE_STAGED;
    return stage_where_needed(a, d);
}
