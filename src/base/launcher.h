/* Dealings with mpiexec or srun that do not go through the MPI. */
#ifndef SHUNT_BASE_LAUNCHER_H
#define SHUNT_BASE_LAUNCHER_H

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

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
