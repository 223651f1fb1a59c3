# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Programs that run under their MPI alone, and so must run under Shunt with default settings.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite
library=$build/.libs/libshunt.so

harmless_runs "simulated" one_gpu

## Host calls

check "host calls, first calls on GPUs of their own" simulate -n 4 -- "$suite" host_calls
check "host calls, first calls across hosts" simulate -n 4 --nodes 2 --fabric -- "$suite" host_calls
check "host calls, Alltoallv across hosts" simulate -n 2 --nodes 2 -- "$suite" alltoallv_waits_for_a_device_call
check "host calls, a root that runs ahead" simulate -n 2 -- "$suite" root_runs_ahead
for hosts in 1 2; do
    check "host calls send nothing, $hosts hosts" spied simulate -n 4 --nodes "$hosts" -- "$suite" host_calls_send_nothing
done
slow check "host calls send nothing, 75 ranks" with SHUNT_HEAP_SIZE=1M spied simulate -n 75 --gpus 3 -- "$suite" many_ranks_send_nothing
check "disabled, it does nothing" with SHUNT_DISABLE=1 spied simulate -n 4 -- "$suite" disabled_does_nothing
check "a spawned child that has Shunt" with TEST_CHILD_PRELOAD="$library" spawn one_gpu

# says_within SECONDS PATTERN COMMAND...: the command, which never ends, prints a match in time.
says_within() {
    local log=$logs/waiting.log job
    timeout "$1" "${@:3}" &>"$log" &
    job=$!
    until grep -qE "$2" "$log" || ! kill -0 $job 2>/dev/null; do sleep 0.1; done
    kill $job 2>/dev/null
    wait $job
    cat "$log" && grep -qE "$2" "$log"
}

# lacks_shunt SECONDS: rank 1 does.
lacks_shunt() {
    local launcher program=$build/tests/mpi/host_only
    read -ra launcher <<<"$MPIEXEC"
    says_within "$1" 'shunt.0.: .* rank 1 .*must have Shunt loaded' \
        "${launcher[@]}" -n 1 env LD_PRELOAD="$library" "$program" : -n 1 "$program"
}

check "a rank without Shunt is named" with SHUNT_LATE_AFTER=1s lacks_shunt 30
slow check "a rank without Shunt is named within a minute" lacks_shunt 60

## Senders that leave early

check "eager calls, GPUs of their own" with SIM_COPY_DELAY_US=50 simulate -n 4 -- "$suite" \
    senders_leave_first kernels_serve_ranks_that_are_there eager_soak
check "eager calls, ordered sums" with SHUNT_DETERMINISTIC=on one_gpu 3 "$suite" ordered_sums_never_go_to_the_mpi
check "eager calls, too many communicators" one_gpu 2 "$suite" rings_run_out
check "eager calls, a CUDA-aware MPI" with SHUNT_MPI_CUDA_AWARE=yes one_gpu 3 "$suite" \
    a_rank_declines_first root_is_hundreds_ahead
check "eager calls, a roomy receive" warns_once "sends 32 bytes .* expects 16384" one_gpu 3 "$suite" late_receive_is_roomy
check "eager calls, reductions that differ" warns_once "with max.* with sum" one_gpu 2 "$suite" late_reduction_differs
check "eager calls, a sender stays away" with SHUNT_LATE_AFTER=2s SHUNT_LATE_IS_ERROR=on one_gpu 3 "$suite" a_sender_stays_away
for setting in TEST_INTS=2049 SHUNT_EAGER_SIZE=0 SHUNT_VERIFY=on SHUNT_ROUTES=mpi SHUNT_ROUTES=nccl SHUNT_BCAST_MIN_SIZE=8; do
    check "no eager calls with $setting" with "$setting" simulate -n 2 -- "$suite" senders_wait
done

## The program's work on its GPU, on the other routes

work=(beside_a_kernel_that_waits gpu_work)
check "GPU work, GPUs of their own" with SIM_COPY_DELAY_US=2000 simulate -n 2 -- "$suite" "${work[@]}"
check "GPU work, nvls" with SHUNT_ROUTES=nvls,peer simulate -n 2 --nvls -- "$suite" "${work[@]}"
check "GPU work, a fabric" with SHUNT_ROUTES=peer simulate -n 2 --nodes 2 --fabric -- "$suite" "${work[@]}"
check "GPU work, nccl" with SHUNT_ROUTES=nccl simulate -n 3 --nodes 2 --gpus 1 -- "$suite" "${work[@]}"
check "GPU work, a capture and a slow upload" with SIM_COPY_DELAY_US=20000 one_gpu 2 "$suite" during_another_threads_capture

## Mappings

check "own GPUs map nothing" simulate -n 4 -- "$suite" all_through_the_heap large_arrays_are_not_held
check "nor does a team in which one rank has its own" simulate -n 3 --gpus 2 -- "$suite" all_through_the_heap

## What MPIs tolerate

check "roomy receives, across hosts" with SHUNT_ROUTES=nccl simulate -n 4 --nodes 2 -- "$suite" roomy_receives
check "types that span neighbours" with SIM_ADJACENT=1 simulate -n 2 -- "$suite" types_that_span_allocations
check "a refused call is repeated, across hosts" simulate -n 2 --nodes 2 -- "$suite" refused_call_is_repeated
