#include "fallible.h"

#include "../sim/control.h"
#include "core/progress.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>

static const sim_control_t *sim;
static atomic_long holdings;

__attribute__((constructor)) static void find_simulator(void)
{
    sim = dlsym(RTLD_DEFAULT, SIM_CONTROL);
}

void shunt_fallible_restart(void)
{
    progress_stop();
    engines_shut_down();
}

long shunt_fallible_holdings(void)
{
    return holdings;
}

static bool fails(const char *function, int error)
{
    bool does = sim && sim->strikes(function);
    errno = does ? error : errno;
    return does;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*): the linker's
// names.
/* Each as X(result, name, its value on failure, errno, the holdings it adds, parameters,
 * arguments). */
// clang-format off
#define SYSTEM_CALLS(X) \
    X(void *, malloc, NULL, ENOMEM, 1, (size_t n), (n)) \
    X(void *, calloc, NULL, ENOMEM, 1, (size_t n, size_t each), (n, each)) \
    X(void *, reallocarray, NULL, ENOMEM, !p, (void *p, size_t n, size_t each), (p, n, each)) \
    X(void *, mmap, MAP_FAILED, ENOMEM, 1, (void *p, size_t n, int access, int flags, int fd, off_t at), \
      (p, n, access, flags, fd, at)) \
    X(int, munmap, -1, EINVAL, -1, (void *p, size_t n), (p, n)) \
    X(int, madvise, -1, EAGAIN, 0, (void *p, size_t n, int advice), (p, n, advice)) \
    X(int, memfd_create, -1, EMFILE, 0, (const char *name, unsigned flags), (name, flags)) \
    X(int, fchmod, -1, EPERM, 0, (int fd, mode_t mode), (fd, mode)) \
    X(int, ftruncate, -1, EFBIG, 0, (int fd, off_t n), (fd, n)) \
    X(int, fcntl, -1, EBADF, 0, (int fd, int command, int flags), (fd, command, flags)) \
    X(int, open, -1, EMFILE, 0, (const char *path, int flags), (path, flags)) \
    X(ssize_t, read, -1, EIO, 0, (int fd, void *p, size_t n), (fd, p, n)) \
    X(int, close, -1, EIO, 0, (int fd), (fd)) \
    X(int, socket, -1, EMFILE, 0, (int domain, int type, int protocol), (domain, type, protocol)) \
    X(int, bind, -1, EADDRINUSE, 0, (int fd, const void *name, socklen_t n), (fd, name, n)) \
    X(int, listen, -1, EADDRINUSE, 0, (int fd, int backlog), (fd, backlog)) \
    X(int, connect, -1, ECONNREFUSED, 0, (int fd, const void *name, socklen_t n), (fd, name, n)) \
    X(int, accept4, -1, EMFILE, 0, (int fd, void *name, socklen_t *n, int flags), (fd, name, n, flags)) \
    X(int, getsockopt, -1, EINVAL, 0, (int fd, int level, int name, void *p, socklen_t *n), \
      (fd, level, name, p, n)) \
    X(ssize_t, sendmsg, -1, ETOOMANYREFS, 0, (int fd, const struct msghdr *m, int flags), (fd, m, flags)) \
    X(ssize_t, recvmsg, -1, ENOMEM, 0, (int fd, struct msghdr *m, int flags), (fd, m, flags)) \
    X(ssize_t, getrandom, -1, ENOSYS, 0, (void *p, size_t n, unsigned flags), (p, n, flags)) \
    X(int, gethostname, -1, EFAULT, 0, (char *name, size_t n), (name, n)) \
    X(int, pthread_create, EAGAIN, EAGAIN, 0, \
      (pthread_t *thread, const pthread_attr_t *a, void *(*run)(void *), void *p), (thread, a, run, p))
// clang-format on

#define WRAP(result, name, failure, error, held, parameters, arguments)                            \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters                                                                \
    {                                                                                              \
        if (fails(#name, error))                                                                   \
            return failure;                                                                        \
        result value = __real_##name arguments;                                                    \
        holdings += (long)(value != failure) * held;                                               \
        return value;                                                                              \
    }

SYSTEM_CALLS(WRAP)

void __real_free(void *block);

void __wrap_free(void *block)
{
    holdings -= block != NULL;
    __real_free(block);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*)
