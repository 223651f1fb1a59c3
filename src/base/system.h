/* What the operating system and the launcher (mpiexec or srun) tell of processes and hosts. */
#ifndef SHUNT_BASE_SYSTEM_H
#define SHUNT_BASE_SYSTEM_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

/* Fills in at most 256 bytes that cannot be guessed. */
shunt_status_t system_random(void *bytes, size_t count);

/* The id is equal in processes that have the same kernel, host name and NCCL_HOSTID. */
shunt_status_t system_host_id(uint64_t *id);

/* The id differs from every other process's, on any host and in any pid namespace. It is not 0. */
shunt_status_t system_process_id(uint64_t *id);

/* The key differs from that of every other call, in any process. */
shunt_status_t system_unique_key(uint64_t *key);

/* Finds the CPUs that the calling thread may run on. */
void system_affinity(cpu_set_t *cpus);

/* The new thread blocks all signals, so that they still reach the program's own threads. */
shunt_status_t system_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* Closes *fd unless it is -1, and sets it to -1. A failure is only logged. */
void system_close(int *fd);

/* Calls munmap(). A failure is only logged. */
void system_unmap(void *address, size_t bytes);

/* A process of this host. Its start time tells it from a later one that reuses the pid. */
typedef struct {
    int64_t pid;
    uint64_t start;
} process_t;

/* If /proc cannot be read, the result is zeroed. Such a process is neither visible nor dead. */
process_t process_self(void);

/* Returns whether /proc shows a live process. It may be hidden, or in another pid namespace. */
bool process_is_visible(process_t process);

/* Ask this only of a process that was visible. If in doubt, it answers false. */
bool process_is_dead(process_t process);

/* Returns this process's rank among those of its host, or -1 if no known launcher started it. */
int launcher_local_rank(void);

/* Returns a hint to append to a warning that a host's GPUs cannot reach each other, or "". */
const char *launcher_peer_access_advice(void);

/*
 * Waits up to a second for the launcher to read standard error. Call it before an abort, because
 * MPICH's launcher then drops unread output. It is inline for programs that link only libshunt.so.
 */
static inline void launcher_await_reading(void)
{
    enum { SLEEP_US = 1000, MAX_SLEEPS = 1000 };
    struct stat file;
    if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    int unread = 0;
    for (int i = 0; i < MAX_SLEEPS && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0;
         i++)
        usleep(SLEEP_US);
}

#endif
