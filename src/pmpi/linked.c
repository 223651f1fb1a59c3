/*
 * Only libshunt.so itself has this file. All other references to the MPI are weak, and a linker
 * would not keep the MPI among the needed libraries for those.
 */
extern const char mpi_function __asm__("PMPI_Init");

__attribute__((used)) static const char *const reference = &mpi_function;
