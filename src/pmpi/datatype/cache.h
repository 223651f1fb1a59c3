/*
 * Keeps each datatype's layout in an attribute of the type, so that it is worked out once. An entry
 * counts its references, because the program may free a type while a call on it is under way.
 */
#ifndef SHUNT_PMPI_DATATYPE_CACHE_H
#define SHUNT_PMPI_DATATYPE_CACHE_H

#include "pmpi/datatype/datatype.h"

#include <stdatomic.h>

typedef struct {
    layout_t layout;
    /*
     * A contiguous type of the same size, which the MPI gets with the packed data. The size and the
     * count must stay, since the MPI cuts a collective into segments by them and other ranks may
     * not pack. It is MPI_DATATYPE_NULL for a predefined type, and for one that is too large.
     */
    MPI_Datatype packed;
    atomic_bool is_on_host; /* From MPI_BOTTOM, one item has been found to be on the host. */
    _Atomic(const datatype_t *) reduced_as; /* See type_cache_note_reduction(). */
    atomic_int references;
} cached_type_t;

/* After success, the caller must call type_cache_release(). */
shunt_status_t type_cache_get(const datatype_t *type, cached_type_t **cached);

static inline cached_type_t *type_cache_retain(cached_type_t *cached)
{
    cached->references++;
    return cached;
}

/* Does nothing with NULL. */
void type_cache_release(cached_type_t *cached);

/*
 * The standard allows no predefined operation on a derived type, but some MPIs accept arrays of one
 * predefined type. Call the first function when the MPI has done so. From then on the second
 * returns that predefined type, and otherwise its argument.
 */
void type_cache_note_reduction(const datatype_t *type);
const datatype_t *type_cache_reduced_as(const datatype_t *type);

/* Frees the attribute's key, while the MPI still works. */
void type_cache_close(void);

#endif
