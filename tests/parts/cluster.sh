# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# What real clusters have: PCIe, Slurm, bound ranks, InfiniBand and older MPIs.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite
stream_suite=$build/tests/stream/stream_suite

# A sender that left early would change the route of its call, and the launches in it.
export SHUNT_EAGER_SIZE=0

# Every strict run checks that the library's memory is fit for RDMA where the GPU has that.
check "a GPU without RDMA" with SIM_RDMA=0 simulate -n 2 -- "$suite" private_memory symmetric

for mappings in auto keep; do
    check "peer access that corrupts, mappings $mappings" warns_once "known-answer check" \
        with SIM_PEER_FAULT=1 SHUNT_MAPPINGS=$mappings simulate -n 3 -- "$suite" without_peer_access
done
check "peer access that corrupts, shared GPUs" warns_once "known-answer check" \
    with SIM_PEER_FAULT=1 SIM_MPS=1 SHUNT_NCCL_LIBRARY=none simulate -n 4 --gpus 2 -- "$suite" no_peer_access
check "peer access that corrupts, a stream team" warns_once "known-answer check" \
    with SIM_PEER_FAULT=1 TEST_ROUTE=nccl simulate -n 2 -- "$stream_suite" a_few_calls

check "across a host bridge, nccl comes first" prints "ok without_peer_access" \
    with SIM_NVLINK=0 simulate -n 2 -- "$suite" without_peer_access
check "across a host bridge, without NCCL" prints "ok all_through_the_heap" \
    with SIM_NVLINK=0 SHUNT_NCCL_LIBRARY=none simulate -n 2 -- "$suite" all_through_the_heap
check "across a host bridge, peer on request" with SIM_NVLINK=0 SHUNT_ROUTES=peer,nccl \
    simulate -n 2 -- "$suite" all_through_the_heap
check "behind one PCIe switch, peer comes first" with SIM_NVLINK=0 SIM_PCIE_SWITCH=1 simulate -n 2 -- "$suite" all_through_the_heap
check "across a host bridge, a stream team" with SIM_NVLINK=0 TEST_ROUTE=nccl simulate -n 2 -- "$stream_suite" a_few_calls
check "across a host bridge, a stream team without NCCL" with SIM_NVLINK=0 SHUNT_NCCL_LIBRARY=none \
    simulate -n 2 -- "$stream_suite" a_few_calls

check "under Slurm's device cgroups, the cure is named" warns_once "allow-task-sharing" \
    with SLURM_JOB_ID=7 SIM_PEER_ACCESS=0 simulate -n 2 -- "$suite" without_peer_access

# bound CPU_EXPRESSION SIMULATOR_OPTION... TEST: each rank is on the core that the expression gives.
# shellcheck disable=SC2016 # Each rank's shell expands it.
bound() {
    spied simulate "${@:2:$#-2}" -- sh -c 'rank=${PMI_RANK:-$OMPI_COMM_WORLD_RANK}; exec taskset -c $(($0)) "$@"' \
        "$1" "$suite" "${!#}"
}

if [[ $(taskset -c 0,1 nproc 2>/dev/null) == 2 ]]; then
    check "ranks on one core yield" bound 0 -n 2 yields_on_a_shared_core
    check "ranks on a core each spin" bound rank -n 2 spins_on_a_core_of_its_own
    check "a wait for NCCL yields" with SHUNT_ROUTES=nccl bound rank -n 2 --nodes 2 yields_to_nccl
else
    skip "spinning and yielding" "it needs cores 0 and 1"
fi

check "MPICH 3.4 is asked by the query that works" with SHUNT_MPI_CUDA_AWARE= \
    SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/mpi/.libs/libmpich_3.so" simulate -n 1 -- "$suite" declined_calls_are_untouched
check "no handler of the program's is changed" with SHUNT_ROUTES=nccl \
    spied simulate -n 4 --nodes 2 --gpus 1 -- "$suite" handlers_are_left_alone

unset SHUNT_EAGER_SIZE
