#include "cli/discovery.h"

#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Takes an MPI's C library, but not its Fortran or C++ bindings. */
static bool consider(found_mpi_t *mpi, const char *path)
{
    static const struct {
        const char *pattern;
        mpi_family_t family;
    } names[] = {
        {"libmpi.so.12*", MPICH_FAMILY},    {"libmpich.so*", MPICH_FAMILY},
        {"libmpi_cray.so*", MPICH_FAMILY},  {"libmpi_gnu*.so*", MPICH_FAMILY},
        {"libmpi_intel.so*", MPICH_FAMILY}, {"libmpi_nvidia.so*", MPICH_FAMILY},
        {"libmpi.so.40*", OPEN_MPI_FAMILY}, {"libmpi_abi.so*", STANDARD_ABI_FAMILY},
        {"libmpi_ibm.so*", NO_FAMILY},      {"libmpi.so*", NO_FAMILY},
    };
    char real[PATH_MAX];
    if (*mpi->path || !path || !realpath(path, real))
        return *mpi->path != '\0';
    for (size_t i = 0; i < COUNT_OF(names) && !*mpi->path; i++) {
        if (fnmatch(names[i].pattern, basename(real), 0) == 0) {
            memcpy(mpi->path, real, sizeof real);
            mpi->family = names[i].family;
        }
    }
    return *mpi->path != '\0';
}

static const char *file_holding(const void *address)
{
    Dl_info object;
    return address && dladdr(address, &object) ? object.dli_fname : NULL;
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

/* The dynamic loader inspects the file without running it, as for ldd. */
found_mpi_t discover_linked_mpi(const char *file)
{
    found_mpi_t mpi = {.family = NO_FAMILY};
    char *loader = (char *)file_holding((const void *)getauxval(AT_BASE)), magic[SELFMAG + 1];
    read_start(file, magic, sizeof magic);
    if (!loader || strcmp(magic, ELFMAG) != 0)
        return mpi;
    if (!consider_listed(&mpi, (char *[]){loader, "--list", (char *)file, NULL}) &&
        !consider_listed(&mpi, (char *[]){loader, "--verify", (char *)file, NULL}) &&
        !strstr(file, ".so"))
        complain("warning: %s is not linked dynamically, so no preload reaches it", file);
    return mpi;
}

/* The program is an interpreter, or a script whose first line names one. */
static bool consider_python(found_mpi_t *mpi, const char *program)
{
    static char question[] = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; "
                             "print(open('/proc/self/maps').read())";
    char line[PATH_MAX], *rest = NULL, *word = (char *)program;
    read_start(program, line, sizeof line);
    if (strncmp(line, "#!", 2) == 0)
        word = strtok_r(line + 2, " \t\r\n", &rest);
    while (word && fnmatch("python*", basename(word), 0) != 0)
        word = rest ? strtok_r(NULL, " \t\r\n", &rest) : NULL;
    if (word)
        consider_listed(mpi, (char *[]){word, "-c", question, NULL});
    return *mpi->path != '\0';
}

/* An installation of its own has the library beside the launcher's folder. */
static bool consider_beside_launcher(found_mpi_t *mpi, mpi_family_t family)
{
    text_t link = {0};
    char launcher[PATH_MAX];
    text_add(&link, "/proc/%d/exe", (int)getppid());
    if (!realpath(link.chars, launcher))
        return false;
    *strrchr(launcher, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(mpi_families->sonames) && mpi_families[family].sonames[i];
         i++) {
        text_t path = {0};
        text_add(&path, "%s/../lib/%s", launcher, mpi_families[family].sonames[i]);
        consider(mpi, path.chars);
    }
    return *mpi->path != '\0';
}

/* The library stays loaded until the exec that follows. */
static bool consider_on_loaders_path(found_mpi_t *mpi, mpi_family_t family)
{
    for (size_t i = 0; i < COUNT_OF(mpi_families->sonames) && !*mpi->path; i++) {
        const char *soname = mpi_families[family].sonames[i];
        void *library = soname ? dlopen(soname, RTLD_LAZY) : NULL;
        if (library)
            consider(mpi, file_holding(dlsym(library, "PMPI_Initialized")));
    }
    return *mpi->path != '\0';
}

static mpi_family_t launchers_family(void)
{
    for (mpi_family_t family = 0; family < NO_FAMILY; family++) {
        if (mpi_families[family].launcher_variable &&
            getenv(mpi_families[family].launcher_variable))
            return family;
    }
    return NO_FAMILY;
}

found_mpi_t discover_mpi(const char *program, const char *linked_library)
{
    const found_mpi_t none = {.family = NO_FAMILY};
    found_mpi_t mpi = program ? discover_linked_mpi(program) : none;
    mpi.gets_loaded = consider(&mpi, loaded_mpi_path());
    const mpi_family_t launched = launchers_family();
    if (mpi.gets_loaded || (program && consider_python(&mpi, program)) ||
        consider_beside_launcher(&mpi, launched))
        return mpi;
    const found_mpi_t linked = linked_library ? discover_linked_mpi(linked_library) : none;
    if ((launched == linked.family && *linked.path) || !consider_on_loaders_path(&mpi, launched))
        mpi = linked;
    for (mpi_family_t family = 0; family < NO_FAMILY; family++)
        consider_on_loaders_path(&mpi, family);
    return mpi;
}
