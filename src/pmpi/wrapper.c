#include "pmpi/wrapper.h"

#include "base/log.h"
#include "pmpi/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * Searches a loaded library and its dependencies. RTLD_DEFAULT and RTLD_NEXT would miss them if
 * they have local scope, as Python's modules do.
 */
static void *find_in_library(const char *path, const char *symbol)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *address = library ? dlsym(library, symbol) : NULL;
    dlerror(); /* Clears the error, which the program would take for one of its own. */
    if (library && dlclose(library) != 0)
        log_at(LOG_INFO, "dlclose: %s", dlerror());
    return address;
}

any_function_t *next_function(const char *name, any_function_t *otherwise)
{
    any_function_t *function;
    *(void **)&function = dlsym(RTLD_NEXT, name);
    return function ? function : otherwise;
}

static bool is_in_shunt(const void *address)
{
    static const char marker = 0;
    Dl_info found, self;
    return dladdr(address, &found) && dladdr(&marker, &self) && found.dli_fbase == self.dli_fbase;
}

any_function_t *next_fortran_procedure(const char *const names[], const void *caller)
{
    for (const char *const *name = names; *name; name++) {
        any_function_t *procedure = next_function(*name, NULL);
        Dl_info library;
        if (!procedure && dladdr(caller, &library))
            *(void **)&procedure = find_in_library(library.dli_fname, *name);
        if (procedure && !is_in_shunt(*(void **)&procedure))
            return procedure;
    }
    log_at(LOG_ERROR, "the MPI's Fortran library has no %s", names[0]);
    exit(EXIT_FAILURE);
}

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
