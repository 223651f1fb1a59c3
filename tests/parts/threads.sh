# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Calls from several threads at once, on every route. ./dev test-thread runs them under TSan.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"

# A sender that left early would change the route of its call, and the launches in it.
export SHUNT_EAGER_SIZE=0

threaded=("$build/tests/mpi/suite" threads_at_random threads_in_opposite_orders during_another_threads_capture)
export SHUNT_HEAP_SIZE=2M
check "threads, peer" simulate -n 3 --gpus 2 -- "${threaded[@]}"
check "threads, one GPU" simulate -n 3 --gpus 1 -- "${threaded[@]}"
check "threads, mapped under MPS" with SHUNT_MAPPINGS=keep SIM_MPS=1 simulate -n 2 --gpus 1 -- "${threaded[@]}"
check "threads, nvls" with SHUNT_ROUTES=nvls,peer simulate -n 2 --nvls -- "${threaded[@]}"
check "threads, nccl" with SHUNT_ROUTES=nccl simulate -n 3 --nodes 2 --gpus 1 -- "${threaded[@]}"
check "threads, staged requests" simulate -n 2 -- "$build/tests/mpi/suite" requests_in_threads a_freed_receive_beside_another_thread
check "threads, open calls" simulate -n 3 --gpus 2 -- "$build/tests/mpi/suite" open_calls a_call_advances_by_itself
check "threads, open calls that are mapped" with SHUNT_MAPPINGS=keep SIM_MPS=1 SHUNT_EAGER_SIZE=8K \
    simulate -n 2 --gpus 1 -- "$build/tests/mpi/suite" open_calls a_sender_leaves_early
check "threads, reported" with SHUNT_REPORT=1 SHUNT_VERIFY=on simulate -n 2 -- "${threaded[@]}"
for gpus in 1 2; do
    check "threads, a freed buffer is still mapped, on $gpus GPUs" \
        with SHUNT_MAPPINGS=keep SIM_MPS=1 simulate -n 2 --gpus "$gpus" -- "$build/tests/mpi/suite" successor_of_a_held_mapping
done
slow check "threads, a freed buffer stays mapped" warns_once CUDA_ERROR_ALREADY_MAPPED \
    with SHUNT_MAPPINGS=keep SIM_MPS=1 simulate -n 2 --gpus 1 -- "$build/tests/mpi/suite" successor_of_a_mapping_held_for_good
unset SHUNT_HEAP_SIZE

unset SHUNT_EAGER_SIZE
