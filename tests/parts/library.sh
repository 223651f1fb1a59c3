# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# libshunt.so as a user meets it: what it exports and needs, its settings, its report and its log.

library=$build/.libs/libshunt.so
suite=$build/tests/mpi/suite
read -ra launcher <<<"$MPIEXEC"

imports() {
    nm -D --undefined-only "$library" | grep -w "$1" >/dev/null
}

# The functions of the MPI's header that take an untyped pointer or work on requests, one on a line.
functions_in_header() {
    local flags
    read -ra flags < <(sed -n 's/^MPI_CPPFLAGS = //p' "$build/Makefile")
    printf '#include <mpi.h>\n#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n' | "${CC:-cc}" -E -P "${flags[@]}" - | tr '\n;' ' \n' |
        sed -nE '/typedef/d; /\<MPIX?_(Wait|Test|Start|Request_(free|get_status))[a-z_]* *\(|void *\*/ s/.*\<int +(MPIX?_[A-Z][a-z0-9_]*) *\(.*/\1/p' |
        sort -u
}

functions_of_other_versions() {
    if imports ompi_mpi_comm_world; then
        functions_in_header | sed -nE '/(cast|er|erv|all[vw]?|duce|block|can)_init$/ { s/^MPIX?_//; s/.*/MPI_&\nMPIX_&/p }'
        printf 'MPI_%s\n' Isendrecv{,_replace} P{send,recv}_init
    elif imports PMPI_Session_init; then
        printf 'MPI_%s\n' {Comm,Session}_attach_buffer{,_c} Request_get_status_{all,any,some}
    fi
}

# Their pointers are to attributes, state or addresses, or to buffers that an earlier call has checked.
touch_no_data='_attr$|_keyval$|^MPI_(Attr|Keyval|T_|Grequest|Register_datarep)|^MPIX_(Grequest|Async|Stream|Op_|.*_errhandler_x)'
touch_no_data+='|^MPI_(Alloc_mem|Free_mem|Get_address|Address|Test_cancelled|File_.*_end|.*_detach|.*_detach_buffer)(_c)?$'
touch_no_data+='|^MPI_Win_(allocate|shared_query)'

# exports.txt has the rest. Sessions are there if the MPI has them.
c_names() {
    local absent='^$'
    imports PMPI_Session_init || absent+='|_Session_|_from_group|_idup_with_info'
    imports ompi_mpi_comm_world && absent+='|MPIX_GPU_'
    grep -vE "$absent" "$tests/exports.txt"
    { functions_in_header && functions_of_other_versions; } | grep -vE "$touch_no_data" | sort -u
}

# Before mangling. Under MPICH, most Fortran calls reach the C functions by themselves.
fortran_names() {
    if imports ompi_mpi_comm_world; then
        c_names | sed -nE '/_c$|_support$/d; /^MPI/ { p; s/$/_f08/p }'
    else
        c_names | sed -nE '/[Ff]inalize/p; /_attach_|_status_/d
            /^MPI_(Init|Finalize|Comm_|Session_|Cart_|Intercomm_|.*[Gg]raph_|Wait|Test|Start|Request_|Barrier)/ s/$/_f08/p'
    fi
}

exported_symbols() {
    diff <({ c_names && fortran_names | sed 's/.*/\U&\n\L&\n&_\n&__/'; } | LC_ALL=C sort) \
        <(nm -D --defined-only "$library" | awk '{ print $3 }' | LC_ALL=C sort)
}

needed_libraries() {
    local needed
    needed=$(readelf -d "$library" | grep NEEDED) && grep libmpi <<<"$needed" && ! grep -vE 'libmpi|lib(c|dl|pthread)\.so|ld-linux' <<<"$needed"
}

host_only() {
    limited "${launcher[@]}" -n 2 env LD_PRELOAD="$library" "$@" "$build/tests/mpi/host_only"
}

json_report() {
    local file="$logs/a \"report\".json"
    rm -f "$file"
    SHUNT_REPORT=$file SHUNT_MAPPINGS=keep SIM_MPS=1 simulate -n 2 --gpus 1 -- "$suite" calls_to_report &&
        diff - <(sed -E 's/, "seconds": [0-9]+\.[0-9]{6}}/}/' "$file") <<'EOF'
{"ranks": 2, "calls": [
  {"collective": "allreduce", "route": "peer", "reason": "", "count": 6, "bytes": 6144},
  {"collective": "allgatherv", "route": "peer", "reason": "through host memory", "count": 2, "bytes": 32},
  {"collective": "allgatherv", "route": "staged", "reason": "host buffer", "count": 2, "bytes": 320000},
  {"collective": "reduce_scatter", "route": "peer", "reason": "through the heap", "count": 2, "bytes": 16}
]}
EOF
}

# shellcheck disable=SC2016 # Each rank's shell expands it.
report_wanted_by_one_rank() {
    host_only sh -c 'SHUNT_REPORT=${PMI_RANK:-$OMPI_COMM_WORLD_RANK} exec "$0"'
}

check "exported symbols, with every function of mpi.h that takes a buffer" exported_symbols
check "needs only libc and the MPI" needed_libraries
check "silent in a program without MPI" prints "" env LD_PRELOAD="$library" /bin/true
check "silent without a driver" prints "" host_only
# The variables keep hwloc and Open MPI from loading the driver first.
check "a driver that is loaded after calls on the host" \
    with HWLOC_PLUGINS_PATH=/none OMPI_MCA_mpi_cuda_support=0 simulate -n 2 -- "$build/tests/mpi/late_driver"
check "silent on the simulated driver" prints "ok sizes" simulate -n 2 -- "$suite" sizes
check "report as a table" matches '^allreduce +mpi +2 +8 +[0-9]+\.[0-9]{6}  host buffer$' host_only SHUNT_REPORT=1
check "report as JSON" json_report
check "report wanted by one rank" mentions "Shunt report" report_wanted_by_one_rank
check "report wanted by one rank of a disabled job" mentions "disabled" with SHUNT_DISABLE=1 report_wanted_by_one_rank
check "unwritable report is named" mentions "/nowhere/r.json" \
    host_only SHUNT_REPORT=/nowhere/r.json
check "unwritable report is printed" mentions "host buffer" host_only SHUNT_REPORT=/nowhere/r.json
check "report includes calls during MPI_Finalize" matches "^allreduce +peer +2 +80 " \
    with SHUNT_REPORT=1 simulate -n 2 -- "$suite" during_finalize
check "debug log" mentions "shunt[1]: debug: allreduce of 4 bytes: mpi, host buffer" \
    host_only SHUNT_LOG_LEVEL=debug
check "bad setting stops the job" matches 'SHUNT_HEAP_SIZE.*lots' \
    fails with SHUNT_HEAP_SIZE=lots simulate -n 1 -- "$build/tests/mpi/host_only"
check "one warning for a step down" mentions "cuIpcOpenMemHandle: CUDA_ERROR_OUT_OF_MEMORY" \
    with SHUNT_MAPPINGS=keep SIM_FAIL=cuIpcOpenMemHandle simulate -n 4 --gpus 1 -- "$suite" all_through_the_heap
check "log level none" prints "ok all_through_the_heap" \
    with SHUNT_LOG_LEVEL=none SHUNT_MAPPINGS=keep SIM_FAIL=cuIpcOpenMemHandle simulate -n 4 --gpus 1 -- "$suite" all_through_the_heap
check "the simulator keeps a program's exit status" exits 7 simulate -n 2 -- sh -c 'exit 7'
check "the simulator's device memory faults on the host" \
    fails with SHUNT_DISABLE=1 simulate -n 2 -- "$suite" both_in_one_allocation
check "the benchmark of host calls, without a GPU" mentions "A context: skipped" \
    simulate -n 2 -- env CUDA_VISIBLE_DEVICES= "$build/bench/host_call"
check "the benchmark of overheads" matches '^broadcast of 50,000' simulate -n 2 -- "$build/bench/overhead"
check "the example" mentions "relative error" simulate -n 3 -- "$build/examples/cg" 24
if [[ -x $build/examples/fft ]]; then
    check "the FFT example" mentions "relative error" simulate -n 4 --nodes 2 -- "$build/examples/fft" 22 2
    check "the FFT example with subarrays" matches '^alltoallw +peer' \
        with SHUNT_REPORT=1 simulate -n 3 -- "$build/examples/fft" 14 1 subarrays
else
    skip "the FFT example" "the toolkit has no cuFFT"
fi
