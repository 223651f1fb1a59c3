#include "cli/preload.h"

#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

library_t library;

static char *own_path(char path[PATH_MAX])
{
    if (!realpath("/proc/self/exe", path))
        die("cannot find the shunt command's own file: %s", strerror(errno));
    return path;
}

/* Folders near the command come first, so that a build tree and a moved installation work. */
const char *preload_path(void)
{
    static const char *const folders[] = {".libs", "../lib", "../lib64"};
    static char path[PATH_MAX];
    char own[PATH_MAX];
    *strrchr(own_path(own), '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        text_t candidate = {0};
        text_add(&candidate, "%s/%s/libshunt.so", own, folders[i]);
        if (realpath(candidate.chars, path))
            return path;
    }
    if (!realpath(LIBDIR "/libshunt.so", path))
        die("cannot find %s/libshunt.so: %s", LIBDIR, strerror(errno));
    return path;
}

static void prepend(const char *variable, const char *item, int length)
{
    const char *old = getenv(variable);
    bool has_more = old && *old;
    char *list;
    if (asprintf(&list, "%.*s%s%s", length, item, has_more ? ":" : "", has_more ? old : "") < 0)
        die("out of host memory");
    set_variable(variable, list, true);
    free(list);
}

/* The loader splits LD_PRELOAD at spaces, so a folder that has one goes into LD_LIBRARY_PATH. */
void preload_set_environment(void)
{
    const char *path = preload_path(), *name = strrchr(path, '/') + 1;
    if (strpbrk(path, ":;$"))
        die("the loader cannot preload %s; install Shunt under a path without ':', ';' or '$'",
            path);
    if (strchr(path, ' ')) {
        prepend("LD_LIBRARY_PATH", path, (int)(name - path));
        path = name;
    }
    prepend("LD_PRELOAD", path, (int)strlen(path));
}

bool preload_is_loaded(void)
{
    return dlsym(RTLD_NEXT, "shunt_last_route") != NULL;
}

static _Noreturn void restart(char **argv)
{
    const char *preloaded = getenv("LD_PRELOAD");
    if (preloaded && strstr(preloaded, strrchr(preload_path(), '/') + 1))
        die("LD_PRELOAD names Shunt, but the loader has not loaded it: %s", preloaded);
    preload_set_environment();
    char own[PATH_MAX];
    execv(own_path(own), argv - 1); /* The command's name comes before the subcommand's. */
    die("cannot start %s again: %s", own, strerror(errno));
}

static void *find(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    if (!function)
        die("the preloaded Shunt has no %s, so it is not this command's; unset LD_PRELOAD", name);
    return function;
}

void preload_self(char **subcommand_argv)
{
    /* Otherwise chance would decide which route a trial of a few bytes takes. */
    set_variable("SHUNT_EAGER_SIZE", "0", true);
    if (!preload_is_loaded())
        restart(subcommand_argv);
#define FIND(name) *(void **)&library.name = find("shunt_" #name)
    FIND(last_error);
    FIND(last_route);
    FIND(last_reason);
    FIND(comm_set_routes);
    FIND(set_shapes);
    FIND(team_create);
    FIND(team_destroy);
    FIND(malloc);
#undef FIND
}

/* ---- Whether a program has the same MPI ---- */

static const char *file_holding(const void *address)
{
    Dl_info object;
    return address && dladdr(address, &object) ? object.dli_fname : NULL;
}

const char *preload_mpi_path(void)
{
    const char *file = file_holding(dlsym(RTLD_NEXT, "PMPI_Init"));
    return file ? file : "a static library";
}

static bool is_elf(const char *program)
{
    char magic[SELFMAG];
    FILE *file = fopen(program, "re");
    if (!file)
        return false;
    bool matches = fread(magic, SELFMAG, 1, file) == 1 && memcmp(magic, ELFMAG, SELFMAG) == 0;
    return fclose(file) == 0 && matches;
}

/*
 * Makes the dynamic loader inspect the program without running it, as ldd does. What the loader
 * prints goes to `output`. Returns whether it succeeded.
 */
static bool run_loader(const char *loader, const char *option, const char *program, int output)
{
    char *const argv[] = {(char *)loader, (char *)option, (char *)program, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int error = posix_spawn_file_actions_init(&actions);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !error; fd++)
        error = posix_spawn_file_actions_adddup2(&actions, output, fd);
    if (!error)
        error = posix_spawn(&child, loader, &actions, NULL, argv, environ);
    if (error || posix_spawn_file_actions_destroy(&actions) != 0)
        die("cannot run %s: %s; --no-check does without it", loader, strerror(error));
    int status = 0;
    if (waitpid(child, &status, 0) < 0)
        die("waitpid: %s; --no-check does without it", strerror(errno));
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

/* Matches an MPI's C library, but not its Fortran or C++ bindings. */
static bool is_mpi(const char *name)
{
    static const char *const patterns[] = {"libmpi.so*",       "libmpich.so*",   "libmpi_cray.so*",
                                           "libmpi_gnu*.so*",  "libmpi_ibm.so*", "libmpi_intel.so*",
                                           "libmpi_nvidia.so*"};
    bool matches = false;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        matches |= fnmatch(patterns[i], name, 0) == 0;
    return matches;
}

/* Two libraries are the same to the loader if they have one name or are one file. */
static bool is_own_mpi(const char *name, const char *path)
{
    const char *own = preload_mpi_path();
    struct stat ours, theirs;
    return strcmp(name, basename(own)) == 0 ||
           (stat(own, &ours) == 0 && stat(path, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
            ours.st_ino == theirs.st_ino);
}

/* The loader lists each library as "NAME => PATH (ADDRESS)". */
static void check_line(const char *program, char *line)
{
    char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
    if (!arrow || !address || address < arrow)
        return;
    *arrow = *address = '\0';
    const char *name = text_trim(line), *path = text_trim(arrow + strlen(" => "));
    if (is_mpi(name) && !is_own_mpi(name, path))
        die("%s uses the MPI in %s, but this Shunt was built for %s; rebuild Shunt with the "
            "program's mpicc",
            program, path, preload_mpi_path());
}

static void check_listing(const char *program, FILE *listing)
{
    char *line = NULL;
    size_t room = 0;
    if (fseek(listing, 0, SEEK_SET) != 0)
        die("fseek: %s; --no-check does without it", strerror(errno));
    while (getline(&line, &room, listing) > 0)
        check_line(program, line);
    free(line);
}

void preload_check_program(const char *program)
{
    const char *loader = file_holding((const void *)getauxval(AT_BASE));
    if (!loader || !is_elf(program))
        return;
    int fd = memfd_create("libraries", MFD_CLOEXEC);
    FILE *listing = fd < 0 ? NULL : fdopen(fd, "r");
    if (!listing)
        die("memfd_create: %s; --no-check does without it", strerror(errno));
    if (!run_loader(loader, "--verify", program, fd))
        complain("warning: %s is not linked dynamically, so no preload reaches it", program);
    else if (run_loader(loader, "--list", program, fd))
        check_listing(program, listing);
    if (fclose(listing) != 0)
        die("fclose: %s", strerror(errno));
}
