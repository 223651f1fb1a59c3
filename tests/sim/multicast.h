/* Multicast objects. Each is a backing that holds no data, only the list of its members. */
#ifndef SIM_MULTICAST_H
#define SIM_MULTICAST_H

#include "region.h"

/* Waits, as the driver does, until every device has been added. Then checks a mapping of it. */
CUresult multicast_check_mapping(const backing_t *object, CUdeviceptr address, size_t size);

/*
 * From a kernel: the host's view of a word on each member. Returns their number, or 0 if it is bad.
 */
int multicast_resolve(region_t *view, size_t offset, size_t bytes, void *words[]);

#endif
