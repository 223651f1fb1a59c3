# shellcheck shell=bash disable=SC2154,SC2016 # Sourced by tests/run. make and the ranks' shells expand what is quoted.
# One build under five MPIs, by `shunt run`. ./dev test-mpis has built it with the headers of MPICH
# 4.0 and of Open MPI 5, so that one library meets a newer version and the other an older one.

shunt=$build/shunt
python=$(python3 -c 'import sys; print(sys.executable)')
export MPICH_CC=${CC:-cc} OMPI_CC=${CC:-cc} PYTHONPATH=$build/../python

# Only the driver is simulated, since the simulated hosts are built for one MPI.
launch() {
    local world status=0
    world=$(mktemp) || return
    limited "$launcher" -n "$1" env SIM_WORLD="$world" SIM_RANKS="$1" SIM_GPUS="$1" SIM_STRICT=1 \
        LD_LIBRARY_PATH="$build/tests/sim/.libs:$folder" "$shunt" "${@:2}" || status=$?
    rm -f "$world"
    return $status
}

build_suite() {
    local cuda sources
    read -ra cuda < <(sed -n 's/^CUDA_CPPFLAGS = //p' "$build/Makefile")
    read -ra sources < <(make -s -C "$build" --eval 'list: ; @echo $(call sources_of,$(tests_mpi_suite_SOURCES))' list)
    cd "$build" && "$wrapper" -std=c11 -D_GNU_SOURCE -I"$tests/.." -I"$tests/../src" -I"$tests/../include" "${cuda[@]}" \
        "${sources[@]}" tests/sim/.libs/libcuda.so -pthread -lm -Wl,-rpath,"$folder" -o "$suite"
}

# under NAME WRAPPER LAUNCHER FOLDER FAMILY
under() {
    local name=$1 wrapper=$2 launcher=$3 folder=$4 suite=$logs/suite_${1//[^A-Za-z0-9]/_}
    local -x SHUNT_HEAP_SIZE=2M
    check "$name, the suite builds" build_suite
    check "$name, the choice" mentions "shunt/$5/libshunt.so.0" launch 1 run --verbose "$suite" sizes
    check "$name, blocking calls" with SHUNT_EAGER_SIZE=0 launch 3 run "$suite" sizes every_operation exchanges fallback \
        every_blocking_collective
    check "$name, requests" launch 2 run "$suite" every_nonblocking_collective every_persistent_collective \
        every_completion_call halos
    check "$name, behind env" prints "ok sizes" launch 2 run env A=1 "$suite" sizes
    if [[ $5 == abi ]]; then
        check "$name, by LD_PRELOAD" matches '^Shunt .*/abi/' with LD_PRELOAD="$folder/libmpi_abi.so.1" "$shunt" info
        return
    fi
    check "$name, through a script" prints "ok sizes" with SUITE="$suite" launch 2 run sh -c '"$SUITE" sizes'
    check "$name, mpi4py" with MPI4PY_MPIABI="$5" launch 3 run "$python" "$tests/languages/collectives.py"
    check "$name, the command's own MPI" matches "^MPI +$name" launch 1 info
    check "$name, a benchmark" matches ' peer ' launch 2 bench -c allreduce -s 1K --time 1ms
}

if [[ ! -f ${TEST_OPENMPI_5-}/include/mpi.h || ! -f ${TEST_MPICH_5-}/include/mpi.h ]]; then
    skip "five MPIs" "TEST_OPENMPI_5 or TEST_MPICH_5 names no installation"
    return
fi
under "MPICH 4.0" mpicc.mpich mpiexec.mpich "$build/../python/lib" mpich
under "MPICH 5" "$TEST_MPICH_5/bin/mpicc" "$TEST_MPICH_5/bin/mpiexec" "$TEST_MPICH_5/lib" mpich
under "Open MPI v4.1" mpicc.openmpi mpiexec.openmpi /usr/lib openmpi
under "Open MPI v5" "$TEST_OPENMPI_5/bin/mpicc" "$TEST_OPENMPI_5/bin/mpiexec" "$TEST_OPENMPI_5/lib" openmpi
under "the standard ABI" "$TEST_MPICH_5/bin/mpicc_abi" "$TEST_MPICH_5/bin/mpiexec" "$TEST_MPICH_5/lib" abi
