# SHUNT_FIND_FORTRAN checks the size of Fortran's integers, and looks for the MPI's Fortran wrapper.
# Only the tests use the wrapper, and they need gfortran's flags.
AC_DEFUN([SHUNT_FIND_FORTRAN], [
AC_ARG_VAR([MPIFC], [the MPI's Fortran compiler wrapper, for the tests @<:@the one beside MPICC@:>@])

saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS"
AC_MSG_CHECKING([whether Fortran's INTEGER is an int])
AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <mpi.h>]], [[
#ifndef MPI_ABI_VERSION
_Static_assert(sizeof(MPI_Fint) == sizeof(int), "");
#endif]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_DEFINE([FORTRAN_INTEGER_IS_NOT_INT], [1])])
AC_CHECK_DECL([MPI_Session_init], [FORTRAN_CPPFLAGS=-DHAS_SESSIONS], [], [[#include <mpi.h>]])
AC_CHECK_DECL([MPI_Allreduce_c], [FORTRAN_CPPFLAGS="$FORTRAN_CPPFLAGS -DHAS_LARGE_COUNTS"], [],
              [[#include <mpi.h>]])
CPPFLAGS=$saved_CPPFLAGS
AC_SUBST([FORTRAN_CPPFLAGS])

AS_IF([test -z "$MPIFC"], [MPIFC=`echo "$MPICC" | sed -n 's/\(.*\)mpicc/\1mpif90/p'`])
AC_MSG_CHECKING([whether the Fortran tests can be built])
printf 'use mpi_f08\ncall MPI_Init()\nend\n' >conftest.f90
AS_IF([test -n "$MPIFC" &&
       $MPIFC -fallow-argument-mismatch -static-libgfortran -o conftest conftest.f90 >&AS_MESSAGE_LOG_FD 2>&1],
      [has_fortran=yes], [has_fortran=no])
rm -f conftest conftest.f90
AC_MSG_RESULT([$has_fortran])
AM_CONDITIONAL([HAS_FORTRAN], [test "$has_fortran" = yes])
])
