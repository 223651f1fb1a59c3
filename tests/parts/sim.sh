# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The MPI suite on the simulated driver.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

# Uploads are slow to arrive, so that a call that does not wait for them reads stale data.
own_gpus() {
    SIM_COPY_DELAY_US=50 simulate -n "$1" -- "${@:2}"
}

# A sender that left early would change the way of its call, and the launches and failures in it.
export SHUNT_EAGER_SIZE=0

# Mapped buffers; then the host slots and the heap in phases; then each rank's own kernel.
common_runs "simulated, one GPU under MPS" one_gpu_under_mps
if [[ $tier == quick ]]; then
    check "simulated, one GPU" with SHUNT_HEAP_SIZE=2M one_gpu 3 "$suite" sizes uneven_pieces every_operation memory \
        exchanges ordering device_reset
else
    TEST_RANKS="3 4" whole_suite "simulated, one GPU" one_gpu
fi
TEST_RANKS=$(by_tier 2 "2 3 4") whole_suite "simulated" own_gpus
SHUNT_MAPPINGS=keep TEST_RANKS=4 slow whole_suite "simulated, mapped across GPUs" own_gpus
check "simulated, mapping cache across GPUs" with SHUNT_MAPPINGS=keep own_gpus 3 "$suite" no_stray_contexts \
    one_kernel_per_gpu freed_and_reallocated dead_buffers_are_withdrawn many_buffers
check "simulated, host slots on GPUs of their own" own_gpus 2 "$suite" host_slots
check "simulated, host slots that fail" one_gpu 3 "$suite" a_failed_download_steps_down a_failed_upload_is_an_error_everywhere
for launch in one_gpu one_gpu_under_mps; do
    check "simulated, slow kernels, $launch" with SHUNT_MAPPINGS=keep "$launch" 2 "$suite" slow_kernels_give_way
done
check "simulated, what is mapped by default" one_gpu 2 "$suite" mapped_when_offered_enough one_buffer_too_many

topology=(shapes exchanges memory contexts symmetric late_and_declining_ranks freed_and_reallocated)
check "simulated, 4 ranks on 2 GPUs" with SHUNT_HEAP_SIZE=2M SHUNT_MAPPINGS=keep simulate -n 4 --gpus 2 -- "$suite" "${topology[@]}"
slow check "simulated, 3 ranks on 2 GPUs" with SHUNT_HEAP_SIZE=2M simulate -n 3 --gpus 2 -- "$suite" "${topology[@]}"
TEST_RANKS=3 slow whole_suite "simulated, one GPU under MPS" one_gpu_under_mps
check "simulated, copies by way of the host" simulate -n 3 --gpus 1 -- "$suite" few_bytes_go_round_by_the_host
slow check "simulated, no such copies under MPS" with SIM_MPS=1 simulate -n 3 --gpus 1 -- "$suite" few_bytes_go_round_by_the_host
check "simulated, the kernel for copies" simulate -n 3 --gpus 1 -- "$suite" copies_take_the_copy_kernel
slow check "simulated, 20 ranks on one GPU" simulate -n 20 --gpus 1 -- "$suite" uneven_pieces private_memory
# shellcheck disable=SC2016 # Each rank's shell expands it.
check "simulated, one visible GPU each" with SHUNT_MAPPINGS=keep simulate -n 4 -- \
    sh -c 'CUDA_VISIBLE_DEVICES=${PMI_RANK:-$OMPI_COMM_WORLD_RANK} exec "$@"' sh \
    "$suite" one_kernel_per_gpu sizes private_memory private_memory_on_the_first_rank
check "simulated, no stray contexts on 4 GPUs" simulate -n 4 -- "$suite" no_stray_contexts
slow check "simulated, counts past 2^31" with SHUNT_MAPPINGS=keep simulate -n 2 -- "$suite" large
check "simulated, no peer access" with SIM_PEER_ACCESS=0 SHUNT_NCCL_LIBRARY=none simulate -n 2 -- "$suite" no_peer_access
check "simulated, failing driver calls" with SHUNT_ROUTES=peer SHUNT_MAPPINGS=keep simulate -n 3 -- "$suite" failures
check "simulated, relinked" with SIM_PRELOAD= simulate -n 3 -- "${suite}_linked" sizes fallback
check "simulated, CUDA-aware MPI" with SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/mpi/.libs/libaware.so" \
    simulate -n 3 -- "$suite" declined_calls_are_untouched
check "simulated, MPI declared CUDA-aware" with SHUNT_MPI_CUDA_AWARE=yes \
    simulate -n 2 -- "$suite" declined_calls_are_untouched
for gpus in 1 2; do
    check "simulated, slow copies on $gpus GPUs" with SIM_COPY_DELAY_US=20000 \
        simulate -n 2 --gpus "$gpus" -- "$suite" unfinished_copies pool_memory_in_another_context
done
check "simulated, memory on an unused GPU" simulate -n 2 -- "$suite" memory_on_an_unused_gpu
check "simulated, stale data without the wait for the default stream" matches 'FAIL unfinished_copies.*byte' \
    fails with SHUNT_WAIT_DEFAULT_STREAM=off SIM_COPY_DELAY_US=100000 simulate -n 2 -- "$suite" unfinished_copies
unset SHUNT_EAGER_SIZE

## One kernel on each rank. With more SMs, a kernel has several blocks.

check "simulated, own kernels" with SIM_SMS=4 SHUNT_HEAP_SIZE=1M own_gpus 3 "$suite" own_kernels
slow check "simulated, own kernels under MPS" with SIM_SMS=16 one_gpu_under_mps 3 "$suite" own_kernels
check "simulated, a pipeline resumes" with SIM_SMS=2 own_gpus 3 "$suite" a_pipeline_resumes
slow check "simulated, a stuck default stream" with SHUNT_LATE_AFTER=1s SHUNT_LATE_IS_ERROR=on \
    own_gpus 2 "$suite" a_stuck_default_stream_is_given_up
for name in unlaunched_packets_step_down an_unlaunched_pipeline_steps_down; do
    check "simulated, ${name//_/ }" with SHUNT_ROUTES=peer warns_once "cuLaunchKernel.*go to the MPI" own_gpus 3 "$suite" "$name"
done
check "simulated, the MPI takes large exchanges" with SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/mpi/.libs/libaware.so" \
    one_gpu 2 "$suite" the_mpi_takes_large_exchanges repeats_that_the_mpi_takes_skip_the_vote
check "simulated, a sender beside an MPI that is faster" with SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/mpi/.libs/libaware.so" \
    SHUNT_HEAP_SIZE=1M one_gpu 9 "$suite" a_sender_never_skips_the_vote
