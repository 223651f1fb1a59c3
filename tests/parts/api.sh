# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The programs that use the stream API, on the simulated driver: the example, the Fortran module and
# the benchmarks. The simulated driver times nothing, so the benchmarks only check their results.

api_run() {
    SHUNT_HEAP_SIZE=2M simulate -n "$1" -- "$build/$2" "${@:3}"
}

# api_rejects TEXT RANKS PROGRAM ARGUMENT...: the program says that once, and exits with status 2.
api_rejects() {
    local output status=0
    output=$(api_run "${@:2}" 2>&1) || status=$?
    echo "$output"
    ((status == 2)) && [[ $(grep -cF -- "$1" <<<"$output") == 1 ]]
}

# api_rows COUNT RANKS PROGRAM ARGUMENT...: the benchmark succeeds, with that many right results.
api_rows() {
    local output status=0
    output=$(api_run "${@:2}" --rounds 0) || status=1
    echo "$output"
    ((status == 0)) && [[ $(grep -c ' ok$' <<<"$output") == "$1" ]]
}

# variety_rows ARGUMENT...: the first word and the size of each row of that benchmark's table.
variety_rows() {
    api_run 2 bench/variety "$@" | awk 'NR > 1 { print $1, $(NF - 2) }'
}

# solver_rows COUNT PATTERN ARGUMENT...: on three ranks of one GPU, so many right rows match.
solver_rows() {
    local output status=0
    output=$(SHUNT_HEAP_SIZE=2M simulate -n 3 --gpus 1 -- "$build/bench/solver" "${@:3}") || status=1
    echo "$output"
    ((status == 0)) && [[ $(tr '\t' ' ' <<<"$output" | grep -cE "$2.* ok$") == "$1" ]]
}

# The functions and constants of shunt.h, which are what its code names, less its types and guard.
api_names() {
    sed -E 's|/\*.*||; /^ \*/d' "$tests/../include/shunt.h" | grep -oE '\b(shunt|SHUNT)_\w+' |
        grep -vE '_t$|^SHUNT_H$|^shunt_team$' | sort -u
}

api_names_are_all_in() {
    ! comm -23 <(api_names) <(sed 's/!.*//' "$1" | grep -oE '\w+' | sort -u) | grep .
}

check "MLP example, 2 ranks" mentions "2 ranks: ok" api_run 2 examples/mlp 64 32
check "MLP example, uneven shares" mentions "3 ranks: ok" api_run 3 examples/mlp 37 19
check "MLP example, a bad size" api_rejects "usage: mlp" 2 examples/mlp 64 32x

check "Fortran module, has all of shunt.h" api_names_are_all_in "$tests/../include/shunt.f90"
check "Fortran module, all of it is tested" api_names_are_all_in "$tests/api/module.f90"
if [[ -x $build/tests/api/module ]]; then
    check "Fortran module, 3 ranks" api_run 3 tests/api/module
else
    skip "Fortran module, 3 ranks" "there is no Fortran compiler"
fi

check "overlap benchmark, every case" api_rows 7 2 bench/overlap --tokens 32 --hidden 32
check "overlap benchmark, a sweep" api_rows 8 4 bench/overlap --tokens 32 --hidden 16 --sms 1,2 --chunks 1,2 \
    ag-qkv rs-mlp
check "overlap benchmark, FP64" api_rows 7 2 bench/overlap --tokens 32 --hidden 32 --fp64 1 --chunks 2
check "overlap benchmark, odd SMs for traffic" api_rejects "an even number" 2 bench/overlap --emulate 1 --traffic 3
check "overlap benchmark, emulated links" matches '^rs-mlp .* ok$' \
    with SIM_SMS=6 SIM_MPS=1 SIM_PRELOAD="$build/tests/gpu/.libs/libshunt_emulated.so" \
    simulate -n 2 --gpus 1 -- "$build/bench/overlap" --tokens 32 --hidden 32 --chunks 2 --emulate 1 --traffic 2 --rounds 0 \
    ag-qkv rs-mlp
check "overlap benchmark, a bad case" api_rejects "no case 'qkv'" 2 bench/overlap qkv
check "overlap benchmark, a bad list" api_rejects "not '1,,2'" 2 bench/overlap --chunks 1,,2
check "overlap benchmark, a bad size" api_rejects "multiples of the 2 ranks" 2 bench/overlap --tokens 33
check "overlap benchmark, a timeline of all" api_rejects "needs one case" 2 bench/overlap --timeline /dev/null
check "latency benchmark" api_rows 6 2 bench/latency --calls 3 --bytes 8,1024,262144
check "latency benchmark, a bad size" api_rejects "multiples of 4" 2 bench/latency --bytes 6
check "solver benchmark, every collective and timing" solver_rows 27 ' arena ' --memory arena --bytes 8,3072 \
    --collectives allreduce,bcast,reduce,reduce_scatter_block,allgather,alltoall --timing solver,barrier,back-to-back
# A sender that left early would change the route of its call.
check "solver benchmark, gathers, scans and nonblocking calls" with SHUNT_EAGER_SIZE=0 solver_rows 5 ' exact .* peer ' \
    --memory exact --bytes 3072 --collectives gather,scatter,scan,iallreduce,overlapped
check "solver benchmark, every kind of memory" solver_rows 9 '^allreduce .* 8 [0-9.]+ [a-z]' --bytes 8 \
    --memory rounded,exact,arena,pool,vmm,managed,many,large,fresh
check "solver benchmark, a size that does not fit" solver_rows 1 ' fresh ' --memory fresh --bytes 1048576,1048584
check "solver benchmark, a bad name" api_rejects "--memory has no 'aren'" 2 bench/solver --memory pool,aren
check "solver benchmark, a bad size" api_rejects "multiples of 8" 2 bench/solver --bytes 12
check "the benchmark of awkward calls" matches '^gather, one rank has 90% +8192 ' \
    api_run 2 bench/variety --bytes 16,8192
check "the benchmark of awkward calls, chosen cases" prints $'float 4096\nodd 4096\nallocation 4096' \
    variety_rows ragged --bytes 4096 misaligned
check "the benchmark of awkward calls, a bad case" api_rejects "no case 'odd'" 2 bench/variety odd
check "the benchmark of awkward calls, a bad size" api_rejects "multiples of 16" 2 bench/variety --bytes 24
