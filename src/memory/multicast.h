/* A multicast view: addresses at which the switch reaches every rank's slab at once. */
#ifndef SHUNT_MEMORY_MULTICAST_H
#define SHUNT_MEMORY_MULTICAST_H

#include "memory/slab.h"
#include "team/team.h"

/* Zeroed, it is closed. */
typedef struct {
    range_t view;
    CUmemGenericAllocationHandle handle;
    CUdevice device;
    size_t bound; /* The bytes of this rank's slab that are. */
    bool has_handle;
} multicast_t;

extern const char multicast_consequence[];

/*
 * Collective, over ranks with a GPU each; succeeds on all or on none. It covers the first `size`
 * bytes of each slab, and takes one of the switch's few slots.
 */
shunt_status_t multicast_open(multicast_t *multicast, const team_t *team, const slab_t *slab,
                              size_t size);

/* Local, and due before the slab is dropped. No rank may use its view afterwards. */
void multicast_close(multicast_t *multicast);

#endif
