/* Ends a job whose MPI has another ABI than the one that Shunt was built for. */
#include "base/log.h"
#include "pmpi/error.h"
#include "pmpi/wrapper.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    const char *symbol;            /* Every MPI with this ABI has it, because mpi.h refers to it. */
    const char *launcher_variable; /* Only this family's mpiexec sets it. */
    const char *size_variable;
} mpi_family_t;

static const mpi_family_t families[] = {
    {"MPICH", "MPIR_Dup_fn", "MPI_LOCALNRANKS", "PMI_SIZE"},
    {"Open MPI", "ompi_mpi_comm_world", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"},
};

#if defined OPEN_MPI
static const mpi_family_t *const own = &families[1], *const other = &families[0];
#elif defined MPICH_VERSION
static const mpi_family_t *const own = &families[0], *const other = &families[1];
#else
/* An MPI of neither family may be a layer on top of one of them, so nothing is checked. */
static const mpi_family_t *const own = families, *const other = NULL;
#endif

static _Noreturn void refuse(const char *evidence)
{
    log_at(LOG_ERROR, "this Shunt was built for %s, but %s %s; rebuild it with that MPI's mpicc",
           own->name, evidence, other->name);
    exit(EXIT_FAILURE);
}

/* The other family's Fortran bindings would crash before they reach any wrapper. */
__attribute__((constructor)) static void check_at_load(void)
{
    if (other && dlsym(RTLD_DEFAULT, other->symbol))
        refuse("the program uses");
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

void check_mpi_library(void)
{
    search_t search = {0};
    for (int i = 1; other && dl_iterate_phdr(get_library_path, &search); search.to_skip = i++) {
        if (find_in_library(search.path, other->symbol))
            refuse("the program uses");
    }
}

/*
 * mpi4py's wheels use whichever MPI is loaded already, which is Shunt's. Under the other family's
 * mpiexec each process would then run as a job of its own, and give wrong answers.
 */
void check_mpi_launcher(void)
{
    const char *started =
        other && getenv(other->launcher_variable) ? getenv(other->size_variable) : NULL;
    int ranks;
    if (started && strtol(started, NULL, 10) > 1 &&
        MPI_CALL(Comm_size, MPI_COMM_WORLD, &ranks) == SHUNT_OK && ranks == 1)
        refuse("the job was started by the mpiexec of");
}
