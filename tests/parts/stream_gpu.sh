# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The stream suite on this machine's first GPU, which all ranks share.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/stream/stream_suite
read -ra launcher <<<"$MPIEXEC"

# launch RANKS PROGRAM...: under MPS each rank gets its share of the SMs.
launch() {
    local visible=${CUDA_VISIBLE_DEVICES:-0}
    CUDA_VISIBLE_DEVICES=${visible%%,*} CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=$((100 / $1)) SHUNT_HEAP_SIZE=2M \
        LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        limited "${launcher[@]}" -n "$1" "${@:2}"
}

on_gpu() {
    launch "$1" "$suite" "${@:2}"
}

on_gpu_without_mpi() {
    : >"$logs/meeting" && on_gpu "$1" --without-mpi "$logs/meeting"
}

if ! nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    skip "the stream suite on a GPU" "there is none"
    return
fi
# Without MPS the ranks take turns, and each wait costs a time slice.
if [[ -z ${CUDA_MPS_PIPE_DIRECTORY-} ]]; then
    check "GPU stream, no MPS" warns_once MPS on_gpu 2 a_few_calls
    skip "GPU stream, the whole suite" "it needs MPS, with CUDA_MPS_PIPE_DIRECTORY set"
    return
fi
for ranks in 2 4; do
    check "GPU stream, $ranks ranks, calls" on_gpu "$ranks" types sizes buffers gemms
    check "GPU stream, $ranks ranks, teams" on_gpu "$ranks" sequences teams arguments overruns failures
    check "GPU stream, $ranks ranks, 1,000 replays" with TEST_REPLAYS=1000 on_gpu "$ranks" replays
done
check "GPU stream, columns far apart" on_gpu 2 columns_2_gib_apart
check "GPU stream, without MPI" on_gpu_without_mpi 4
check "GPU stream, no warning under MPS" prints "ok a_few_calls" on_gpu 2 a_few_calls
if has_nccl; then
    check "GPU stream, nccl" with TEST_ROUTE=nccl as_hosts 2 launch 2 "$suite" around_the_packet_limit \
        full_tiny_and_empty_pieces chunk_counts replays a_peer_never_comes
else
    skip "GPU stream, nccl" "it needs libnccl.so.2"
fi
