/* The ways in which a kernel can run a batch. docs/movers.md compares them. */
#ifndef SHUNT_KERNELS_MOVER_H
#define SHUNT_KERNELS_MOVER_H

#include "config/settings.h"

/* The blocks in each of its clusters. */
static inline unsigned mover_members(mover_t mover)
{
    return mover > MOVER_BULK ? 1U << (mover - MOVER_BULK) : 1;
}

#endif
