#include "memory/multicast.h"

#include "base/log.h"
#include "memory/handles.h"

#include <stdatomic.h>

const char multicast_consequence[] = "these GPUs go without multicast (is the fabric manager "
                                     "running, and has the switch a free slot?)";

static atomic_int open_count;

/*
 * A full switch and a broken fabric both report a lack of memory. If multicast has worked for this
 * process, it is the former, which is no cause for a warning.
 */
static shunt_status_t agree(const team_t *team, shunt_status_t mine)
{
    bool is_full = mine == SHUNT_ERROR_NO_MEMORY && open_count > 0;
    return team_agree(team, mine, is_full ? NULL : multicast_consequence);
}

static shunt_status_t create(multicast_t *multicast, const CUmulticastObjectProp *properties)
{
    size_t granularity;
    shunt_status_t status = CUDA_CALL(MulticastGetGranularity, &granularity, properties,
                                      CU_MULTICAST_GRANULARITY_MINIMUM);
    if (status != SHUNT_OK)
        return status;
    if (properties->size % granularity != 0)
        return log_failure(SHUNT_ERROR_DRIVER, "multicast needs a multiple of %zu bytes, not %zu",
                           granularity, properties->size);
    status = CUDA_CALL(MulticastCreate, &multicast->handle, properties);
    multicast->has_handle = status == SHUNT_OK;
    return status;
}

static shunt_status_t create_and_share(multicast_t *multicast, const team_t *team,
                                       CUmemAllocationHandleType type, size_t size)
{
    const CUmulticastObjectProp properties = {(unsigned)team->size, size, type, 0};
    bool creates = team->rank == 0;
    handles_t handles;
    shunt_status_t status = agree(team, creates ? create(multicast, &properties) : SHUNT_OK);
    if (status == SHUNT_OK)
        status = handles_exchange(team, type, creates ? &multicast->handle : NULL, !creates,
                                  &handles, multicast_consequence);
    if (status == SHUNT_OK && !creates) {
        multicast->handle = handles.of[0];
        multicast->has_handle = true;
    }
    return status;
}

static shunt_status_t bind_and_map(multicast_t *multicast, const slab_t *slab, size_t size)
{
    shunt_status_t status =
        CUDA_CALL(MulticastBindMem, multicast->handle, 0, slab->handle, 0, size, 0);
    if (status != SHUNT_OK)
        return status;
    multicast->bound = size;
    status = range_reserve(&multicast->view, 1, size, slab->granularity);
    return status == SHUNT_OK
               ? range_map(&multicast->view, 0, multicast->handle, size, multicast->device)
               : status;
}

static void release(multicast_t *multicast)
{
    if (multicast->bound)
        CUDA_RELEASE(MulticastUnbind, multicast->handle, multicast->device, 0, multicast->bound);
    range_close(&multicast->view);
    if (multicast->has_handle)
        CUDA_RELEASE(MemRelease, multicast->handle);
    *multicast = (multicast_t){0};
}

shunt_status_t multicast_open(multicast_t *multicast, const team_t *team, const slab_t *slab,
                              size_t size)
{
    *multicast = (multicast_t){.device = slab->request.gpu->device};
    shunt_status_t status = create_and_share(multicast, team, slab->request.handle_type, size);
    /* Binding and mapping block until every device is added, so all must know that all were. */
    if (status == SHUNT_OK)
        status = agree(team, CUDA_CALL(MulticastAddDevice, multicast->handle, multicast->device));
    if (status == SHUNT_OK)
        status = agree(team, bind_and_map(multicast, slab, size));
    if (status == SHUNT_OK)
        open_count++;
    else
        release(multicast);
    return status;
}

void multicast_close(multicast_t *multicast)
{
    open_count -= multicast->has_handle;
    release(multicast);
}
