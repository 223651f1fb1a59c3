# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Fortran, Python, sessions, threads, profilers and the wrong MPI: simulated, and on a GPU if there is one.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
library=$build/.libs/libshunt.so
programs=$build/tests/languages
scenarios=$programs/scenarios
profiler=$programs/.libs/libprofiler.so

if nm -D --undefined-only "$library" | grep ompi_mpi_comm_world >/dev/null; then
    own=openmpi other=mpich refusal="built for Open MPI, but .* MPICH;"
else
    own=mpich other=openmpi refusal="built for MPICH, but .* Open MPI;"
fi

# Each is `FUNCTION RANKS PROGRAM...`, and preloads $preload, which is Shunt unless it is set.
on_simulator() {
    SIM_PRELOAD=${preload-$library} one_gpu "$@"
}

on_two_hosts() {
    SHUNT_VOTE_MIN_SIZE=0 simulate -n "$1" --nodes 2 -- "${@:2}"
}

relinked_with() {
    preload='' LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

# reports CALLS COMMAND...: there is one report, and it counts that many offloaded Allreduces.
reports() {
    local output
    output=$(SHUNT_REPORT=1 "${@:2}" 2>&1) && [[ $(grep -c 'Shunt report' <<<"$output") == 1 ]] &&
        [[ $(awk '/^allreduce +(peer|nvls|nccl)/ { calls += $3 } END { print calls }' <<<"$output") == "$1" ]] && return
    echo "$output"
    return 1
}

has_sessions() {
    nm -D --defined-only "$library" | grep MPI_Session_init >/dev/null
}

# mixed_job LAUNCH FORTRAN_PROGRAM: the even ranks are C.
# shellcheck disable=SC2016 # Each rank's shell expands it.
mixed_job() {
    "$1" 3 sh -c 'shift $((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} % 2)); exec "$1" brief' sh "$scenarios" "$2"
}

# The profiler sees the Allreduce on the host, and not the one that is offloaded.
profiled() {
    preload="$library $profiler" prints "profiler: 1 Init, 1 Allreduce, 1 Comm_free" "$1" 2 "$2" brief
}

# only_refuses COMMAND...: the command succeeds, and says nothing but that MPI_Put was refused.
only_refuses() {
    local output
    output=$("$@" 2>&1) && ! grep -v 'MPI_Put failed: this MPI cannot take device memory' <<<"$output"
}

# fortran_runs LABEL LAUNCH
fortran_runs() {
    local binding
    for binding in mpif mpi f08; do
        check "$1, Fortran $binding" with SHUNT_MPI_CUDA_AWARE=no only_refuses "$2" 3 "$programs/fortran_$binding"
        check "$1, Fortran $binding, relinked" reports 2 relinked_with "$2" 2 "$programs/fortran_${binding}_linked" brief
        check "$1, Fortran $binding, Init, Comm_free and Finalize unseen" prints "" "$2" 4 "$programs/fortran_$binding" unseen
    done
    for binding in mpif f08; do
        check "$1, C and Fortran $binding in one job" reports 3 mixed_job "$2" "$programs/fortran_$binding"
        check "$1, Fortran $binding and a profiler" profiled "$2" "$programs/fortran_$binding"
    done
}

# session_runs LABEL LAUNCH
session_runs() {
    check "$1, a session" reports 2 "$2" 3 "$scenarios" one_session
    check "$1, overlapping sessions" reports 4 "$2" 2 "$scenarios" overlapping_sessions
    check "$1, a session within MPI_Init" reports 8 "$2" 2 "$scenarios" session_within_world
    check "$1, MPI_Init within a session" prints "" "$2" 2 "$scenarios" world_within_session
    check "$1, a session ends after a root has left" prints "" "$2" 2 "$scenarios" broadcast_and_end
    if [[ $own == openmpi ]]; then
        check "$1, sessions' groups by turns" "$2" 3 "$scenarios" groups_by_turns
        check "$1, successive sessions" reports 4 "$2" 2 "$scenarios" successive_sessions
    else
        skip "$1, successive sessions" "MPICH 4.0 cannot start again"
    fi
    if [[ -x $programs/fortran_f08 ]]; then
        check "$1, a session in Fortran" reports 2 "$2" 2 "$programs/fortran_f08" session
    fi
}

# language_runs LABEL LAUNCH
language_runs() {
    check "$1, threads" prints "" "$2" 2 "$scenarios" threads
    check "$1, threads that share the heap" with SHUNT_MAPPINGS=none prints "" "$2" 2 "$scenarios" contending_threads
    check "$1, reset before Comm_free" prints "" "$2" 2 "$scenarios" reset
    check "$1, Init, Comm_free and Finalize unseen" reports 12 "$2" 4 "$scenarios" unseen
    check "$1, a profiler" profiled "$2" "$scenarios"
    if [[ -x $programs/fortran_f08 ]]; then
        fortran_runs "$@"
    else
        skip "$1, Fortran" "the build found no Fortran compiler"
    fi
    if has_sessions; then
        session_runs "$@"
    else
        skip "$1, sessions" "this MPI has none"
    fi
    if has_mpi4py; then
        check "$1, mpi4py" with_mpi4py "$2" 3 "$python" "$tests/languages/collectives.py"
    else
        skip "$1, mpi4py" "it is not installed"
    fi
}

# It takes its functions' calls from Shunt, so this program must be one that needs no offloading.
profiler_first() {
    preload="$profiler $library" prints "profiler: 1 Init, 1 Allreduce, 0 Comm_free" \
        on_simulator 2 "$1"
}

# Shunt's Fortran wrappers must call the C functions in a way that the profiler can interpose.
profiler_first_in_fortran() {
    "mpif90.$own" -o "$logs/own_mpif90" "$tests/languages/host_only.F90" && profiler_first "$logs/own_mpif90"
}

# is_refused COMMAND...: it exits with status 1, and says why in one line and nothing else.
is_refused() {
    local output
    output=$(limited env LD_PRELOAD="$library" "$@" 2>&1)
    (($? == 1)) && [[ $output != *$'\n'* && $output =~ $refusal ]] && return
    echo "$output"
    return 1
}

# built_with_other COMPILER SOURCE
built_with_other() {
    "$1.$other" -o "$logs/other_$1" "$2" && is_refused "$logs/other_$1"
}

# Left to itself, the wheel takes Shunt's MPI, which the other's mpiexec cannot start.
launched_by_other() {
    local output
    output=$(limited "mpiexec.$other" -n 2 env LD_PRELOAD="$library" "$python" -c 'from mpi4py import MPI' 2>&1) && return 1
    echo "$output"
    [[ $output =~ $refusal ]]
}

if [[ $tier != quick ]] && has_gpu; then
    language_runs "GPU" on_gpu
    if has_mpi4py && "$python" -c 'import cupy' 2>/dev/null; then
        check "GPU, mpi4py with CuPy" with_mpi4py on_gpu 3 "$python" "$tests/languages/collectives.py" cupy
    else
        skip "GPU, mpi4py with CuPy" "one of them is not installed"
    fi
else
    slow skip "the languages on a GPU" "there is none"
fi
[[ $tier != gpu ]] || return 0

language_runs "simulated" on_simulator
if has_sessions; then
    check "two hosts, overlapping sessions" reports 4 on_two_hosts 4 "$scenarios" overlapping_sessions
    check "two hosts, MPI_Init within a session" prints "" on_two_hosts 4 "$scenarios" world_within_session
fi
if [[ -x $programs/fortran_f08 ]]; then
    check "two hosts, Fortran" reports 2 on_two_hosts 2 "$programs/fortran_f08" brief
fi
if has_mpi4py; then
    check "two hosts, mpi4py" with_mpi4py on_two_hosts 3 "$python" "$tests/languages/collectives.py"
fi
check "two hosts, threads" prints "" on_two_hosts 2 "$scenarios" contending_threads
check "two hosts, reset before Comm_free" prints "" on_two_hosts 2 "$scenarios" reset
check "a profiler ahead of Shunt" profiler_first "$build/tests/mpi/host_only"
if [[ -x $programs/fortran_f08 ]] && command -v "mpif90.$own" >/dev/null; then
    check "a profiler ahead of Shunt, Fortran" profiler_first_in_fortran
fi
if [[ -x $programs/fortran_f08 ]]; then
    check "bad setting stops a Fortran job" mentions 'SHUNT_HEAP_SIZE is "lots"' \
        fails with SHUNT_HEAP_SIZE=lots on_simulator 1 "$programs/fortran_f08"
fi

if command -v "mpicc.$other" >/dev/null; then
    check "the wrong MPI, C" built_with_other mpicc "$tests/mpi/host_only.c"
    if command -v gfortran >/dev/null; then
        check "the wrong MPI, Fortran" built_with_other mpif90 "$tests/languages/host_only.F90"
    fi
    if has_mpi4py; then
        check "the wrong MPI, mpi4py" with_mpi4py is_refused MPI4PY_MPIABI="$other" "$python" -c 'from mpi4py import MPI'
        check "the wrong MPI's launcher, mpi4py" with_mpi4py launched_by_other
    fi
else
    skip "the wrong MPI" "$other is not installed"
fi
