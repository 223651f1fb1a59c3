/*
 * The device address space. It is reserved without access, so host code that touches a device
 * address faults, and kernels and copies go through a table of regions.
 */
#ifndef SIM_REGION_H
#define SIM_REGION_H

#include "backing.h"
#include "kernel.h"

#include <sys/queue.h>

#define GRANULE ((size_t)2 << 20)

typedef enum {
    REGION_MALLOC,
    REGION_POOL,
    REGION_MANAGED,
    REGION_PINNED,
    REGION_REGISTERED, /* The GPU's view of registered host memory, at an address of its own. */
    REGION_IPC,
    REGION_VMM, /* Multicast views too, whose backing is on the SWITCH. */
} region_kind_t;

__extension__ typedef unsigned __int128 device_set_t;

static inline device_set_t device_bit(CUdevice device)
{
    return (device_set_t)1 << device;
}

typedef struct region {
    region_kind_t kind;
    CUdeviceptr base;
    size_t size;
    char *data;
    backing_t *backing; /* NULL where `data` is host memory. */
    CUcontext context;  /* NULL for pool and VMM memory. */
    CUdevice device;
    device_set_t access; /* Pool and VMM memory: the devices that may use it. */
    uint64_t id;
    _Atomic uint64_t last_grid; /* Managed memory: the latest that has touched it. */
    int opens;                  /* IPC: by this process. */
    pid_t owner;                /* IPC: the exporter, */
    CUdeviceptr owner_address;  /* and where it has the memory. */
    backing_t *_Atomic members[SIM_MAX_MEMBERS]; /* A multicast view: opened at first use. */
    LIST_ENTRY(region) link;
} region_t;

extern LIST_HEAD(region_list, region) regions;

/* What cuMemAddressReserve gave. VMM regions lie within these. */
typedef struct reservation {
    CUdeviceptr base;
    size_t size;
    LIST_ENTRY(reservation) link;
} reservation_t;

extern LIST_HEAD(reservation_list, reservation) reservations;

/* The one that holds all of a range, or NULL. */
reservation_t *reservation_find(CUdeviceptr address, size_t size);

/* The lowest free range, so that a freed address comes back at once, as it does on a GPU. */
CUdeviceptr address_reserve(size_t size, size_t alignment);
void address_free(CUdeviceptr base, size_t size);
bool address_is_device(CUdeviceptr address);

/* Enters a copy of the region, at its base or, if that is 0, at a range of its own. */
region_t *region_add(region_t region);
void region_destroy(region_t *region);

/*
 * Moves managed pages to the GPU, by dropping them from the host's view until it next touches them.
 * hosts.c has mincore() tell that. Does nothing for other memory, or for NULL.
 */
void region_migrate(const region_t *region, CUdeviceptr address, size_t size);
void region_destroy_all(CUcontext context);

/* NULL unless the address is within a region's exact size. Takes no lock. */
region_t *region_find(CUdeviceptr address);

/* The registration that a host address lies in, or NULL. */
region_t *region_find_registered(const void *host);

static inline bool region_is_multicast(const region_t *region)
{
    return region->backing && region->backing->header->gpu == SWITCH;
}

bool region_is_accessible(const region_t *region, CUcontext context);

#endif
