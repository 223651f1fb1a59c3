/*
 * Memory that is known to be the host's without asking the driver, which is slow to say so.
 */
#ifndef SHUNT_BASE_HOST_MEMORY_H
#define SHUNT_BASE_HOST_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

/* True for the calling thread's stack, the program's static data and malloc's main arena. False
 * says nothing. */
bool is_surely_host_memory(uintptr_t address);

/* For managed memory, whose pages the kernel counts as resident only while they are on the host. */
bool page_is_resident(uintptr_t address);

/* False only if reading it would fault. */
bool byte_may_be_readable(uintptr_t address);

#endif
