# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Every value of the mover setting, on a simulated GPU with eight SMs and clusters.

suite=$build/tests/mpi/suite
stream_suite=$build/tests/stream/stream_suite

# A sender that left early would change the route of its call, and the launches in it.
export SHUNT_EAGER_SIZE=0

# launches WANTED UNWANTED COMMAND...: the command succeeds. It launches a kernel that matches each
# of the patterns in WANTED, and none that matches UNWANTED. A launch reads RANK:KERNEL:BLOCKS.
launches() {
    local output status=0 launched patterns pattern
    output=$(SIM_LOG_LAUNCHES=1 SIM_CLUSTERS=${SIM_CLUSTERS:-1} SIM_SMS=${SIM_SMS:-8} SHUNT_HEAP_SIZE=2M \
        "${@:3}" 2>&1) || status=1
    grep -v '^launch by' <<<"$output"
    launched=$(sed -n 's/^launch by rank \(.*\): shunt_\(.*\), \(.*\) blocks$/\1:\2:\3/p' <<<"$output" | sed 's/_small:/:/' | sort -u)
    read -ra patterns <<<"$1"
    for pattern in "${patterns[@]}"; do
        grep -qE "$pattern" <<<"$launched" || { echo "FAIL no launch matches $pattern" && status=1; }
    done
    grep -E "$2" <<<"$launched" | sed 's/^/FAIL an unwanted launch: /' | grep . && status=1
    return $status
}

# On these two machines the known-answer checks launch only single blocks, so a larger grid is a call's.
one_gpu_mpi() {
    SHUNT_MAPPINGS=keep SIM_MPS=1 simulate -n 3 --gpus 1 -- "$suite" "$@"
}

fabric() {
    TEST_ROUTE=peer SHUNT_ROUTES=peer simulate -n 2 --nodes 2 --fabric -- "$@"
}

# The first rank has one mover, and the second another.
# shellcheck disable=SC2016 # Each rank's shell expands it.
mixed_movers() {
    fabric sh -c 'SHUNT_MOVER=$(echo "$0" | cut -d, -f$((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} + 1))) exec "$@"' "$@"
}

# mover_runs MOVER COPIES SUMS UNWANTED: copies and sums must take these kernels, and no launch may match UNWANTED.
mover_runs() {
    local wanted=":$2:8\$ :$3:([2-9]|..+)\$"
    export SHUNT_MOVER=$1
    check "mover $1, MPI calls" launches "$wanted" "$4" one_gpu_mpi uneven_pieces any_alignment private_memory larger_than_the_heap
    check "mover $1, MPI calls with block barriers" with SHUNT_LOCKSTEP_BLOCKS=8 \
        launches "$wanted" "$4" fabric "$suite" large_symmetric_calls
    check "mover $1, stream calls" launches "$wanted" "$4" fabric "$stream_suite" few_and_many_sms eager_calls_between_replays
    unset SHUNT_MOVER
}

mover_runs auto COPY_U8 SUM_F32 'cluster'
mover_runs plain COPY_U8 SUM_F32 'bulk|cluster'
mover_runs bulk bulk SUM_F32_bulk 'cluster'
mover_runs cluster2 cluster_2 SUM_F32 'cluster_[48]'
mover_runs cluster4 cluster_4 SUM_F32 'cluster_[28]'
mover_runs cluster8 cluster_8 SUM_F32 'cluster_[24]'

for mover in bulk cluster4; do
    slow check "mover $mover, more MPI calls on nvls" with SHUNT_MOVER="$mover" SHUNT_ROUTES=nvls,peer \
        launches ":${mover/4/_4}:" 'cluster_[28]' simulate -n 3 --nvls -- "$suite" shapes exchanges types memory symmetric
    slow check "mover $mover, more stream calls" with SHUNT_MOVER="$mover" \
        launches ":${mover/4/_4}:" 'cluster_[28]' fabric "$stream_suite" sizes buffers gemms replays
done

check "mover auto, bulk under a budget" launches ':SUM_F32_bulk:1$' ':(.*_)?bulk:8$' fabric "$stream_suite" few_and_many_sms
check "mover bulk, every operation and padded types" with SHUNT_MOVER=bulk launches ':SUM_F64_bulk: :MINLOC_F64_I32' cluster \
    one_gpu_mpi every_operation padding_is_untouched
check "mover cluster2, a budget of 3 SMs" with SHUNT_MOVER=cluster2 launches ':cluster_2:2$' ':cluster_2:[^28]' \
    fabric "$stream_suite" few_and_many_sms
check "movers that differ, MPI calls" with SHUNT_LOCKSTEP_BLOCKS=8 launches '^0:cluster_4:8$ ^1:bulk:8$' '^0:bulk|^1:cluster' \
    mixed_movers cluster4,bulk "$suite" large_symmetric_calls
check "movers that differ, stream calls" launches '^0:cluster_8:8$' '^1:.*(bulk|cluster)' \
    mixed_movers cluster8,plain "$stream_suite" few_and_many_sms
check "mover bulk, a block barrier with more blocks than SMs" with SHUNT_MOVER=bulk SIM_SMS=2 \
    launches ':bulk:2$ :COPY_U8:4$' 'bulk:[34]$' fabric "$suite" large_symmetric_calls same_offsets_need_no_copy
check "mover cluster8, on GPCs of 4 SMs" with SHUNT_MOVER=cluster8 SIM_GPC_SMS=4 launches :COPY_U8 cluster one_gpu_mpi uneven_pieces
check "mover cluster8, ranks that share a GPU's only cluster" with SHUNT_MOVER=cluster8 SIM_MPS=1 TEST_ROUTE=peer \
    launches :COPY_U8 cluster simulate -n 2 --gpus 1 -- "$stream_suite" few_and_many_sms
check "mover bulk, on a GPU without it" with SHUNT_MOVER=bulk SIM_CLUSTERS=0 launches :COPY_U8 bulk one_gpu_mpi uneven_pieces
check "mover bulk, the log" with SHUNT_MOVER=bulk SHUNT_LOG_LEVEL=info SIM_CLUSTERS=1 \
    matches 'the bulk mover is in use' one_gpu_mpi uneven_pieces

unset SHUNT_EAGER_SIZE
