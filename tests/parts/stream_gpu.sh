# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The stream suite on this machine's first GPU, which all ranks share.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/stream/stream_suite

# linked LAUNCH RANKS PROGRAM...: under MPS each rank gets its share of the SMs.
linked() {
    CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=$((100 / $2)) SHUNT_HEAP_SIZE=2M preload=${preload-} \
        LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

launch() {
    linked under_mps "$@"
}

without_mpi_on_gpu() {
    : >"$logs/meeting" && launch "$1" "$suite" --without-mpi "$logs/meeting"
}

if ! has_gpu; then
    skip "the stream suite on a GPU" "there is none"
    return
fi
# Without MPS the ranks take turns, and each wait costs a time slice.
check "GPU stream, no MPS" warns_once MPS linked on_gpu 2 "$suite" a_few_calls
check "GPU stream, no warning under MPS" prints "ok a_few_calls" launch 2 "$suite" a_few_calls
for ranks in 2 4; do
    check "GPU stream, $ranks ranks" with TEST_REPLAYS="${TEST_REPLAYS:-200}" launch "$ranks" "$suite" \
        types sizes buffers gemms replays sequences teams arguments overruns failures
done
check "GPU stream, chunks on a shared GPU" with TEST_CHUNKS=2 launch 2 "$suite" gemms a_peer_never_comes
check "GPU stream, copy engines" with TEST_CHUNKS=2 TEST_REPLAYS="${TEST_REPLAYS:-1000}" \
    preload="$build/tests/gpu/.libs/libshunt_emulated.so" launch 3 "$suite" chunks_beyond_the_heap \
    shards_are_summed_in_rank_order replays a_peer_never_comes gemms
check "GPU stream, a GEMM beside other ranks' packets" with TEST_REPLAYS=40000 launch 4 "$suite" replayed_gemm_beside_packets
check "GPU stream, columns far apart" launch 2 "$suite" columns_2_gib_apart
check "GPU stream, without MPI" without_mpi_on_gpu 4
if has_nccl; then
    check "GPU stream, nccl" with TEST_ROUTE=nccl as_hosts 2 launch 2 "$suite" around_the_packet_limit \
        full_tiny_and_empty_pieces chunk_counts replays a_peer_never_comes
else
    skip "GPU stream, nccl" "it needs libnccl.so.2"
fi
