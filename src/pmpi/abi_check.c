/* Ends a job whose MPI has another ABI than the one that this library was built for. */
#include "base/log.h"
#include "pmpi/error.h"
#include "pmpi/family.h"
#include "pmpi/wrapper.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_foreign(mpi_family_t family)
{
    return family != OWN_FAMILY && OWN_FAMILY != NO_FAMILY;
}

static _Noreturn void refuse(const char *evidence, mpi_family_t family)
{
    log_at(LOG_ERROR,
           "this library was built for %s, but %s %s; put that MPI's library in LD_PRELOAD for "
           "'shunt run'",
           mpi_families[OWN_FAMILY].name, evidence, mpi_families[family].name);
    exit(EXIT_FAILURE);
}

/* Another family's Fortran bindings would crash before they reach any wrapper. */
__attribute__((constructor)) static void check_at_load(void)
{
    for (mpi_family_t family = 0; family < NO_FAMILY; family++) {
        const char *symbol = mpi_families[family].symbol;
        if (is_foreign(family) && symbol && dlsym(RTLD_DEFAULT, symbol))
            refuse("the program uses", family);
    }
    dlerror();
}

typedef struct {
    int to_skip;
    char path[PATH_MAX];
} search_t;

/* This only copies the path, because a dlopen() in here could deadlock with another thread's. */
static int get_library_path(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    search_t *search = context;
    if (search->to_skip-- > 0)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

/* The standard fixes no symbol for its ABI, but the library's name. */
static bool is_of_family(const char *path, mpi_family_t family)
{
    const char *symbol = mpi_families[family].symbol;
    return symbol ? find_in_library(path, symbol) != NULL : strstr(path, "/libmpi_abi.so") != NULL;
}

void check_mpi_library(void)
{
    search_t search = {0};
    for (int i = 1; dl_iterate_phdr(get_library_path, &search); search.to_skip = i++) {
        for (mpi_family_t family = 0; family < NO_FAMILY; family++) {
            if (is_foreign(family) && is_of_family(search.path, family))
                refuse("the program uses", family);
        }
    }
    if (MPI_IS_LOADED)
        return;
    log_at(LOG_ERROR, "the program has loaded its MPI after Shunt; put the MPI's library in "
                      "LD_PRELOAD for 'shunt run'");
    exit(EXIT_FAILURE);
}

/*
 * mpi4py's wheels use whichever MPI is loaded already, which is Shunt's. Under another family's
 * mpiexec each process would then run as a job of its own, and give wrong answers.
 */
void check_mpi_launcher(void)
{
    for (mpi_family_t family = 0; family < NO_FAMILY; family++) {
        const char *variable = mpi_families[family].launcher_variable;
        const char *started =
            variable && getenv(variable) ? getenv(mpi_families[family].size_variable) : NULL;
        int ranks;
        if (is_foreign(family) && started && strtol(started, NULL, 10) > 1 &&
            MPI_CALL(Comm_size, MPI_COMM_WORLD, &ranks) == SHUNT_OK && ranks == 1)
            refuse("the job was started by the mpiexec of", family);
    }
}
