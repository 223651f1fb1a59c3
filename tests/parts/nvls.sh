# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Multicast and multi-node NVLink on the simulated driver.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

# A sender that left early would change the route of its call, and the launches in it.
export SHUNT_EAGER_SIZE=0

# Each is `FUNCTION RANKS PROGRAM...`.
one_switch() {
    simulate -n "$1" --nvls -- "${@:2}"
}

two_hosts() {
    simulate -n "$1" --nodes 2 --nvls --fabric -- "${@:2}"
}

forced_one_switch() {
    SHUNT_ROUTES=nvls,peer one_switch "$@"
}

# The hosts of the first ranks depend on how many there are in all, so no test is a repeat.
forced_two_hosts() {
    TEST_RANKS_DONE=0 SHUNT_ROUTES=nvls,peer two_hosts "$@"
}

for machine in one_switch two_hosts; do
    label="nvls, ${machine/_/ }"
    TEST_RANKS=${TEST_RANKS:-$(by_tier 2 "2 3 4 8")} whole_suite "$label" "forced_$machine"
    check "$label, default rules" "$machine" 5 "$suite" default_rules
    slow check "$label, 512 MiB pages" with SIM_MULTICAST_MIB=512 SHUNT_HEAP_SIZE=2M \
        "forced_$machine" 4 "$suite" sizes larger_than_the_heap symmetric
    slow check "$label, many communicators on two slots" with SIM_SLOTS=2 "forced_$machine" 4 "$suite" cache
    slow check "$label, many communicators on 128 slots" with SIM_SLOTS=128 "forced_$machine" 4 "$suite" many_communicators
    check "$label, deterministic" with SHUNT_DETERMINISTIC=on "forced_$machine" 4 "$suite" \
        same_bits_on_all_ranks every_operation
    check "$label, time limit" with SHUNT_BARRIER_TIMEOUT=2s "forced_$machine" 3 "$suite" barrier_has_a_time_limit
    for call in cuMulticast{Create,AddDevice,BindMem}; do
        check "$label, $call fails" warns_once "$call: CUDA_ERROR_SYSTEM_NOT_READY.*fabric manager" \
            with SIM_FAIL="$call" SIM_FAIL_ERROR=802 "$machine" 5 "$suite" steps_down_to_peer
    done
    for call in cuMulticast{AddDevice,BindMem}; do
        check "$label, $call fails on rank 2" warns_once "$call: CUDA_ERROR_OUT_OF_MEMORY" \
            with SIM_FAIL="$call" SIM_FAIL_RANK=2 "$machine" 5 "$suite" steps_down_to_peer
    done
    check "$label, wrong sums" warns_once "known-answer check: a sum is wrong" \
        with SIM_SWITCH_FAULT=1 "$machine" 5 "$suite" steps_down_to_peer
done

check "nvls, lost barrier signals" warns_once "known-answer check: a barrier timed out" \
    with SIM_SWITCH_FAULT=3 SHUNT_BARRIER_TIMEOUT=5s one_switch 5 "$suite" steps_down_to_peer
check "nvls, a switch with its own rule for NaN" with SIM_SWITCH_FAULT=2 forced_one_switch 2 "$suite" half_float_extremes
check "nvls, slots run out quietly" prints "ok slots_run_out" with SIM_SLOTS=2 forced_one_switch 4 "$suite" slots_run_out
check "nvls, allocations outnumber slots" prints "ok allocations_outnumber_slots" \
    with SIM_SLOTS=3 forced_one_switch 4 "$suite" allocations_outnumber_slots
for routes in nvls nvls,peer; do
    slow check "$routes, a fault in set-up" with SHUNT_ROUTES=$routes SHUNT_BARRIER_TIMEOUT=1s one_switch 2 "$suite" \
        fault_in_set_up_is_an_error_everywhere
done
slow check "nvls, a late kernel" with SHUNT_BARRIER_TIMEOUT=1s forced_one_switch 2 "$suite" late_kernel_is_no_success
check "nvls, a context of its own" forced_one_switch 2 "$suite" in_a_context_of_its_own
check "nvls alone" with SHUNT_ROUTES=nvls one_switch 2 "$suite" nvls_or_nothing
slow check "nvls, 20 ranks" forced_one_switch 20 "$suite" uneven_pieces
check "nvls, fabric handles on one host" with SHUNT_ROUTES=nvls,peer simulate -n 3 --nvls --fabric -- "$suite" sizes symmetric
check "nvls, fabric handles refused on one rank of one host" prints "ok sizes" with SHUNT_ROUTES=nvls,peer \
    SIM_FAIL=cuMemImportFromShareableHandle SIM_FAIL_RANK=2 SIM_FAIL_NTH=1 simulate -n 3 --nvls --fabric -- "$suite" sizes
check "nvls asked for without a switch" warns_once "does not support multicast" \
    with SHUNT_ROUTES=nvls,peer simulate -n 2 -- "$suite" steps_down_to_peer
check "nvls asked for on a shared GPU" warns_once "ranks share a GPU" \
    with SHUNT_ROUTES=nvls,peer simulate -n 4 --gpus 2 --nvls -- "$suite" steps_down_to_peer

slow check "fabric without a switch" with SHUNT_ROUTES=peer SHUNT_HEAP_SIZE=2M simulate -n 5 --nodes 3 --fabric -- \
    "$suite" sizes uneven_pieces memory same_offsets_need_no_copy soak
check "fabric, votes are skipped" simulate -n 2 --nodes 2 --fabric -- "$suite" small_and_host_calls_skip_the_vote
for call in cuMemCreate cuMemExportToShareableHandle cuMemImportFromShareableHandle cuMemMap cuMemSetAccess; do
    for rank in "" 2; do
        check "fabric, $call fails${rank:+ on rank $rank}" warns_once "$call: CUDA_ERROR_NOT_PERMITTED.*IMEX" \
            with SIM_FAIL="$call" SIM_FAIL_RANK="$rank" SIM_FAIL_ERROR=800 two_hosts 4 "$suite" steps_down_to_nccl
    done
done
check "fabric, wrong memory" warns_once "fabric mapping failed its known-answer check" \
    with SIM_WRONG_FABRIC_MEMORY=1 two_hosts 4 "$suite" steps_down_to_nccl
check "fabric, lost barrier signals" warns_once "the fabric failed its known-answer check" \
    with SIM_SWITCH_FAULT=4 SHUNT_BARRIER_TIMEOUT=200ms two_hosts 4 "$suite" fabric_is_not_trusted
check "fabric, two cliques" prints "ok steps_down_to_nccl" with SIM_CLIQUES=2 two_hosts 4 "$suite" steps_down_to_nccl
check "fabric, not yet registered" prints "ok steps_down_to_nccl" with SIM_FABRIC_STATE=2 two_hosts 4 "$suite" steps_down_to_nccl
check "fabric, shared GPUs" with SHUNT_ROUTES=nvls,peer,nccl simulate -n 4 --nodes 2 --gpus 1 --nvls --fabric -- \
    "$suite" shared_gpus_take_nccl
check "no fabric" simulate -n 4 --nodes 2 --nvls -- "$suite" steps_down_to_nccl unmappable_is_ordinary_memory

unset SHUNT_EAGER_SIZE
