/* Small services of the operating system. */
#ifndef SHUNT_BASE_SYSTEM_H
#define SHUNT_BASE_SYSTEM_H

#include "base/status.h"

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* At most 256 unguessable bytes. */
shunt_status_t system_random(void *bytes, size_t count);

/* The start of a file of /proc. If it cannot be read the text is empty, and the result false. */
bool system_read_text(const char *path, char text[], size_t size);

/* Equal in two processes that run on one kernel under one host name and one NCCL_HOSTID. */
shunt_status_t system_host_id(uint64_t *id);

/* Tells this process from every other, on any host and in any pid namespace. Never 0. */
shunt_status_t system_process_id(uint64_t *id);

/* A number that no other call gives, in any process. */
shunt_status_t system_unique_key(uint64_t *key);

/* The CPUs that the calling thread may run on. */
void system_affinity(cpu_set_t *cpus);

/* Closes *fd unless it is -1, and sets it to -1. */
void system_close(int *fd);

void system_unmap(void *address, size_t bytes);

#endif
