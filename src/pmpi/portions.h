/*
 * Divides the buffers of a collective that copies into what goes to each rank and comes from it. A
 * buffer in which one of those is not a single run of bytes is described by its packed data.
 */
#ifndef SHUNT_PMPI_PORTIONS_H
#define SHUNT_PMPI_PORTIONS_H

#include "pmpi/buffers.h"
#include "pmpi/datatype/cache.h"

/* What a call_t's layout refers to. It is zeroed if there is none. */
typedef struct {
    block_list_t list;
    cached_type_t **types; /* By block. */
} layout_storage_t;

/*
 * Sets the call's portions, partners and layouts, given its buffers. `portions` has an entry for
 * each rank. Call portions_release() for both of `storage` afterwards, even if this gives a reason.
 */
reason_t portions_find(call_t *call, const buffers_t *buffers, portion_t portions[],
                       layout_storage_t storage[2]);
void portions_release(layout_storage_t *storage);

/* Whether a datatype is nested too deeply for the kernels. */
bool portions_are_too_deep(const call_t *call);

/* Whether some input is also an output. A buffer with a layout is taken to be free of that. */
bool portions_overlap(const call_t *call);

#endif
