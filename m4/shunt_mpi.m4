# SHUNT_FIND_MPI sets MPI_CPPFLAGS and MPI_LIBS from the wrapper MPICC, so that only the code that
# needs the MPI sees it. A wrapper that cannot show its flags, such as Cray's, is given as CC.
AC_DEFUN([SHUNT_FIND_MPI], [
AC_ARG_VAR([MPICC], [the C compiler wrapper of the MPI to build for])
AC_CHECK_PROGS([MPICC], [mpicc.mpich mpicc])
for word in `$MPICC -show 2>/dev/null`; do
    AS_CASE([$word],
        [-I/usr/include], [],
        [-I*], [MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem ${word@%:@-I}"],
        [-D*], [MPI_CPPFLAGS="$MPI_CPPFLAGS $word"],
        [-L*|-l*|-Wl,*], [MPI_LIBS="$MPI_LIBS $word"])
done

AC_MSG_CHECKING([whether MPI-3 programs build])
saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS" LIBS="$MPI_LIBS $LIBS"
AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <mpi.h>]], [[MPI_Count n; return PMPI_Type_size_x(MPI_INT, &n);]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([no working MPI with MPICC="$MPICC"; set MPICC to your MPI's mpicc])])
CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])
])
