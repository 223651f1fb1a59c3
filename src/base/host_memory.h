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

#endif
