/* What memory an address is in. */
#ifndef SHUNT_DRIVER_POINTER_H
#define SHUNT_DRIVER_POINTER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/call.h"

/* Needs no current context, and makes none. Whatever the driver does not know is host memory. */
memory_t pointer_query(uintptr_t address);

/* A quicker question, to which false says nothing. The two may be the same. */
bool pointers_are_plainly_host(uintptr_t first, uintptr_t second);

/* Whether the address, which is in `memory`, was mapped by cuMemMap. */
bool pointer_is_vmm(const memory_t *memory, uintptr_t address);

/* The bytes to the end of the VMM chunk that is mapped at the address, or 0 if none is. */
size_t pointer_chunk_left(uintptr_t address);

/* Whether `base` is still in the allocation that had this id. */
bool pointer_is_alive(uintptr_t base, uint64_t id);

/*
 * Memory that is known to be the host's without asking the driver, which is slow to say so.
 */

/* True for the calling thread's stack, the program's static data and malloc's main arena. False
 * says nothing. */
bool is_surely_host_memory(uintptr_t address);

/* For managed memory, whose pages the kernel counts as resident only while they are on the host. */
bool page_is_resident(uintptr_t address);

/* False only if reading it would fault. */
bool byte_may_be_readable(uintptr_t address);

#endif
