#include "cli/discovery.h"

#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fnmatch.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *file_holding(const void *address)
{
    Dl_info object;
    return address && dladdr(address, &object) ? object.dli_fname : NULL;
}

static bool is_named(const char *path, const char *pattern)
{
    return fnmatch(pattern, basename(path), 0) == 0;
}

static mpi_family_t family_by_name(const char *path)
{
    for (mpi_family_t family = 0; family < NO_FAMILY; family++) {
        for (size_t i = 0; i < COUNT_OF(mpi_families->sonames); i++) {
            const char *soname = mpi_families[family].sonames[i];
            if (soname && strncmp(basename(path), soname, strlen(soname)) == 0)
                return family;
        }
    }
    return NO_FAMILY;
}

/*
 * A library with an unusual name is loaded, to see what it has; an exec follows. If it is a Fortran
 * binding, it leads to the C library.
 */
static bool consider(found_mpi_t *mpi, const char *path)
{
    char real[PATH_MAX];
    if (*mpi->path || !path || !realpath(path, real))
        return *mpi->path != '\0';
    mpi_family_t family = family_by_name(real);
    if (family == NO_FAMILY) {
        void *library = is_named(real, "libmpi[._c]*") ? dlopen(real, RTLD_LAZY) : NULL;
        const char *file = library ? file_holding(dlsym(library, "PMPI_Init")) : NULL;
        if (!file || !realpath(file, real))
            return false;
        for (family = 0; family < NO_FAMILY; family++) {
            if (mpi_families[family].symbol && dlsym(library, mpi_families[family].symbol))
                break;
        }
    }
    memcpy(mpi->path, real, sizeof real);
    mpi->family = family;
    return true;
}

const char *loaded_mpi_path(void)
{
    return file_holding(dlsym(RTLD_NEXT, "PMPI_Initialized"));
}

static bool succeeds(char *const argv[], int output)
{
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int error = posix_spawn_file_actions_init(&actions);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !error; fd++)
        error = posix_spawn_file_actions_adddup2(&actions, output, fd);
    if (!error)
        error = posix_spawnp(&child, argv[0], &actions, NULL, argv, environ);
    if (error || posix_spawn_file_actions_destroy(&actions) != 0)
        die("cannot run %s: %s; --no-check does without it", argv[0], strerror(error));
    int status = 0;
    if (waitpid(child, &status, 0) < 0)
        die("waitpid: %s; --no-check does without it", strerror(errno));
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

/*
 * Runs a command that lists libraries, and considers each. A line has the path after " => " or
 * after some columns, and may end with an address in brackets. Returns whether the command
 * succeeded.
 */
static bool consider_listed(found_mpi_t *mpi, char *const argv[])
{
    const int fd = memfd_create("libraries", MFD_CLOEXEC);
    FILE *listing = fd < 0 ? NULL : fdopen(fd, "r");
    if (!listing)
        die("memfd_create: %s; --no-check does without it", strerror(errno));
    const bool has_succeeded = succeeds(argv, fd);
    char *line = NULL;
    size_t room = 0;
    if (fseek(listing, 0, SEEK_SET) != 0)
        die("fseek: %s; --no-check does without it", strerror(errno));
    while (getline(&line, &room, listing) > 0) {
        char *path = strchr(line, '/'), *address = strstr(line, " (0x");
        if (address)
            *address = '\0';
        if (path)
            consider(mpi, text_trim(path));
    }
    free(line);
    if (fclose(listing) != 0)
        die("fclose: %s", strerror(errno));
    return has_succeeded;
}

/* The text is empty if the file cannot be read. */
static void read_start(const char *path, char *text, int room)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(text, room, file))
        *text = '\0';
    if (file && fclose(file) != 0)
        die("fclose: %s", strerror(errno));
}

/* The dynamic loader inspects the file without running it, as for ldd. $ORIGIN needs its real path.
 */
static bool consider_linked(found_mpi_t *mpi, const char *file)
{
    char *loader = (char *)file_holding((const void *)getauxval(AT_BASE));
    char magic[SELFMAG + 1], real[PATH_MAX];
    read_start(file, magic, sizeof magic);
    if (!loader || strcmp(magic, ELFMAG) != 0 || !realpath(file, real))
        return false;
    if (!consider_listed(mpi, (char *[]){loader, "--list", real, NULL}) &&
        !consider_listed(mpi, (char *[]){loader, "--verify", real, NULL}) &&
        !is_named(real, "*.so*"))
        complain("warning: %s is not linked dynamically, so no preload reaches it", file);
    return *mpi->path != '\0';
}

found_mpi_t discover_linked_mpi(const char *file)
{
    found_mpi_t mpi = {.family = NO_FAMILY};
    consider_linked(&mpi, file);
    return mpi;
}

/* The program is an interpreter, or a script whose first line names one. */
static bool consider_python(found_mpi_t *mpi, const char *program)
{
    static char question[] = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; "
                             "print(open('/proc/self/maps').read())";
    char line[PATH_MAX], *rest = NULL, *word = (char *)program;
    read_start(program, line, sizeof line);
    if (strncmp(line, "#!", 2) == 0 && !is_named(program, "python*"))
        word = strtok_r(line + 2, " \t\r\n", &rest);
    while (word && !is_named(word, "python*"))
        word = rest ? strtok_r(NULL, " \t\r\n", &rest) : NULL;
    if (word)
        consider_listed(mpi, (char *[]){word, "-c", question, NULL});
    return *mpi->path != '\0';
}

bool is_runnable(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* Finds the file that execvp() would run. */
static bool find_program(const char *name, text_t *path)
{
    const char *folders = strchr(name, '/') ? "" : getenv("PATH");
    while (folders) {
        int length = (int)strcspn(folders, ":");
        *path = (text_t){0};
        if (*name != '/')
            text_add(path, "%.*s/", length ? length : 1, length ? folders : ".");
        text_add(path, "%s", name);
        if (is_runnable(path->chars))
            return true;
        folders = folders[length] ? folders + length + 1 : NULL;
    }
    return false;
}

/* The program may be an argument of env, numactl or a script. */
static bool consider_command(found_mpi_t *mpi, char *const command[])
{
    for (char *const *word = command; word && *word && !*mpi->path; word++) {
        text_t program;
        if (!find_program(*word, &program))
            continue;
        if (consider_linked(mpi, program.chars))
            mpi->certainty = LOADED_AT_START;
        else if (consider_python(mpi, program.chars))
            mpi->certainty = LOADED_LATE;
    }
    return *mpi->path != '\0';
}

/* An installation of its own has the library beside the launcher's folder. */
static bool consider_beside(found_mpi_t *mpi, const char *launcher, mpi_family_t family)
{
    static const char *const folders[] = {"lib", "lib64"};
    for (size_t i = 0; i < COUNT_OF(mpi_families->sonames); i++) {
        for (size_t j = 0; j < COUNT_OF(folders) && mpi_families[family].sonames[i]; j++) {
            text_t path = {0};
            text_add(&path, "%.*s../%s/%s", (int)(basename(launcher) - launcher), launcher,
                     folders[j], mpi_families[family].sonames[i]);
            consider(mpi, path.chars);
        }
    }
    return *mpi->path != '\0';
}

/* In /proc/PID/stat the parent follows the name, in brackets, and a letter for the state. */
static long parent_of(long process)
{
    text_t path = {0};
    char line[256];
    text_add(&path, "/proc/%ld/stat", process);
    read_start(path.chars, line, sizeof line);
    const char *end = strrchr(line, ')');
    return end && strlen(end) > strlen(") S ") ? strtol(end + strlen(") S "), NULL, 10) : 0;
}

static bool consider_launcher(found_mpi_t *mpi, mpi_family_t family)
{
    for (long process = getppid(); process > 1; process = parent_of(process)) {
        text_t link = {0};
        char file[PATH_MAX];
        text_add(&link, "/proc/%ld/exe", process);
        if (realpath(link.chars, file) && (is_named(file, "hydra*") || is_named(file, "[op]rte*")))
            return consider_beside(mpi, file, family);
    }
    return false;
}

static bool consider_on_loaders_path(found_mpi_t *mpi, mpi_family_t family)
{
    for (size_t i = 0; i < COUNT_OF(mpi_families->sonames) && !*mpi->path; i++) {
        const char *soname = mpi_families[family].sonames[i];
        void *library = soname ? dlopen(soname, RTLD_LAZY) : NULL;
        if (library)
            consider(mpi, file_holding(dlsym(library, "PMPI_Init")));
    }
    return *mpi->path != '\0';
}

static mpi_family_t launchers_family(void)
{
    for (mpi_family_t family = 0; family < NO_FAMILY; family++) {
        const char *variable = mpi_families[family].launcher_variable;
        if (variable && getenv(variable))
            return family;
    }
    return NO_FAMILY;
}

found_mpi_t discover_mpi(char *const command[], const char *linked_library)
{
    found_mpi_t mpi = {.family = NO_FAMILY}, linked = mpi;
    const mpi_family_t launched = launchers_family();
    if (consider(&mpi, loaded_mpi_path()))
        mpi.certainty = LOADED_AT_START;
    if (consider_command(&mpi, command) || consider_launcher(&mpi, launched))
        return mpi;
    if (linked_library)
        consider_linked(&linked, linked_library);
    if (launched == linked.family || !consider_on_loaders_path(&mpi, launched))
        mpi = linked;
    text_t mpiexec;
    const bool has_mpiexec = find_program("mpiexec", &mpiexec);
    for (mpi_family_t family = 0; family < NO_FAMILY && has_mpiexec; family++)
        consider_beside(&mpi, mpiexec.chars, family);
    for (mpi_family_t family = 0; family < NO_FAMILY; family++)
        consider_on_loaders_path(&mpi, family);
    return mpi;
}
