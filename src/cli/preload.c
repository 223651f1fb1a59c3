#include "cli/preload.h"

#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/discovery.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

library_t library;

static char *own_path(char path[PATH_MAX])
{
    if (!realpath("/proc/self/exe", path))
        die("cannot find the shunt command's own file: %s", strerror(errno));
    return path;
}

/*
 * Returns whether the libraries' folder has that file. Folders near the command come first, so that
 * a build tree and a moved installation work. The last of those is for a family's own command.
 */
static bool find_installed(const char *name, char path[PATH_MAX])
{
    static const char *const folders[] = {".libs", "../lib", "../lib64", "../../shunt/.."};
    char own[PATH_MAX];
    *strrchr(own_path(own), '/') = '\0';
    for (size_t i = 0; i <= COUNT_OF(folders); i++) {
        text_t candidate = {0};
        if (i < COUNT_OF(folders))
            text_add(&candidate, "%s/%s/%s", own, folders[i], name);
        else
            text_add(&candidate, "%s/%s", LIBDIR, name);
        if (realpath(candidate.chars, path))
            return true;
    }
    return false;
}

static const char *find_for(const found_mpi_t *mpi, const char *file, char path[PATH_MAX])
{
    text_t name = {0};
    text_add(&name, "shunt/%s/%s", mpi_families[mpi->family].folder, file);
    if (!find_installed(name.chars, path))
        die("this Shunt has no build for %s (%s); configure it with that MPI's mpicc as MPICC, or "
            "in OTHER_MPICCS",
            mpi_families[mpi->family].name, *mpi->path ? mpi->path : "no MPI was found");
    return path;
}

/* libshunt.so itself is linked with the MPI that it was built with. A wheel lacks it. */
static const char *linked_library(void)
{
    static char path[PATH_MAX];
    return find_installed("libshunt.so", path) ? path : NULL;
}

static found_mpi_t find_mpi(char *const command[])
{
    found_mpi_t mpi = discover_mpi(command, linked_library());
    mpi.family = *mpi.path ? mpi.family : OWN_FAMILY;
    return mpi;
}

const char *preload_path(void)
{
    static char path[PATH_MAX];
    const found_mpi_t mpi = find_mpi(NULL);
    return find_for(&mpi, "libshunt.so.0", path);
}

static void add_to(const char *variable, const char *item, int length, bool is_first)
{
    const char *old = getenv(variable);
    char *list;
    const int written = !old || !*old ? asprintf(&list, "%.*s", length, item)
                        : is_first    ? asprintf(&list, "%.*s:%s", length, item, old)
                                      : asprintf(&list, "%s:%.*s", old, length, item);
    if (written < 0)
        die("out of host memory");
    set_variable(variable, list, true);
    free(list);
}

/* The loader splits LD_PRELOAD at spaces, so a folder that has one goes into LD_LIBRARY_PATH. */
static void add_preload(const char *path, bool is_first)
{
    const char *name = strrchr(path, '/') + 1;
    if (strpbrk(path, ":;$"))
        die("the loader cannot preload %s; install it under a path without ':', ';' or '$'", path);
    if (strchr(path, ' ')) {
        add_to("LD_LIBRARY_PATH", path, (int)(name - path), true);
        path = name;
    }
    add_to("LD_PRELOAD", path, (int)strlen(path), is_first);
}

/*
 * A family's library links no MPI, so one that the program loads late must be preloaded too. One
 * that is only guessed must not be, since it would replace the program's own.
 */
static const char *preload_shunt(const found_mpi_t *mpi)
{
    static char path[PATH_MAX];
    const char *linked = mpi->certainty == LOADED_AT_START || !*mpi->path ? NULL : linked_library();
    const bool is_linked = linked && strcmp(discover_linked_mpi(linked).path, mpi->path) == 0;
    const char *chosen = is_linked ? linked : find_for(mpi, "libshunt.so.0", path);
    add_preload(chosen, true);
    if (!is_linked && mpi->certainty == LOADED_LATE)
        add_preload(mpi->path, false);
    return chosen;
}

const char *preload_for(char *const command[])
{
    const found_mpi_t mpi = find_mpi(command);
    return preload_shunt(&mpi);
}

bool preload_is_loaded(void)
{
    return dlsym(RTLD_NEXT, "shunt_last_route") != NULL;
}

/* Returns false if there is no MPI. */
static bool restart_unless_ready(char **argv, bool wants_shunt)
{
    found_mpi_t mpi = find_mpi(NULL);
    const bool lacks_shunt = wants_shunt && !preload_is_loaded();
    const bool is_own = mpi.family == OWN_FAMILY || OWN_FAMILY == NO_FAMILY;
    if (!*mpi.path || (MPI_IS_LOADED && is_own && !lacks_shunt))
        return MPI_IS_LOADED && !lacks_shunt;
    const char *preloaded = getenv("LD_PRELOAD");
    const char *lacking = lacks_shunt ? "libshunt.so" : basename(mpi.path);
    if (preloaded && is_own && strstr(preloaded, lacking))
        die("the loader has not loaded all of LD_PRELOAD: %s", preloaded);
    mpi.certainty = mpi.certainty == GUESSED ? LOADED_LATE : mpi.certainty;
    if (lacks_shunt)
        preload_shunt(&mpi);
    else if (mpi.certainty == LOADED_LATE)
        add_preload(mpi.path, false);
    char path[PATH_MAX];
    /* The command's name comes before the subcommand's. */
    execv(is_own ? own_path(path) : find_for(&mpi, "shunt", path), argv - 1);
    die("cannot start %s: %s", path, strerror(errno));
}

bool preload_mpi(char **subcommand_argv)
{
    return restart_unless_ready(subcommand_argv, false);
}

void die_without_mpi(void)
{
    die("no MPI was found; start this under mpiexec, or put an MPI's library in LD_PRELOAD");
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
    if (!restart_unless_ready(subcommand_argv, true))
        die_without_mpi();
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
