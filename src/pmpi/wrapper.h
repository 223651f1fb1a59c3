/*
 * What the wrappers of MPI functions share: finding the function that a call is passed on to,
 * exporting Fortran's names, and checking that the MPI has the ABI that Shunt was built for.
 */
#ifndef SHUNT_PMPI_WRAPPER_H
#define SHUNT_PMPI_WRAPPER_H

#include <mpi.h>
#include <stdbool.h>

/* Open MPI 5 has sessions, though its MPI_VERSION is 3. */
#if MPI_VERSION >= 4 || defined MPI_SESSION_NULL
#define HAS_SESSIONS 1
#else
#define HAS_SESSIONS 0
#endif

/* The standard ABI has no Fortran handles. A binding on top of it calls the C functions. */
#ifdef MPI_ABI_VERSION
#define HAS_FORTRAN 0
#else
#define HAS_FORTRAN 1
#endif

/*
 * The families of MPIs have different handles, so Shunt cannot even pass a call on to one that
 * it was not built for. If these checks, in abi_check.c, find such a family, they print one line
 * and exit. Call the first before any MPI function, and the second after MPI_Init.
 */
void check_mpi_library(void);
void check_mpi_launcher(void);

/*
 * Searches a loaded library and its dependencies. RTLD_DEFAULT and RTLD_NEXT would miss them if
 * they have local scope, as Python's modules do.
 */
void *find_in_library(const char *path, const char *symbol);

/* Whether the program's calls that start and complete requests all reach Shunt before any tool. */
bool completion_calls_are_seen(void);

typedef void any_function_t(void);

/*
 * Returns the definition in the next library, or `otherwise` if no library after Shunt has one. If
 * that is NULL too, as in an older version of the MPI, it returns a substitute or a function that
 * only fails.
 */
any_function_t *next_function(const char *name, any_function_t *otherwise);

/* Returns the MPI's Fortran procedure with one of the `names`, which end with NULL, or exits. */
any_function_t *next_fortran_procedure(const char *const names[], const void *caller);

/*
 * NEXT(Allreduce)(...) passes a call on: to a profiler if one is loaded after Shunt, and otherwise
 * to the MPI. Shunt's own calls use PMPI_*, so that no profiler sees them.
 */
#define NEXT(name) NEXT_FUNCTION(MPI_##name)
#define NEXT_FUNCTION(function)                                                                    \
    __extension__({                                                                                \
        extern __typeof__(function) P##function __attribute__((weak));                             \
        static any_function_t *_Atomic found;                                                      \
        if (!found)                                                                                \
            found = next_function(#function, (any_function_t *)P##function);                       \
        (__typeof__(P##function) *)found;                                                          \
    })

/* The same for a Fortran procedure. It is used in `wrapper`, which has the procedure's type. */
#define NEXT_FORTRAN(lower, upper, wrapper)                                                        \
    __extension__({                                                                                \
        static const char *const names[] = {#lower "_", #lower "__",    #lower,                    \
                                            #upper,     "p" #lower "_", NULL};                     \
        static any_function_t *_Atomic found;                                                      \
        if (!found)                                                                                \
            found = next_fortran_procedure(names, __builtin_return_address(0));                    \
        (__typeof__(wrapper) *)found;                                                              \
    })

/* EACH(F, (a, b), (c, d)) expands to F(a, b), F(c, d), and JOIN to the same without the comma. */
#define EACH(F, ...) EACH_WITH(F, COMMA, __VA_ARGS__)
#define JOIN(F, ...) EACH_WITH(F, NOTHING, __VA_ARGS__)
#define COMMA() ,
#define NOTHING(...)
#define EACH_WITH(F, S, ...)                                                                       \
    EACH_OF(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(F, S, __VA_ARGS__)
#define EACH_OF(a, b, c, d, e, f, g, h, i, j, k, l, m, count, ...) EACH_##count
#define EACH_1(F, S, tuple) F tuple
#define EACH_2(F, S, tuple, ...) F tuple S() EACH_1(F, S, __VA_ARGS__)
#define EACH_3(F, S, tuple, ...) F tuple S() EACH_2(F, S, __VA_ARGS__)
#define EACH_4(F, S, tuple, ...) F tuple S() EACH_3(F, S, __VA_ARGS__)
#define EACH_5(F, S, tuple, ...) F tuple S() EACH_4(F, S, __VA_ARGS__)
#define EACH_6(F, S, tuple, ...) F tuple S() EACH_5(F, S, __VA_ARGS__)
#define EACH_7(F, S, tuple, ...) F tuple S() EACH_6(F, S, __VA_ARGS__)
#define EACH_8(F, S, tuple, ...) F tuple S() EACH_7(F, S, __VA_ARGS__)
#define EACH_9(F, S, tuple, ...) F tuple S() EACH_8(F, S, __VA_ARGS__)
#define EACH_10(F, S, tuple, ...) F tuple S() EACH_9(F, S, __VA_ARGS__)
#define EACH_11(F, S, tuple, ...) F tuple S() EACH_10(F, S, __VA_ARGS__)
#define EACH_12(F, S, tuple, ...) F tuple S() EACH_11(F, S, __VA_ARGS__)
#define EACH_13(F, S, tuple, ...) F tuple S() EACH_12(F, S, __VA_ARGS__)

/* Exports `function` under each name that a compiler may give to a Fortran procedure. */
#define FORTRAN_NAMES(lower, upper, function)                                                      \
    extern __attribute__((alias(#function))) __typeof__(function)(lower), lower##_, lower##__,     \
        (upper)

/*
 * Applies F to a procedure's name in mpif.h and `use mpi`, and to its name in `use mpi_f08`. The
 * handles of mpi_f08 are structures of one integer, so one wrapper can serve all three bindings.
 */
#define ALL_BINDINGS(F, lower, upper, ...)                                                         \
    F(lower, upper, __VA_ARGS__);                                                                  \
    F(lower##_f08, upper##_F08, __VA_ARGS__)

/* The same for only those bindings that call PMPI_* directly, and so would bypass Shunt. */
#ifdef OPEN_MPI
#define BYPASSING_BINDINGS ALL_BINDINGS
#else
#define BYPASSING_BINDINGS(F, lower, upper, ...) F(lower##_f08, upper##_F08, __VA_ARGS__)
#endif

#if HAS_FORTRAN
/* In mpi_f08 the error argument is optional. */
static inline void fortran_return(MPI_Fint *error, int code)
{
    if (error)
        *error = code;
}
#endif

#endif
