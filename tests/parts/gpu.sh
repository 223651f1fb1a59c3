# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The MPI suite on this machine's GPUs, and compute-sanitizer over it.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite
read -ra launcher <<<"$MPIEXEC"

real_gpus() {
    limited "${launcher[@]}" -n "$1" env LD_PRELOAD="$build/.libs/libshunt.so" "${@:2}"
}

relinked() {
    LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        limited "${launcher[@]}" -n 2 "${suite}_linked" sizes fallback
}

# Some driver calls are meant to fail: Shunt finds what works by trying it.
memcheck() {
    SHUNT_HEAP_SIZE=2M limited "${launcher[@]}" -n 3 compute-sanitizer --tool memcheck --error-exitcode 1 \
        --report-api-errors no --target-processes all env LD_PRELOAD="$build/.libs/libshunt.so" "$suite" shapes types memory symmetric
}

# The nvls route, with loops in place of the multimem instructions. Its kernels wait for each other.
switchless() {
    SHUNT_ROUTES=nvls,peer SHUNT_HEAP_SIZE=2M SHUNT_BARRIER_TIMEOUT=10s limited "${launcher[@]}" -n "$1" \
        env LD_PRELOAD="$build/tests/gpu/.libs/libshunt_switchless.so" "$suite" "${@:2}"
}

if ! nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    skip "the MPI suite on a GPU" "there is none"
    return
fi
common_runs "GPU" real_gpus
check "GPU, relinked" relinked
check "GPU, the example" real_gpus 4 "$build/examples/cg"
if command -v compute-sanitizer >/dev/null; then
    check "GPU, memcheck" memcheck
else
    skip "GPU, memcheck" "compute-sanitizer is not installed"
fi
if [[ ${CUDA_MPS_PIPE_DIRECTORY-} ]]; then
    check "GPU, switchless nvls, 100,000 calls" with TEST_CALLS=100000 switchless 4 soak
    check "GPU, switchless nvls, the suite" switchless 3 sizes uneven_pieces any_alignment every_operation \
        private_memory larger_than_the_heap symmetric
else
    skip "GPU, switchless nvls" "it needs MPS, with CUDA_MPS_PIPE_DIRECTORY set"
fi
