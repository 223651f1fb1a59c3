# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# A Shunt that was built with one version of an MPI, under another with the same soname.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

# Of Open MPI 5, as conda-forge has it in the folder that TEST_OPENMPI_5 names.
built_with_5_runs_under_4() {
    local other=$logs/libshunt_for_5.so cuda inih
    read -ra cuda < <(sed -n 's/^CUDA_CPPFLAGS = //p' "$build/Makefile")
    read -ra inih < <(sed -n 's/^INIH_LIBS = //p' "$build/Makefile")
    "${CC:-cc}" -shared -fPIC -std=c11 -D_GNU_SOURCE -I"$tests/../src" -I"$tests/../include" -I"$TEST_OPENMPI_5/include" \
        "${cuda[@]}" "$tests"/../src/pmpi/{,datatype/}*.c "$build/src/.libs/libcore.a" "${inih[@]}" \
        -L"$TEST_OPENMPI_5/lib" -lmpi -Wl,-z,now -o "$other" &&
        SIM_PRELOAD=$other one_gpu 2 "$suite" sizes every_operation fallback
}

if ! "$MPIEXEC" --version 2>&1 | grep -E '(OpenRTE|Open MPI)\) 4\.' >/dev/null; then
    skip "built with Open MPI 5, run under 4.1" "the MPI is not Open MPI 4"
elif [[ ! -f ${TEST_OPENMPI_5-}/include/mpi.h ]]; then
    skip "built with Open MPI 5, run under 4.1" "TEST_OPENMPI_5 names no installation"
else
    check "built with Open MPI 5, run under 4.1" built_with_5_runs_under_4
fi
