# SHUNT_FIND_CUDA finds nvcc and the driver's header, and sets NVCC_TARGETS.
AC_DEFUN([SHUNT_FIND_CUDA], [
AC_ARG_VAR([NVCC], [the CUDA compiler, of toolkit 12.4 or later])
AC_ARG_VAR([CUDA_ARCHS], [the GPU architectures to compile for @<:@80 90 100@:>@])
AC_PATH_PROG([NVCC], [nvcc], [], [${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin])
AS_IF([test -z "$NVCC"], [AC_MSG_ERROR([nvcc was not found; set NVCC or CUDA_HOME])])

# nvcc may be a link or a wrapper script, so it is asked where it really is.
cuda_root=`"$NVCC" --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^.. _HERE_=//p' | head -n 1`
cuda_root=${cuda_root%/bin}
for dir in "$cuda_root"/targets/* "$cuda_root"; do
    AS_IF([test -f "$dir/include/cuda.h" && test "$dir" != /usr],
          [CUDA_CPPFLAGS="-isystem $dir/include -isystem $dir/include/cccl"])
done

AC_MSG_CHECKING([for cuda.h of toolkit 12.4 or later])
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <cuda.h>]], [[_Static_assert(CUDA_VERSION >= 12040, "");]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([the CUDA toolkit in $cuda_root is incomplete or too old])])
CPPFLAGS=$saved_CPPFLAGS

# Of the default architectures, an older toolkit gets those that it knows.
AS_IF([test -z "$CUDA_ARCHS"], [
    for arch in 80 90 100; do
        "$NVCC" --list-gpu-code | grep -qx "sm_$arch" && CUDA_ARCHS="$CUDA_ARCHS $arch"
    done])
for arch in $CUDA_ARCHS; do
    NVCC_TARGETS="$NVCC_TARGETS -gencode=arch=compute_$arch,code=sm_$arch"
done
# The driver compiles this PTX for GPUs that are newer than all of those.
NVCC_TARGETS="$NVCC_TARGETS -gencode=arch=compute_90,code=compute_90"
AC_SUBST([NVCC_TARGETS])
AC_SUBST([CUDA_CPPFLAGS])
])
