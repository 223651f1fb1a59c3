/* Finds out what kind of memory an address is in. */
#ifndef SHUNT_DRIVER_POINTER_H
#define SHUNT_DRIVER_POINTER_H

#include "base/call.h"

#include <stdbool.h>
#include <stdint.h>

/* Needs no current context and creates none. An address unknown to the driver is host memory. */
memory_t pointer_query(uintptr_t address);

/* A faster test of two addresses, which may be equal. They may be host memory even if it fails. */
bool pointers_are_surely_host(uintptr_t first, uintptr_t second);

/*
 * Recognises the calling thread's stack, the program's static data and malloc's main arena without
 * asking the driver, which is slow for host addresses. Returns false for other host memory.
 */
bool is_surely_host_memory(uintptr_t address);

/* Returns whether the address, which is in `memory`, was mapped by cuMemMap. */
bool pointer_is_vmm(const memory_t *memory, uintptr_t address);

/* Returns the bytes from the address to the end of its VMM mapping, or 0 if it is not mapped. */
size_t pointer_chunk_bytes_left(uintptr_t address);

/* Returns whether `base` still lies in the allocation with this buffer id. */
bool pointer_is_alive(uintptr_t base, uint64_t id);

/* A page is wholly on the host or wholly not. */
static inline bool are_in_one_page(uintptr_t first, uintptr_t second)
{
    enum { SMALLEST_PAGE = 4096 };
    return (first ^ second) < SMALLEST_PAGE;
}

/* Linux reports a page of managed memory as resident only while the page is on the host. */
bool page_is_resident(uintptr_t address);

/* Returns false only if reading the byte would fault. */
bool byte_may_be_readable(uintptr_t address);

#endif
