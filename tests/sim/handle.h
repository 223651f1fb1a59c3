/* Allocation handles of the virtual memory interface. */
#ifndef SIM_HANDLE_H
#define SIM_HANDLE_H

#include "backing.h"

/* NULL, and a violation, unless the handle is live. */
backing_t *handle_backing(CUmemGenericAllocationHandle handle);

#endif
