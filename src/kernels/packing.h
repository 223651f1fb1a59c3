/* The kernel that packs a datatype's items into consecutive bytes, or unpacks them. */
#ifndef SHUNT_KERNELS_PACKING_H
#define SHUNT_KERNELS_PACKING_H

#include "base/layout.h"

/* A layout of at most this many children travels in the kernel's argument. */
enum { PACKING_CHILDREN = 8 };

enum { PACKING_THREADS = 256 };

typedef struct {
    uint64_t origin; /* Of the first item. */
    int64_t extent;
    uint64_t packed, bytes;
    uint64_t table;      /* The address of the layout's children, or 0 if they are in `children`. */
    uint32_t word_bytes; /* Up to 16. It divides every address, stride and size. */
    bool unpacks;
    layout_node_t root, children[PACKING_CHILDREN];
} packing_t;

#endif
