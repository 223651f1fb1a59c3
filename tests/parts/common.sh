# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The runs of the MPI suite that the simulated driver and a GPU have in common.

# whole_suite LABEL LAUNCH, where `LAUNCH RANKS PROGRAM...` starts a program under Shunt. The heap
# is small, so that messages are larger than it. A test of a fixed number of ranks is made in the
# first run that has enough.
whole_suite() {
    local ranks previous=0
    for ranks in ${TEST_RANKS:-2 3 4 8}; do
        check "$1, $ranks ranks" with SHUNT_HEAP_SIZE=2M TEST_RANKS_DONE="$previous" \
            "$2" "$ranks" "$build/tests/mpi/suite" late_context \
            shapes exchanges types memory contexts ordering fallback layouts errors disputes symmetric switch soak device_reset
        previous=$ranks
    done
}

# common_runs LABEL LAUNCH
common_runs() {
    local label=$1 launch=$2 suite=$build/tests/mpi/suite
    whole_suite "$label" "$launch"
    check "$label, mapping cache" "$launch" 4 "$suite" no_stray_contexts cache mixed_memory larger_than_the_heap
    check "$label, small cache" with SHUNT_CACHE_SIZE=64M "$launch" 2 "$suite" cache_has_a_limit
    check "$label, mappings closed" with SHUNT_MAPPINGS=close "$launch" 2 "$suite" mappings_are_closed
    check "$label, no mappings" with SHUNT_MAPPINGS=none "$launch" 3 "$suite" all_through_the_heap
    check "$label, a context of its own" "$launch" 2 "$suite" in_a_context_of_its_own
    check "$label, beside an MPI that maps" with SHUNT_MPI_CUDA_AWARE=yes "$launch" 2 "$suite" mpi_can_map_a_successor
    check "$label, all mappings" with SHUNT_MPI_CUDA_AWARE=yes SHUNT_MAPPINGS=all \
        "$launch" 2 "$suite" small_allocations_are_mapped
    check "$label, disabled" with SHUNT_DISABLE=1 "$launch" 2 "$suite" disabled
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
        exchanges every_operation nan_and_signed_zero half_float_extremes memory contexts ordering fallback layouts errors disputes \
        same_bits_on_all_ranks soak device_reset
}

has_nccl() {
    ldconfig -p | grep libnccl.so.2 >/dev/null
}

# as_hosts HOSTS LAUNCH RANKS PROGRAM...: Shunt and the real NCCL take this machine for so many hosts.
# shellcheck disable=SC2016 # Each rank's shell expands it.
as_hosts() {
    SIM_NODES=$1 SIM_RANKS=$3 NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 SHUNT_ROUTES=nccl SHUNT_HEAP_SIZE=2M \
        SHUNT_NCCL_TIMEOUT=30s SHUNT_BARRIER_TIMEOUT=30s "$2" "$3" \
        sh -c 'NCCL_HOSTID=host$((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} * SIM_NODES / SIM_RANKS)) exec "$@"' sh "${@:4}"
}
