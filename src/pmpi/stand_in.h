/* Mirrors in host memory that stand in for a call's device buffers, so that any MPI can make it. */
#ifndef SHUNT_PMPI_STAND_IN_H
#define SHUNT_PMPI_STAND_IN_H

#include "memory/staging.h"
#include "pmpi/describe.h"

typedef struct {
    const description_t *description;
    staging_t staging;
    /* From a side's buffer to its mirror; 0 if it needs none. */
    uintptr_t input_shift, output_shift;
} stand_in_t;

/* A side that is on a device, if either is. */
static inline const region_t *description_device_region(const description_t *d)
{
    return region_on_device(&d->input) ? &d->input : &d->output;
}

/*
 * Makes the context of a region on a device current. *gpu is NULL if Shunt's state in it cannot be
 * made, which the MPI's part of a call can do without.
 */
shunt_status_t region_enter(const region_t *region, gpu_t **gpu, context_scope_t *scope);

/* See staging_acquire() for `gpu`. stand_in_close() is due in any case. */
shunt_status_t stand_in_open(stand_in_t *stand_in, const description_t *description, gpu_t *gpu);

shunt_status_t stand_in_load_input(const stand_in_t *stand_in);
shunt_status_t stand_in_copy_output(const stand_in_t *stand_in, direction_t direction);

/* Has the MPI make the call on the mirrors, and returns its code. */
int stand_in_forward(const stand_in_t *stand_in, const arguments_t *arguments);

void stand_in_close(stand_in_t *stand_in);

#endif
