/* Allocation handles of the virtual memory interface. */
#ifndef SIM_HANDLE_H
#define SIM_HANDLE_H

#include "backing.h"

/* Takes over one hold on the backing. */
CUmemGenericAllocationHandle handle_add(backing_t *backing);

/* Fabric handles need an IMEX channel. */
bool handle_type_is_permitted(unsigned types);

/* NULL, and a violation, unless the handle is live. */
backing_t *handle_backing(CUmemGenericAllocationHandle handle);

#endif
