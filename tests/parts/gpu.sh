# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The MPI suite on this machine's GPUs, and compute-sanitizer over it.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

relinked() {
    preload='' LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        under_mps 2 "${suite}_linked" sizes fallback
}

# Some driver calls are meant to fail: Shunt finds what works by trying it.
sanitize() {
    SHUNT_HEAP_SIZE=2M preload='' on_gpu 2 compute-sanitizer --tool "$1" --error-exitcode 1 \
        --report-api-errors no --target-processes all env LD_PRELOAD="$build/.libs/libshunt.so" "$suite" "${@:2}"
}

# The bulk movers use shared memory, as only the kernels for datatypes do besides.
sanitize_movers() {
    limited compute-sanitizer --tool "$1" --error-exitcode 1 "$build/bench/movers" brief
}

# The nvls route, with loops in place of the multimem instructions. Its kernels wait for each other.
switchless() {
    SHUNT_ROUTES=nvls,peer SHUNT_HEAP_SIZE=2M SHUNT_EAGER_SIZE=0 SHUNT_BARRIER_TIMEOUT=10s \
        preload=$build/tests/gpu/.libs/libshunt_switchless.so under_mps "$1" "$suite" "${@:2}"
}

# with_mover MOVER COMMAND...: the command succeeds, and on Hopper or later it uses that mover.
with_mover() {
    local major
    major=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -n 1 | cut -d. -f1)
    export SHUNT_MOVER=$1 SHUNT_HEAP_SIZE=2M
    if [[ $1 == plain ]] || ((major < 9)); then
        "${@:2}"
    else
        SHUNT_LOG_LEVEL=info matches "the $1 mover is in use" "${@:2}"
    fi
}

linked_stream_suite() {
    preload='' LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        under_mps 2 "$build/tests/stream/stream_suite" "$@"
}

# On all of the machine's GPUs.
on_own_gpus() {
    local launcher
    read -ra launcher <<<"$MPIEXEC"
    limited "${launcher[@]}" -n "$1" env LD_PRELOAD="$build/.libs/libshunt.so" "${@:2}"
}

if ! has_gpu; then
    skip "the MPI suite on a GPU" "there is none"
    return
fi
harmless_runs "GPU" on_gpu
TEST_RANKS=${TEST_RANKS:-2 4} common_runs "GPU" under_mps
TEST_RANKS=4 whole_suite "GPU" under_mps
check "GPU, without MPS" with SHUNT_HEAP_SIZE=2M SHUNT_EAGER_SIZE=0 on_gpu 3 "$suite" sizes uneven_pieces types memory \
    host_slots ordering fallback device_reset
staging_runs "GPU" under_mps
TEST_TYPES=300 datatype_suite "GPU, under MPS" under_mps 4
SHUNT_MAPPINGS=keep datatype_suite "GPU, mapped" under_mps 3
datatype_suite "GPU, without MPS" on_gpu 3
datatype_runs "GPU" on_gpu
nonblocking_suite "GPU, under MPS" under_mps 4
SHUNT_MAPPINGS=keep nonblocking_suite "GPU, mapped" under_mps 3
nonblocking_suite "GPU, without MPS" on_gpu 3
check "GPU, open calls at random" with TEST_CALLS="${TEST_CALLS:-30000}" TEST_TIME_LIMIT="${TEST_TIME_LIMIT:-400}" \
    under_mps 4 "$suite" open_calls_at_random
check "GPU, the pipelined example" under_mps 4 "$build/examples/cg" 96 pipelined
check "GPU, own kernels" under_mps 4 "$suite" own_kernels
check "GPU, relinked" relinked
check "GPU, the example" under_mps 4 "$build/examples/cg"
check "GPU, counts past 2^31" under_mps 2 "$suite" large
check "GPU, counts past 2^31, mapped" with SHUNT_MAPPINGS=keep under_mps 2 "$suite" large
check "GPU, types of 4 GiB" on_gpu 1 "$suite" types_around_4_gib
check "GPU, contexts and children" on_gpu 2 "$suite" pool_memory_in_another_context isolation
check "GPU, movers" limited "$build/bench/movers" check
for mover in plain bulk cluster2 cluster4 cluster8; do
    check "GPU, mover $mover, MPI calls" with_mover "$mover" with SHUNT_MAPPINGS=keep SHUNT_EAGER_SIZE=0 \
        under_mps 4 "$suite" shapes exchanges types memory symmetric
    check "GPU, mover $mover, block barriers" with_mover "$mover" with SHUNT_LOCKSTEP_BLOCKS=8 switchless 2 sizes exchanges
    check "GPU, mover $mover, stream calls" with_mover "$mover" linked_stream_suite sizes buffers replays
done
if [[ -x $build/examples/fft ]]; then
    check "GPU, the FFT example" under_mps 4 "$build/examples/fft" 50 2
    check "GPU, the FFT example with subarrays" under_mps 4 "$build/examples/fft" 50 2 subarrays
fi
gpus=$(nvidia-smi -L | grep -c '^GPU')
if ((gpus > 1)); then
    TEST_RANKS=$gpus whole_suite "GPU, one for each rank" on_own_gpus
else
    skip "GPU, one for each rank" "there is only one"
fi
check "GPU, random calls" with TEST_CALLS="${TEST_CALLS:-30000}" TEST_TIME_LIMIT="${TEST_TIME_LIMIT:-400}" \
    SHUNT_HEAP_SIZE=2M under_mps 4 "$suite" differential
check "GPU, random calls without MPS" with TEST_CALLS=10000 SHUNT_HEAP_SIZE=2M on_gpu 4 "$suite" differential
check "GPU, switchless nvls, a soak" with TEST_CALLS=20000 switchless 4 soak
check "GPU, switchless nvls, the suite" switchless 3 sizes uneven_pieces any_alignment every_operation \
    private_memory larger_than_the_heap symmetric
check "GPU, switchless nvls, random calls" with TEST_CALLS=3000 switchless 3 differential
# NCCL's kernels wait for each other too.
if has_nccl; then
    for hosts in 2 4; do
        check "GPU, nccl on $hosts hosts" as_hosts "$hosts" under_mps 4 "$suite" sizes uneven_pieces any_alignment every_operation \
            nan_and_signed_zero same_bits_on_all_ranks private_memory larger_than_the_heap unfinished_copies \
            exchanges inside_the_programs_nccl_group
    done
    datatype_suite "GPU, nccl" as_hosts 2 under_mps 4
    check "GPU, nccl, random calls" with TEST_CALLS=1000 SHUNT_NCCL_COMMUNICATORS=32 as_hosts 2 under_mps 4 "$suite" differential
    check "GPU, nccl, progress and a reset" as_hosts 2 under_mps 2 "$suite" messages_progress half_float_extremes device_reset
else
    skip "GPU, nccl" "it needs libnccl.so.2"
fi
if command -v compute-sanitizer >/dev/null; then
    check "GPU, memcheck" sanitize memcheck shapes exchanges types memory symmetric packing halos transposes
    for tool in racecheck synccheck; do
        check "GPU, $tool" sanitize "$tool" sizes any_alignment larger_than_the_heap transposes
        check "GPU, $tool of the movers" sanitize_movers "$tool"
    done
else
    skip "GPU, compute-sanitizer" "it is not installed"
fi
