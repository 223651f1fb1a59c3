# SHUNT_ASK_MPICC(WRAPPER) sets mpi_cppflags and mpi_libs to what it shows, and mpi_family to the
# family of that mpi.h, as in src/pmpi/family.h, or to nothing if there is no such header.
AC_DEFUN([SHUNT_ASK_MPICC], [
mpi_cppflags= mpi_libs=
for word in `$1 -show 2>/dev/null`; do
    AS_CASE([$word],
        [-I/usr/include], [],
        [-I*], [mpi_cppflags="$mpi_cppflags -isystem ${word@%:@-I}"],
        [-D*], [mpi_cppflags="$mpi_cppflags $word"],
        [-L*|-l*|-Wl,*], [mpi_libs="$mpi_libs $word"])
done
printf '%s\n' '@%:@include <mpi.h>' '@%:@if defined MPI_ABI_VERSION' 'family abi' '@%:@elif defined OPEN_MPI' 'family openmpi' \
    '@%:@elif defined MPICH_VERSION' 'family mpich' '@%:@else' 'family other' '@%:@endif' >conftest.c
mpi_family=`$CC -E -P $CPPFLAGS $mpi_cppflags conftest.c 2>&AS_MESSAGE_LOG_FD | sed -n 's/^family //p'`
rm -f conftest.c
])

# SHUNT_FIND_MPI sets MPI_CPPFLAGS and MPI_LIBS from the wrapper MPICC, so that only the code that
# needs the MPI sees it. A wrapper that cannot show its flags, such as Cray's, is given as CC.
AC_DEFUN([SHUNT_FIND_MPI], [
AC_ARG_VAR([MPICC], [the C compiler wrapper of the MPI that libshunt.so is linked with])
AC_CHECK_PROGS([MPICC], [mpicc.mpich mpicc])
SHUNT_ASK_MPICC([$MPICC])
AC_SUBST([MPI_CPPFLAGS], [$mpi_cppflags])
AC_SUBST([MPI_LIBS], [$mpi_libs])
AC_SUBST([MPI_FAMILY], [$mpi_family])

AC_MSG_CHECKING([whether MPI-3 programs build])
saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS" LIBS="$MPI_LIBS $LIBS"
AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <mpi.h>]], [[MPI_Count n; return PMPI_Type_size_x(MPI_INT, &n);]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([no working MPI with MPICC="$MPICC"; set MPICC to your MPI's mpicc])])
CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
AS_VAR_SET([MPI_CPPFLAGS_$MPI_FAMILY], [$MPI_CPPFLAGS])
SHUNT_FIND_OTHER_MPIS
])

# The first wrapper of each family counts, and only its headers are used.
AC_DEFUN([SHUNT_FIND_OTHER_MPIS], [
AC_ARG_VAR([OTHER_MPICCS], [the wrappers of more MPIs for 'shunt run' to serve, or 'no' @<:@those on PATH@:>@])
AC_MSG_CHECKING([for other families of MPIs])
for wrapper in ${OTHER_MPICCS:-mpicc mpicc.mpich mpicc.openmpi mpicc_abi}; do
    test "$wrapper" = no && continue
    SHUNT_ASK_MPICC([$wrapper])
    AS_IF([test -z "$mpi_family" || test "$mpi_family" = other || test -z "$mpi_libs"],
          [test -z "$OTHER_MPICCS" && continue
           AC_MSG_ERROR([$wrapper, in OTHER_MPICCS, is no wrapper of MPICH's ABI, of Open MPI or of the standard ABI])])
    AS_CASE([" $MPI_FAMILY $OTHER_FAMILIES "], [*" $mpi_family "*], [continue])
    OTHER_FAMILIES="$OTHER_FAMILIES $mpi_family"
    AS_VAR_SET([MPI_CPPFLAGS_$mpi_family], [$mpi_cppflags])
done
AC_MSG_RESULT([${OTHER_FAMILIES:-none}])
AC_SUBST([OTHER_FAMILIES])
AC_SUBST([MPI_CPPFLAGS_mpich])
AC_SUBST([MPI_CPPFLAGS_openmpi])
AC_SUBST([MPI_CPPFLAGS_abi])
AC_SUBST([MPI_CPPFLAGS_other])
])
