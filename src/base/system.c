#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"

shunt_status_t system_random(void *bytes, size_t count)
{
    ssize_t got;
    do
        got = getrandom(bytes, count, 0);
    while (got < 0 && errno == EINTR);
    return got == (ssize_t)count ? SHUNT_OK : log_system_failure("getrandom");
}

/* Reads the start of a file in /proc. If it cannot, it leaves the text empty and returns false. */
static bool read_proc_file(const char *path, char text[], size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, text, size - 1) : 0;
    system_close(&fd);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/*
 * Containers can give two hosts one name, so the boot id is hashed too. Where /proc is hidden, the
 * name must do. Any other failure is an error, or the process would seem to be on another host.
 */
static shunt_status_t read_boot_id(char text[], size_t size)
{
    errno = 0;
    if (read_proc_file("/proc/sys/kernel/random/boot_id", text, size))
        return SHUNT_OK;
    bool is_hidden = errno == 0 || errno == ENOENT || errno == EACCES || errno == EPERM;
    return is_hidden ? SHUNT_OK : log_system_failure("reading the boot id");
}

shunt_status_t system_host_id(uint64_t *id)
{
    char name[HOST_NAME_MAX + 1] = "", boot[64];
    if (gethostname(name, sizeof name - 1) != 0)
        return log_system_failure("gethostname");
    shunt_status_t status = read_boot_id(boot, sizeof boot);
    const char *for_nccl = getenv("NCCL_HOSTID");
    *id = hash_text(hash_add(hash_text(hash_text(0, boot), name), 0), for_nccl ? for_nccl : "");
    return status;
}

shunt_status_t system_process_id(uint64_t *id)
{
    static _Atomic uint64_t chosen;
    uint64_t drawn = 0, none = 0;
    shunt_status_t status = chosen ? SHUNT_OK : system_random(&drawn, sizeof drawn);
    if (status == SHUNT_OK && !chosen)
        atomic_compare_exchange_strong(&chosen, &none, drawn | 1);
    *id = chosen;
    return status;
}

shunt_status_t system_unique_key(uint64_t *key)
{
    static _Atomic uint64_t count;
    shunt_status_t status = system_process_id(key);
    *key = hash_add(*key, ++count);
    return status;
}

void system_affinity(cpu_set_t *cpus)
{
    if (sched_getaffinity(0, sizeof *cpus, cpus) != 0)
        memset(cpus, 0xff, sizeof *cpus); /* The machine has more CPUs than the set can name. */
}

shunt_status_t system_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* It can fail only on a bad first argument. */
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return error ? log_system_failure("pthread_create") : SHUNT_OK;
}

void system_close(int *fd)
{
    if (*fd >= 0 && close(*fd) != 0)
        log_at(LOG_INFO, "close: %m");
    *fd = -1;
}

void system_unmap(void *address, size_t bytes)
{
    if (munmap(address, bytes) != 0)
        log_at(LOG_INFO, "munmap: %m");
}

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { NAME = 2, STATE = 3, THREADS = 20, START = 22 };

typedef struct {
    uint64_t start;
    bool has_ended;
} state_t;

/* The NAME field may hold spaces and parentheses, so fields are counted from its end. */
static const char *field_of(const char *line, int number)
{
    const char *field = strrchr(line, ')');
    for (int passed = NAME; field && passed < number; passed++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : NULL;
}

static bool read_state(int64_t pid, state_t *state)
{
    char path[48], line[1024];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/stat", pid);
    if (!read_proc_file(path, line, sizeof line) || !field_of(line, START))
        return false;
    state->start = strtoull(field_of(line, START), NULL, 10);
    /* A process whose first thread has exited is shown as a zombie while the others run on. */
    state->has_ended =
        strchr("ZX", *field_of(line, STATE)) && strtol(field_of(line, THREADS), NULL, 10) <= 1;
    return true;
}

process_t process_self(void)
{
    state_t state;
    return read_state(getpid(), &state) ? (process_t){getpid(), state.start} : (process_t){0};
}

bool process_is_visible(process_t process)
{
    state_t state;
    return process.pid > 0 && read_state(process.pid, &state) && state.start == process.start;
}

bool process_is_dead(process_t process)
{
    state_t state;
    if (process.pid <= 0)
        return false;
    if (read_state(process.pid, &state))
        return state.has_ended || state.start != process.start;
    return kill((pid_t)process.pid, 0) != 0 && errno == ESRCH;
}

int launcher_local_rank(void)
{
    /* SLURM_LOCALID comes last: under mpiexec in a Slurm job, ranks inherit the daemon's value. */
    static const char *const variables[] = {
        "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",    "MV2_COMM_WORLD_LOCAL_RANK",
        "PALS_LOCAL_RANKID",          "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID",
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *text = getenv(variables[i]);
        size_t rank;
        if (text && parse_count(text, &rank) && rank <= INT_MAX)
            return (int)rank;
    }
    return -1;
}

const char *launcher_peer_access_advice(void)
{
    return getenv("SLURM_JOB_ID") ? " (Slurm's device cgroups hide the other ranks' GPUs, unless "
                                    "srun has --gres-flags=allow-task-sharing or --gpu-bind=none)"
                                  : "";
}
