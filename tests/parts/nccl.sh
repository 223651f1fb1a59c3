# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The nccl route, on the simulated driver and a simulated NCCL.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

# A sender that left early would change the route of its call, and the launches in it.
export SHUNT_EAGER_SIZE=0

# apart TEST... and shared TEST...: two hosts of two ranks, with a GPU for each rank or each host.
apart() {
    simulate -n 4 --nodes 2 -- "$suite" "$@"
}

shared() {
    simulate -n 4 --nodes 2 --gpus 1 -- "$suite" "$@"
}

# on_rank_2 NAME=VALUE TEST: as apart, with a variable that only rank 2 has.
# shellcheck disable=SC2016 # Each rank's shell expands it.
on_rank_2() {
    simulate -n 4 --nodes 2 -- sh -c '[ "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}" = 2 ] && export "$0"; exec "$@"' \
        "$1" "$suite" "$2"
}

layouts=("4 2 2" "4 2 1" "7 2 2")
[[ $tier != quick ]] || layouts=("4 2 1")
for layout in "${layouts[@]}"; do
    read -r ranks hosts gpus <<<"$layout"
    check "nccl, $ranks ranks on $hosts hosts of $gpus GPUs" nccl_suite simulate -n "$ranks" --nodes "$hosts" --gpus "$gpus" --
done
check "nccl, on one host" with SHUNT_ROUTES=nccl simulate -n 3 --gpus 2 -- "$suite" sizes exchanges
check "nccl, by default" prints "ok across_hosts_by_default" apart across_hosts_by_default
check "nccl, votes are skipped" apart small_and_host_calls_skip_the_vote
check "nccl, no peer access" with SIM_PEER_ACCESS=0 simulate -n 2 -- "$suite" without_peer_access
check "nccl, its calls" with SHUNT_ROUTES=nccl apart nccl_gets_the_plainest_call
check "nccl, shared GPUs" with SHUNT_ROUTES=nccl shared one_rank_of_a_gpu_runs_nccl
check "nccl, deterministic" with SHUNT_ROUTES=nccl SHUNT_DETERMINISTIC=on apart sizes
slow check "nccl, counts past 2^31" with SHUNT_ROUTES=nccl simulate -n 2 --nodes 2 -- "$suite" large
check "nccl, many communicators" warns_once SHUNT_NCCL_COMMUNICATORS \
    with SHUNT_ROUTES=nccl SHUNT_NCCL_COMMUNICATORS=2 apart communicators_are_shared_and_bounded
check "nccl, in the program's group" with SHUNT_ROUTES=nccl apart inside_the_programs_nccl_group
check "nccl, hidden communicators" warns_once "32 communicators share" shared hidden_communicators_are_bounded
slow check "nccl, a full control block" with SHUNT_ROUTES=nccl simulate -n 4 --nodes 4 -- "$suite" more_boards_than_a_host_has
slow check "nccl, 75 ranks" with SHUNT_HEAP_SIZE=1M simulate -n 75 --nodes 3 --gpus 3 -- "$suite" more_than_72_ranks

check "nccl, missing quietly" prints "ok nccl_is_not_available" with SHUNT_NCCL_LIBRARY=/nowhere apart nccl_is_not_available
check "nccl, missing but asked for" warns_once "cannot load NCCL: /nowhere" \
    with SHUNT_ROUTES=nccl SHUNT_NCCL_LIBRARY=/nowhere apart nccl_is_not_available
check "nccl, another library" warns_once "libc.so.6 has no nccl" \
    with SHUNT_ROUTES=nccl SHUNT_NCCL_LIBRARY=libc.so.6 apart nccl_is_not_available
check "nccl, missing on one rank" warns_once "cannot load NCCL" on_rank_2 SHUNT_NCCL_LIBRARY=/nowhere nccl_is_not_available
check "nccl, no version on one rank" warns_once ncclGetVersion on_rank_2 SIM_FAIL=ncclGetVersion nccl_is_not_available
check "nccl, too old on one rank" warns_once "is NCCL 21705" on_rank_2 SIM_NCCL_VERSION=21705 nccl_is_not_available
check "nccl, two versions" warns_once "22700 here and 22809" on_rank_2 SIM_NCCL_VERSION=22700 nccl_has_two_versions
check "nccl, a context of its own" warns_once "primary context" with SHUNT_ROUTES=nccl apart nccl_needs_the_primary_context

for failure in "ncclGetUniqueId 0 ncclGetUniqueId" "ncclCommInitRankConfig 2 ncclCommInitRankConfig" \
    "ncclAllReduce 2 ncclAllReduce" "ncclAsync 0 NCCL:" "ncclWrongSum 2 known-answer"; do
    read -r call rank words <<<"$failure"
    for machine in apart shared; do
        check "nccl, $call at set-up, $machine" warns_once "$words" \
            with SIM_FAIL="$call" SIM_FAIL_RANK="$rank" "$machine" nccl_cannot_start
    done
done
check "nccl, set-up has a time limit" warns_once SHUNT_NCCL_TIMEOUT \
    with SIM_FAIL=ncclLateInit SIM_FAIL_RANK=2 SHUNT_NCCL_TIMEOUT=300ms apart nccl_cannot_start
check "nccl, no heap" warns_once cuMemCreate with SHUNT_ROUTES=nccl apart relay_cannot_start
for call in ncclGroupStart ncclAllReduce ncclGroupEnd ncclAsync ncclSilence; do
    for machine in apart shared; do
        check "nccl, $call in a call, $machine" with SHUNT_ROUTES=nccl SHUNT_BARRIER_TIMEOUT=1s TEST_FAILURE="$call" \
            "$machine" a_failed_call_is_an_error_everywhere
    done
done
check "nccl, a crew's kernel fails" with SHUNT_ROUTES=nccl TEST_FAILURE=cuLaunchKernel shared a_failed_call_is_an_error_everywhere

unset SHUNT_EAGER_SIZE
