# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The runs of the MPI suite that the simulated driver and a GPU have in common.

# whole_suite LABEL LAUNCH, where `LAUNCH RANKS PROGRAM...` starts a program under Shunt. The heap
# is small, so that messages are larger than it. A test of a fixed number of ranks is made in the
# first run that has enough. The soak's buffers on more than four ranks exceed the default cache_size.
# No sender leaves early, since time would decide the way of its call.
whole_suite() {
    local ranks previous=0 cache
    for ranks in ${TEST_RANKS:-$(by_tier 3 "2 3 4 8")}; do
        if ((ranks > 4)); then cache=8G; else cache=auto; fi
        check "$1, $ranks ranks" with SHUNT_HEAP_SIZE=2M SHUNT_EAGER_SIZE=0 SHUNT_CACHE_SIZE="$cache" TEST_RANKS_DONE="$previous" \
            "$2" "$ranks" "$build/tests/mpi/suite" late_context \
            shapes exchanges types memory contexts ordering gpu_work fallback layouts errors mismatches symmetric switch soak device_reset
        previous=$ranks
    done
}

# common_runs LABEL LAUNCH: the ranks share a GPU under MPS.
common_runs() {
    local label=$1 launch=$2 suite=$build/tests/mpi/suite
    local -x SHUNT_EAGER_SIZE=0
    SHUNT_MAPPINGS=keep whole_suite "$label, mapped" "$launch"
    check "$label, mapping cache" with SHUNT_MAPPINGS=keep "$launch" 4 "$suite" no_stray_contexts cache mixed_memory larger_than_the_heap
    check "$label, host slots" "$launch" 3 "$suite" host_slots
    check "$label, small cache" with SHUNT_MAPPINGS=keep SHUNT_CACHE_SIZE=64M "$launch" 2 "$suite" cache_has_a_limit
    check "$label, large cache" with SHUNT_CACHE_SIZE=8G "$launch" 2 "$suite" more_is_mapped_on_request
    check "$label, mappings closed" with SHUNT_MAPPINGS=close "$launch" 2 "$suite" mappings_are_closed
    check "$label, no mappings" with SHUNT_MAPPINGS=none "$launch" 3 "$suite" all_through_the_heap
    check "$label, a context of its own" "$launch" 2 "$suite" in_a_context_of_its_own
    check "$label, beside an MPI that maps" with SHUNT_MPI_CUDA_AWARE=yes SHUNT_MAPPINGS=keep \
        "$launch" 2 "$suite" mpi_can_map_a_successor
    check "$label, all mappings" with SHUNT_MPI_CUDA_AWARE=yes SHUNT_MAPPINGS=all \
        "$launch" 2 "$suite" small_allocations_are_mapped
    check "$label, disabled" with SHUNT_DISABLE=1 "$launch" 2 "$suite" disabled
}

# harmless_runs LABEL LAUNCH: the ranks share a GPU, and the settings are the defaults.
harmless_runs() {
    local label=$1 launch=$2 suite=$build/tests/mpi/suite
    check "$label, a kernel that waits, captures and managed memory" "$launch" 4 "$suite" beside_a_kernel_that_waits gpu_work
    check "$label, a capture during the first call" "$launch" 2 "$suite" during_another_threads_capture
    check "$label, freed memory" "$launch" 4 "$suite" large_arrays_are_not_held all_mappings_share_one_budget
    check "$label, first calls" "$launch" 4 "$suite" host_calls
    check "$label, a spawned child that lacks Shunt" with TEST_CHILD_PRELOAD= spawn "$launch"
    check "$label, roomy receives" warns_once "sends 16 bytes .* expects 32" "$launch" 4 "$suite" roomy_receives
    check "$label, roomy receives beside a host rank" "$launch" 2 "$suite" roomy_receives_beside_a_host_rank
    check "$label, reductions that differ" warns_once "with sum.* with max" with SHUNT_EAGER_SIZE=0 "$launch" 2 "$suite" reductions_that_differ
    check "$label, a sum of bytes" warns_once "MPI_BYTE.*BF16" "$launch" 3 "$suite" sum_of_bytes
    check "$label, a sum of bytes on the host" warns_once "MPI_BYTE.*BF16" "$launch" 2 "$suite" sum_of_bytes_on_the_host
    check "$label, types that span allocations" "$launch" 2 "$suite" types_that_span_allocations
    check "$label, a refused call is repeated" "$launch" 2 "$suite" refused_call_is_repeated
    check "$label, eager calls" "$launch" 3 "$suite" eager
}

# staging_runs LABEL LAUNCH. The MPI is taken not to be CUDA-aware, whatever it is.
staging_runs() {
    local label=$1 launch=$2 suite=$build/tests/mpi/suite
    local -x SHUNT_MPI_CUDA_AWARE=no
    check "$label, staged calls" "$launch" 3 "$suite" staged_collectives staged_messages staged_requests staged_local \
        requests_outlive_a_reset
    check "$label, staged requests of collectives" with SHUNT_ROUTES=mpi "$launch" 3 "$suite" every_nonblocking_collective \
        every_persistent_collective null_neighbors_are_left_alone a_communicator_freed_meanwhile
    check "$label, little pinned memory" with SHUNT_STAGING_SIZE=100000 TEST_STAGED_CALLS=20 "$launch" 2 "$suite" \
        thousands_of_requests halos random_staged_collectives random_staged_messages
    check "$label, the stencil example" mentions ", 0 cells differ" "$launch" 4 "$build/examples/stencil" 48 20
}

# nonblocking_suite LABEL COMMAND...: the command starts a program on its ranks.
nonblocking_suite() {
    check "nonblocking, $1" with SHUNT_HEAP_SIZE=1M "${@:2}" "$build/tests/mpi/suite" nonblocking progress_thread open_calls \
        every_nonblocking_collective every_persistent_collective every_collective_beside_other_memory the_thread_survives_a_reset
}

# datatype_suite LABEL COMMAND...: the command starts a program on its ranks. The heap is small, so
# that large calls take several passes.
datatype_suite() {
    check "datatypes, $1" with SHUNT_HEAP_SIZE=1M SHUNT_EAGER_SIZE=0 SHUNT_NCCL_COMMUNICATORS=32 \
        "${@:2}" "$build/tests/mpi/suite" every_blocking_collective datatypes sparse
}

# datatype_runs LABEL LAUNCH: the ranks share a GPU without MPS.
datatype_runs() {
    local label=$1 launch=$2 suite=$build/tests/mpi/suite
    check "$label, tables and rows" with SHUNT_EAGER_SIZE=0 "$launch" 2 "$suite" tables_are_replaced \
        rows_take_the_host_slots arrays_are_reduced_if_the_mpi_does
    check "$label, large types" with SHUNT_MPI_CUDA_AWARE=no "$launch" 1 "$suite" members_share_their_layout \
        memory_follows_the_description too_deep_for_a_layout
    check "$label, senders of gathers and scatters" "$launch" 2 "$suite" sparse_senders_leave_first
    check "$label, an idle rank in a large Gatherv" "$launch" 3 "$suite" an_idle_rank_waits_for_large_blocks
}

# spawn LAUNCH
spawn() {
    TEST_CHILD=$build/tests/mpi/child "$1" 2 "$build/tests/mpi/suite" spawned_child
}

# one_gpu RANKS PROGRAM...: on the simulated driver.
one_gpu() {
    simulate -n "$1" --gpus 1 -- "${@:2}"
}

one_gpu_under_mps() {
    SIM_MPS=1 one_gpu "$@"
}

# spied COMMAND...: a simulated job in which the suite can ask what the library has called.
spied() {
    SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/mpi/.libs/libspy.so" "$@"
}

has_gpu() {
    nvidia-smi -L 2>/dev/null | grep -q '^GPU'
}

# on_gpu RANKS PROGRAM...: on this machine's first GPU, with Shunt or else $preload. Under MPS a
# fault in one process fails all others, so a job that has $mps set gets a daemon of its own.
on_gpu() {
    local launcher visible=${CUDA_VISIBLE_DEVICES:-0}
    read -ra launcher <<<"${mps:+${WITH_MPS:-$tests/../scripts/with-mps}} $MPIEXEC"
    CUDA_VISIBLE_DEVICES=${visible%%,*} TEST_TIME_LIMIT=${TEST_TIME_LIMIT:-120} \
        limited "${launcher[@]}" -n "$1" env LD_PRELOAD="${preload-$build/.libs/libshunt.so}" "${@:2}"
}

under_mps() {
    mps=1 on_gpu "$@"
}

# warns_once PATTERN COMMAND...: the command succeeds, with one warning in all, which matches.
warns_once() {
    local output
    output=$("${@:2}" 2>&1) && [[ $(grep -c 'warning:' <<<"$output") == 1 ]] &&
        grep -qE "warning:.*$1" <<<"$output" && return
    echo "$output"
    return 1
}

# nccl_suite LAUNCH...: what the nccl route can do of the suite.
nccl_suite() {
    SHUNT_ROUTES=nccl SHUNT_HEAP_SIZE=2M SHUNT_NCCL_COMMUNICATORS=32 "$@" "$build/tests/mpi/suite" late_context shapes \
        exchanges every_operation nan_and_signed_zero half_float_extremes memory contexts ordering fallback layouts errors mismatches \
        same_bits_on_all_ranks soak device_reset
}

has_nccl() {
    [[ -z $(LD_PRELOAD=libnccl.so.2 /bin/true 2>&1) ]]
}

# as_hosts HOSTS LAUNCH RANKS PROGRAM...: Shunt and the real NCCL take this machine for so many hosts.
# shellcheck disable=SC2016 # Each rank's shell expands it.
as_hosts() {
    SIM_NODES=$1 SIM_RANKS=$3 NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 SHUNT_ROUTES=nccl SHUNT_HEAP_SIZE=2M \
        SHUNT_NCCL_TIMEOUT=30s SHUNT_BARRIER_TIMEOUT=30s "$2" "$3" \
        sh -c 'NCCL_HOSTID=host$((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} * SIM_NODES / SIM_RANKS)) exec "$@"' sh "${@:4}"
}

# Not a version manager's script, whose every subprocess would load Shunt and the MPI.
python=$(python3 -c 'import sys; print(sys.executable)' 2>/dev/null)

# ./dev installs mpi4py beside the builds. Elsewhere, the system's serves.
with_mpi4py() {
    local packages=$build/../python
    PYTHONPATH=$packages${PYTHONPATH:+:$PYTHONPATH} \
        LD_LIBRARY_PATH=$packages/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

has_mpi4py() {
    with_mpi4py "$python" -c 'import mpi4py' 2>/dev/null
}
