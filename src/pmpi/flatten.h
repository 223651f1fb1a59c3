/*
 * A datatype's layout, from its constructors. Size and extent cannot tell whether it is a plain run
 * of bytes: a type that swaps two ints has those of one that does not.
 */
#ifndef SHUNT_PMPI_FLATTEN_H
#define SHUNT_PMPI_FLATTEN_H

#include "base/layout.h"
#include "pmpi/datatype.h"

/* The result carries its own status, and is freed with layout_free(). */
layout_t flatten(const datatype_t *type);

#endif
