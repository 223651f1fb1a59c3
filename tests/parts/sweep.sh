# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Fails each driver, NCCL and system call of the library in turn. See tests/mpi/sweep.c.

swept=$build/swept
rm -f "$swept"

victims() {
    sed -n 's/^sim.* site [0-9]* is //p'
}

# Only a rank that cannot stage its input or keep a communicator's state may end the job, and nothing else may have gone wrong.
ended_rightly() {
    local staging='^(cuMemcpy(2D)?Async|cuStream(Query|Synchronize)|cuEvent(Record|Query)|cuCtxPushCurrent|cuDevice(Get|Primary.*)|.*alloc.*|mmap)$'
    local rank wrong='FAIL|Segmentation|Sanitizer|runtime error'
    [[ ${TEST_RELEASES-} ]] || wrong+='|^sim'
    rank=$(sed -n 's/^shunt.\([0-9]*\).*so the job ends$/\1/p' <<<"$1" | head -n 1)
    [[ $rank ]] && grep "^sim.$rank" <<<"$1" | victims | tail -n 1 | grep -qE "$staging" &&
        ! grep -v '^sim.*: site ' <<<"$1" | grep -E "$wrong"
}

# sweep MACHINE...: job after job, for as long as each ends with Shunt's own last words.
sweep() {
    local output status
    export SIM_PRELOAD=$build/tests/faults/.libs/libshunt_fallible.so TEST_PROGRESS=$build/progress TEST_FROM=0
    export SHUNT_HEAP_SIZE=1M SHUNT_VOTE_MIN_SIZE=0 SHUNT_EAGER_SIZE=0 SHUNT_BARRIER_TIMEOUT=3s SHUNT_LOG_LEVEL=error
    while true; do
        output=$(SIM_STRICT=$((!${TEST_RELEASES:-0})) limited "$tests/sim/run" "$build" "$@" -- \
            "$build/tests/mpi/suite" every_call_site 2>&1)
        status=$?
        victims <<<"$output" >>"$swept"
        ((status == 0)) && return
        if ((status == 124 || $(<"$TEST_PROGRESS") <= TEST_FROM)) || ! ended_rightly "$output"; then
            echo "before case $(<"$TEST_PROGRESS"):" && tail -n 12 <<<"$output"
            return 1
        fi
        TEST_FROM=$(<"$TEST_PROGRESS")
    done
}

check "sweep, peer" with TEST_DATATYPES=1 sweep -n 2
check "sweep, staged requests" with TEST_REQUESTS=1 sweep -n 2
check "sweep, open calls" with TEST_OPEN_CALLS=1 sweep -n 2
slow check "sweep, open calls on a shared GPU" with TEST_OPEN_CALLS=1 sweep -n 2 --gpus 1
slow check "sweep, mapped across GPUs" with SHUNT_MAPPINGS=keep sweep -n 2
check "sweep, a shared GPU" with TEST_DATATYPES=1 sweep -n 2 --gpus 1
slow check "sweep, a shared GPU under MPS" with SIM_MPS=1 sweep -n 2 --gpus 1
slow check "sweep, nvls" with SHUNT_ROUTES=nvls,peer sweep -n 2 --nvls
slow check "sweep, a fabric" sweep -n 2 --nodes 2 --fabric
slow check "sweep, nccl" with TEST_DATATYPES=1 SHUNT_ROUTES=nccl sweep -n 2 --nodes 2
slow check "sweep, nccl on a shared GPU" with SHUNT_ROUTES=nccl sweep -n 3 --nodes 2 --gpus 1
slow check "sweep, the API" with TEST_API=1 sweep -n 2 --nvls

# What a failed release leaves behind cannot be helped, but it must do no other harm.
check "sweep of releases, nvls" with TEST_RELEASES=1 TEST_DATATYPES=1 SHUNT_ROUTES=nvls,peer sweep -n 2 --nvls
slow check "sweep of releases, nccl" with TEST_RELEASES=1 SHUNT_ROUTES=nccl sweep -n 3 --nodes 2 --gpus 1
check "sweep of releases, peer" with TEST_RELEASES=1 SHUNT_MAPPINGS=keep sweep -n 2
check "sweep of releases, the API" with TEST_RELEASES=1 TEST_API=1 sweep -n 2

# A case makes too few calls to rewrite a graph, and has no graph once a registration has outlived its case.
for call in cuGraph{ExecKernelNodeSetParams,ExecDestroy,Destroy}; do
    check "$call fails" with SIM_FAIL="$call" SHUNT_LOG_LEVEL=info matches "$call: CUDA_ERROR" \
        limited "$tests/sim/run" "$build" -n 2 -- "$build/tests/mpi/suite" calls_that_never_repeat
    echo "$call" >>"$swept"
done

functions_in_use() {
    sed -n 's/.* X(\([A-Za-z0-9]*\), [0-9]*).*/cu\1/p' "$tests/../src/driver/cuda.h"
    sed -n '/define NCCL_FUNCTIONS/,/^$/ s/^ *X(\([A-Za-z]*\),.*/nccl\1/p' "$tests/../src/driver/abi.h"
    sed -n 's/^ *X([^,]*, \([a-z_0-9]*\),.*/\1/p' "$tests/faults/fallible.c"
}

# Those that name errors or describe memory are not swept, the swept GPU has no bulk movers, and
# the driver and NCCL are asked for their versions only once.
none_was_missed() {
    ! comm -23 <(functions_in_use | sort) <(sort -u "$swept") |
        grep -vE 'GetError|PointerGetAttribute|cuMemGetAccess|cuFuncSetAttribute|cuOccupancy|GetVersion'
}

slow check "sweep, every function" none_was_missed
