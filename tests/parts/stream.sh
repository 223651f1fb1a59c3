# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The stream suite on the simulated driver, and shunt.h as other compilers see it.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/stream/stream_suite

# on ROUTE "MACHINE" ARGUMENT...: ROUTE is the best that the machine has. The scratch is small, so
# that messages are larger than it.
on() {
    local machine
    read -ra machine <<<"$2"
    TEST_ROUTE=$1 SHUNT_HEAP_SIZE=2M simulate "${machine[@]}" -- "$suite" "${@:3}"
}

watched() {
    SHUNT_CUBLASLT_LIBRARY=$build/tests/stream/.libs/libwatched.so "$@"
}

without_mpi() {
    : >"$logs/meeting" && on "$@" --without-mpi "$logs/meeting"
}

# Not strict: a rank that fails alone frees memory, and the other's import of it rightly fails.
without_mpi_on_a_fabric() {
    : >"$logs/meeting" && TEST_ROUTE=nvls SHUNT_ROUTES=nvls,peer SHUNT_HEAP_SIZE=2M limited "$tests/sim/run" "$build" \
        -n 2 --nodes 2 --fabric --nvls -- "$suite" --without-mpi "$logs/meeting"
}

# compiles COMPILER LANGUAGE STANDARD
compiles() {
    "$1" -x "$2" -std="$3" -Wall -Wextra -pedantic -Werror -fsyntax-only "$tests/../include/shunt.h"
}

check "shunt.h as C99" compiles "${CC:-cc}" c c99
check "shunt.h as C++" compiles "${CXX:-c++}" c++ c++11
check "stream, the simulator's rules" limited "$tests/sim/run" "$build" -n 1 -- "$suite" simulator

check "stream, peer, 2 ranks" on peer "-n 2" made_before_the_driver_starts types sizes buffers gemms replays \
    sequences teams arguments overruns failures a_dead_rank_sends_nothing
slow check "stream, peer, 3 ranks" on peer "-n 3" sizes buffers gemms sequences splits a_peer_never_comes \
    linked_messages_in_one_order
check "stream, peer, 4 ranks" on peer "-n 4" full_tiny_and_empty_pieces replays alternating_streams splits
check "stream, nvls" with SHUNT_ROUTES=nvls,peer on nvls "-n 2 --nvls" around_the_packet_limit eager_calls_between_replays
check "stream, nvls, failures" with SHUNT_ROUTES=nvls,peer on nvls "-n 2 --nvls" failures
slow check "stream, nvls first" with SHUNT_ROUTES=nvls,peer on nvls "-n 3 --nvls" \
    every_reduction sizes buffers chunk_counts
check "stream, fabric" on peer "-n 4 --nodes 2 --fabric" eager_calls_between_replays splits
check "stream, fabric and nvls" on nvls "-n 5 --nodes 2 --fabric --nvls" alternating_streams
check "stream, nccl across hosts" on nccl "-n 3 --nodes 2" types around_the_packet_limit full_tiny_and_empty_pieces \
    buffers gemms sequences arguments overruns failures
check "stream, nccl on request" with SHUNT_ROUTES=nccl on nccl "-n 4" replays splits
check "stream, where MPI calls go to the MPI" with SHUNT_ROUTES=mpi on nccl "-n 2 --nodes 2" a_few_calls
check "stream, nccl and determinism" with SHUNT_DETERMINISTIC=1 on nccl "-n 2 --nodes 2" nccl_is_not_deterministic
check "stream, nccl on a shared GPU" on nccl "-n 4 --nodes 2 --gpus 1" nccl_cannot_share_a_gpu
slow check "stream, without MPI" without_mpi peer "-n 4"
check "stream, without MPI, nvls" with SHUNT_ROUTES=nvls,peer without_mpi nvls "-n 2 --nvls"
check "stream, without MPI, fabric and nvls" without_mpi_on_a_fabric
check "stream, without MPI, nccl" with SHUNT_ROUTES=nccl without_mpi nccl "-n 3"
check "stream, copy engines" with TEST_CHUNKS=2 on peer "-n 3" gemms replays sequences a_peer_never_comes
check "stream, copy engines, failures" with TEST_CHUNKS=2 on peer "-n 2" a_gemm_fails a_copy_fails
check "stream, copy engines, slow copies" with SIM_DEVICE_COPY_DELAY_US=5000 on peer "-n 3" chunks_beyond_the_heap
check "stream, copy engines, whole shards" with SIM_DEVICE_COPY_DELAY_US=200000 watched on peer "-n 4" \
    symmetric_shards_are_pulled_whole shards_are_summed_in_rank_order
check "stream, copy engines, an allreduce of whole shards" with SIM_DEVICE_COPY_DELAY_US=50000 watched on peer "-n 4" \
    an_allreduce_pulls_whole_shards
check "stream, copy engines, shards that share a GEMM" with SIM_DEVICE_COPY_DELAY_US=200000 watched on peer "-n 4" \
    shards_share_gemms_on_a_fast_link
check "stream, the choice of transport" watched on peer "-n 2" copy_engines_move_long_transfers what_cannot_gain_is_not_cut \
    a_repeated_gemm_spares_the_heuristic kernels_move_a_shard_beyond_the_heap
check "stream, chunks on a shared GPU" with SIM_MPS=1 watched on peer "-n 2 --gpus 1" chunks_keep_their_order \
    a_shared_gpu_overlaps_only_on_request chunk_counts
check "stream, a part of a GPU" with SIM_MPS=1 SIM_PARTITIONED=1 on peer "-n 2" every_type_and_transpose
check "stream, a part of a GPU, without pairs" with SIM_MPS=1 SIM_PARTITIONED=2 on peer "-n 2" every_type_and_transpose
check "stream, chunks on nccl" watched on nccl "-n 2 --nodes 2" any_budget_overlaps_on_nccl
check "stream, columns far apart" on peer "-n 2" columns_2_gib_apart
check "stream, no cuBLASLt" with SHUNT_CUBLASLT_LIBRARY=/nowhere on peer "-n 2" cublaslt_is_missing
mkdir -p "$build/nowhere" && : >"$build/nowhere/libcublasLt.so.12"
check "stream, the cuBLASLt of an older driver" with SIM_DRIVER_VERSION=12080 \
    LD_LIBRARY_PATH="$build/nowhere${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" on peer "-n 2" cublaslt_is_missing
check "stream, a shared GPU" warns_once MPS on peer "-n 3 --gpus 2" a_few_calls
check "stream, a shared GPU under MPS" prints "ok a_few_calls" with SIM_MPS=1 on peer "-n 3 --gpus 2" a_few_calls
