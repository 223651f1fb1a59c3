# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Nonblocking and persistent collectives, on the simulated driver.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

own_gpus() {
    simulate -n "$1" -- "${@:2}"
}

nonblocking_suite "a GPU for each rank" own_gpus 3
slow nonblocking_suite "one GPU" one_gpu 3
SHUNT_MAPPINGS=keep slow nonblocking_suite "mapped, under MPS" one_gpu_under_mps 4
check "nonblocking, one rank" one_gpu 1 "$suite" open_calls every_completion_call an_inactive_request
check "nonblocking, a first call on a shared GPU" one_gpu 2 "$suite" starts_never_wait a_call_advances_by_itself
check "nonblocking, host calls start no thread" one_gpu 2 "$suite" host_calls_start_no_thread
check "nonblocking, earlier copies" with SIM_COPY_DELAY_US=50000 one_gpu 2 "$suite" a_call_follows_only_earlier_work
check "nonblocking, freed buffers" one_gpu 2 "$suite" a_call_closes_no_mapping
check "nonblocking, a full ring" with SHUNT_DETERMINISTIC=1 one_gpu 3 "$suite" a_deterministic_sum_waits_for_room
check "nonblocking, a large Gatherv" one_gpu 3 "$suite" a_small_sender_waits_for_large_blocks
check "nonblocking, a request freed in MPI_Finalize" matches '^freed' one_gpu 2 "$suite" a_request_freed_in_finalize
check "nonblocking, across hosts" simulate -n 2 --nodes 2 -- "$suite" across_hosts_a_start_is_staged
check "nonblocking, without a heap" with SIM_FAIL=cuMemCreate SHUNT_LOG_LEVEL=error own_gpus 2 "$suite" without_a_route
check "nonblocking, behind a profiler" with SIM_PRELOAD="$build/tests/languages/.libs/libprofiler.so $build/.libs/libshunt.so" \
    one_gpu 2 "$suite" behind_a_profiler
check "nonblocking, where the MPI is faster" with SHUNT_MPI_CUDA_AWARE=yes SHUNT_MAPPINGS=none \
    SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/mpi/.libs/libaware.so" one_gpu 2 "$suite" a_large_exchange_leads_to_the_mpi
check "nonblocking, the report" matches '^iallreduce +peer +[1-9]' \
    with SHUNT_REPORT=1 one_gpu 2 "$build/examples/cg" 12 pipelined
check "nonblocking, the report counts starts" matches '^start +peer +6 ' with SHUNT_REPORT=1 one_gpu 2 "$suite" an_inactive_request
