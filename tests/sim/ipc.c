/* Legacy CUDA IPC. Memory that its owner frees stays allocated until the last mapping closes. */
#include "context.h"
#include "device.h"
#include "region.h"
#include "stream.h"

#include <assert.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    backing_name_t name;
    CUdeviceptr address;
    size_t size;
    int host, gpu;
} ticket_t;

static_assert(sizeof(ticket_t) <= sizeof(CUipcMemHandle), "a ticket must fit in a handle");

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    const region_t *region = region_find(address);
    if (!region || region->kind != REGION_MALLOC || region->base != address)
        return violation(CUDA_ERROR_INVALID_VALUE, "an export of %#llx, no cuMemAlloc base",
                         address);
    ticket_t ticket = {backing_name(region->backing), address, region->size, sim_host(),
                       region->backing->header->gpu};
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &ticket, sizeof ticket);
    return CUDA_SUCCESS;
}

/* Sets *same to this allocation's mapping, if it is open already. */
static CUresult check_open_mappings(const ticket_t *ticket, CUcontext context, region_t **same)
{
    region_t *region;
    *same = NULL;
    LIST_FOREACH (region, &regions, link) {
        if (region->kind != REGION_IPC || region->owner != ticket->name.pid ||
            region->device != context->device)
            continue;
        if (region->context != context)
            return CUDA_ERROR_INVALID_CONTEXT; /* One context for each exporter and device. */
        if (region->backing->header->id == ticket->name.id)
            *same = region;
        else if (region->owner_address < ticket->address + ticket->size &&
                 ticket->address < region->owner_address + region->size)
            return CUDA_ERROR_ALREADY_MAPPED; /* An earlier allocation at that address. */
    }
    return CUDA_SUCCESS;
}

static region_t *map(const ticket_t *ticket, CUcontext context)
{
    backing_t *backing = backing_open(ticket->name);
    return !backing ? NULL
                    : region_add((region_t){.kind = REGION_IPC,
                                            .size = ticket->size,
                                            .backing = backing,
                                            .context = context,
                                            .device = context->device,
                                            .owner = ticket->name.pid,
                                            .owner_address = ticket->address});
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    CUcontext context = context_current();
    ticket_t ticket;
    memcpy(&ticket, &handle, sizeof ticket);
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return violation(CUDA_ERROR_INVALID_VALUE, "cuIpcOpenMemHandle without peer access");
    if (ticket.name.pid == getpid())
        return violation(CUDA_ERROR_INVALID_CONTEXT, "a process opened its own IPC handle");
    if (ticket.host != sim_host())
        return violation(CUDA_ERROR_INVALID_HANDLE, "an IPC handle came from another host");
    if (!device_reaches(context->device, ticket.gpu))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;

    region_t *region;
    CUresult result = check_open_mappings(&ticket, context, &region);
    if (result != CUDA_SUCCESS)
        return result;
    region = region ? region : map(&ticket, context);
    if (!region)
        return violation(CUDA_ERROR_INVALID_HANDLE, "an IPC handle of freed memory was opened");
    region->opens++;
    *address = region->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    region_t *region = region_find(address);
    if (!region || region->kind != REGION_IPC || region->base != address ||
        region->context != context_current())
        return violation(CUDA_ERROR_INVALID_VALUE, "%#llx is not this context's mapping", address);
    stream_drain_all(context_current()); /* As the real driver does. */
    if (--region->opens == 0)
        region_destroy(region);
    return CUDA_SUCCESS;
}
