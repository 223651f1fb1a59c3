/* Which kernel does an operation on an element type. */
#ifndef SHUNT_KERNELS_CATALOG_H
#define SHUNT_KERNELS_CATALOG_H

#include "base/element.h"
#include "kernels/list.h"

#include <stdbool.h>

typedef enum {
    KERNEL_NONE,
#define ENUMERATE(op, element) KERNEL_##op##_##element,
    FOR_EACH_KERNEL(ENUMERATE)
#undef ENUMERATE
        KERNEL_COUNT
} kernel_t;

/* KERNEL_NONE if the operation has no meaning for the type. */
kernel_t kernel_for(op_t op, element_t element);

/* Whether it can load from and store to multicast addresses. */
bool kernel_is_on_switch(kernel_t kernel);

/* Its symbol in the fatbin. That of its twin for small batches ends in "_small". */
const char *kernel_name(kernel_t kernel);

#endif
