# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Every blocking collective with derived datatypes, on each schedule of the simulated driver.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

# on_machine ROUTES OPTIONS RANKS PROGRAM...: with several SMs, a kernel has several lanes.
on_machine() {
    local options
    read -ra options <<<"$2"
    [[ -z $1 ]] || local -x SHUNT_ROUTES=$1
    SIM_SMS=2 simulate -n "$3" "${options[@]}" -- "${@:4}"
}

datatype_suite "a GPU for each rank" on_machine "" "" 3
datatype_suite "one GPU" on_machine "" "--gpus 1" 3
datatype_suite "NCCL" on_machine nccl "--nodes 2" 3
datatype_suite "NCCL on shared GPUs" on_machine nccl "--nodes 2 --gpus 1" 3
SIM_MPS=1 SHUNT_MAPPINGS=keep slow datatype_suite "mapped, under MPS" on_machine "" "--gpus 1" 4
slow datatype_suite "4 ranks on 2 GPUs" on_machine "" "--gpus 2" 4
slow datatype_suite "a switch" on_machine nvls,peer --nvls 2
slow datatype_suite "a fabric" on_machine nvls,peer "--nodes 2 --nvls --fabric" 4
slow datatype_suite "one rank" on_machine "" "" 1
slow check "datatypes, verified" prints $'ok every_blocking_collective\nok a_neighbor_twice_in_a_graph' \
    with SHUNT_VERIFY=on one_gpu_under_mps 3 "$suite" every_blocking_collective a_neighbor_twice_in_a_graph

datatype_runs "simulated" one_gpu
check "sparse calls across hosts" simulate -n 2 --nodes 2 -- "$suite" sparse_calls_need_named_routes
check "an MPI that reduces arrays" with TEST_MPI_REDUCES_ARRAYS=1 SHUNT_MPI_CUDA_AWARE=no \
    SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/mpi/.libs/libaware.so" \
    one_gpu 2 "$suite" arrays_are_reduced_if_the_mpi_does
check "the benchmark of datatypes" matches '^ +1000 indexed ' \
    one_gpu_under_mps 2 "$build/bench/datatypes" --rounds 1 --largest 32768 --blocks 1000
check "the benchmark of datatypes, one rank" with SIM_LOG_LAUNCHES=1 matches 'launch by rank 0: shunt_pipeline_layouts' \
    one_gpu 1 "$build/bench/datatypes" --rounds 1 --largest 1048576 --blocks 10
