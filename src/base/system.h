/* Small services of the operating system. */
#ifndef SHUNT_BASE_SYSTEM_H
#define SHUNT_BASE_SYSTEM_H

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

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

/* Tells whether another process of this host has died. */

/* Its start tells it from a later process with the same id. Zeroed, it is never found dead. */
typedef struct {
    int64_t pid;
    uint64_t start;
} process_t;

process_t process_self(void);

/* For one that is known to be alive. False where /proc hides it, or in another pid namespace. */
bool process_is_visible(process_t process);

/* For one that was visible. In doubt it is alive. */
bool process_is_dead(process_t process);

/* Dealings with mpiexec or srun that do not go through the MPI. */

/* The process's number among the job's on its host, or -1 if no known launcher started it. */
int launcher_local_rank(void);

/* For the end of a warning that GPUs of one host cannot reach each other. It may be empty. */
const char *launcher_peer_access_advice(void);

/* Before an abort, on which MPICH's launcher drops what it has not yet read of standard error. */
static inline void launcher_await_reading(void)
{
    enum { NAP_US = 1000, MOST_NAPS = 1000 };
    struct stat file;
    if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    int unread = 0;
    for (int naps = 0;
         naps < MOST_NAPS && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0; naps++)
        usleep(NAP_US);
}

#endif
