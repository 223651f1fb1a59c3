# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Config files and variables as a job meets them, their comparison between ranks, verify and NVTX.

shunt=$build/shunt
suite=$build/tests/mpi/suite
demo=("$build/examples/cg" 12)
allreduces=("$shunt" bench -c allreduce -r auto -s 1K --time 1ms)
files=$logs/settings
rm -rf "$files" && mkdir -p "$files/shunt"

# configured TEXT COMMAND...: with a config file that printf makes of the text.
configured() {
    printf '%b' "$1" >"$files/job.conf" && SHUNT_CONFIG=$files/job.conf "${@:2}"
}

# on_rank RANK NAME=VALUE SIMULATOR_OPTION... -- PROGRAM...: only that rank has the variable.
# shellcheck disable=SC2016 # Each rank's shell expands it.
on_rank() {
    local rank=$1 assignment=$2 options=()
    shift 2
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    TEST_TIME_LIMIT=60 simulate "${options[@]}" -- \
        sh -c '[ "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}" = "$0" ] && export "$1"; shift; exec "$@"' \
        "$rank" "$assignment" "${@:2}"
}

layers() {
    printf 'heap_size = 2M\ncache_size = 2M\nstaging_size = 2M\n' >"$files/shunt/shunt.conf"
    XDG_CONFIG_HOME=$files SHUNT_STAGING_SIZE=4M configured '\ncache_size = 3M\nstaging_size = 3M' \
        "$shunt" info --settings | grep -E '^(heap|cache|staging)_size|^mappings' | tr -s ' ' | diff - <(
        echo "heap_size = 2M # $files/shunt/shunt.conf:1"
        echo "mappings = auto # default"
        echo "cache_size = 3M # $files/job.conf:2"
        echo "staging_size = 4M # SHUNT_STAGING_SIZE"
    )
}

values_of() {
    SHUNT_CONFIG=$1 "$shunt" info --settings 2>&1 | sed -E '/^# Read /d; s/ +# [^"]*$//'
}

# A later release may list more settings.
version_1_is_read() {
    ! grep -vxFf <(values_of "$tests/command/version1.conf") "$tests/command/version1.txt"
}

# listed_report VALUE: the line that comes back once the listing has been read as a file.
listed_report() {
    SHUNT_REPORT=$1 "$shunt" info --settings >"$files/odd.conf" &&
        SHUNT_CONFIG=$files/odd.conf "$shunt" info --settings | LC_ALL=C sed -n 's/ *# [^#]*$//; s/^report = //p'
}

listing_keeps_paths() {
    local i cases=('a b' 'a b' 'a #b' '"a #b"' 'a" ;b' "'a\" ;b'" "it's" "\"it's\"" "a'b\"#c" "a'b\"#c" $'a\xc2\xa0b' $'"a\xc2\xa0b"')
    for ((i = 0; i < ${#cases[@]}; i += 2)); do
        prints "${cases[i + 1]}" listed_report "${cases[i]}" || return
    done
}

listing_survives_line_ends() {
    local file=$files/$'a\nb.conf'
    echo "heap_size = 2M" >"$file" &&
        SHUNT_CONFIG=$file prints off listed_report $'a\nverify = maybe' &&
        prints off listed_report "a'b\" #c"
}

listing_is_a_config_file() {
    SHUNT_CONFIG=$tests/command/version1.conf "$shunt" info --settings >"$files/listing.conf" &&
        diff <(values_of "$files/listing.conf") <(values_of "$tests/command/version1.conf")
}

every_setting_is_documented() {
    local names name
    names=$("$shunt" info --settings | sed -n 's/ = .*//p') && [[ $names ]] || return
    for name in $names; do
        grep -q "^| \`$name\` |" "$tests/../docs/configuration.md" || { echo "$name is missing" && return 1; }
    done
}

file_of() {
    head -c "$1" /dev/zero | tr '\0' '\n' | SHUNT_CONFIG=/dev/stdin "$shunt" info --settings
}

# routes_taken EXPECTED SIMULATOR_OPTION...: the way of an Allreduce of 1 KiB, 64 KiB and 1 MiB.
routes_taken() {
    simulate "${@:2}" -- "$shunt" bench -c allreduce -r auto -s 1K,64K,1M --time 1ms --csv - |
        cut -d, -f7,8 | paste -sd';' | diff - <(echo "route,reason;$1")
}

wrong_mpi() {
    SIM_PRELOAD="$build/.libs/libshunt.so $build/tests/command/.libs/libwrong_mpi.so" SHUNT_VERIFY=on \
        SHUNT_REPORT=1 simulate -n 2 -- "${allreduces[@]}"
}

verified() {
    local output
    output=$(SHUNT_VERIFY=on SHUNT_HEAP_SIZE=2M simulate "$@" 2>&1) && ! grep -q verif <<<"$output" && return
    echo "$output"
    return 1
}

nvtx_ranges() {
    NVTX_INJECTION64_PATH=$nvtx_tool simulate -n 1 -- "${allreduces[@]}" | grep ^Shunt | sed -n 1,3p | diff - <(
        printf 'Shunt: %s\n' "begin MPI_Allreduce" "peer, 1024 bytes" end)
}

check "settings, each layer overrides the one before" layers
check "settings, a file of version 1" version_1_is_read
check "settings, the listing is a config file" listing_is_a_config_file
check "settings, the listing keeps any path" listing_keeps_paths
check "settings, the listing leaves out what no file can hold" listing_survives_line_ends
check "settings, etc/shunt.conf follows the table" diff <("$shunt" info --defaults) "$tests/../etc/shunt.conf"
check "settings, each is documented" every_setting_is_documented
check "settings, a file of 1 MiB" file_of 1048576
check "settings, a larger file" mentions "too large" exits 1 file_of 1048577
check "settings, UTF-16" mentions "UTF-8" exits 1 configured '\xff\xfe[\0' "$shunt" info -s
check "settings, a folder" mentions "Is a directory" exits 1 with SHUNT_CONFIG="$files" "$shunt" info -s
check "settings, a missing file stops the job" mentions "/nowhere.conf" \
    fails with SHUNT_CONFIG=/nowhere.conf simulate -n 1 -- "${demo[@]}"
check "settings, a bad value stops the job" matches 'job.conf:3: .*min_size.*64X' \
    fails configured '\r\n[allreduce]\r\nmin_size = 64X\r\n' simulate -n 1 -- "${demo[@]}"
check "settings, a bad value on one rank stops all" mentions 'SHUNT_VERIFY is "maybe"' \
    exits 1 on_rank 1 SHUNT_VERIFY=maybe -n 3 -- "${demo[@]}"
check "settings, one warning for a host" mentions "SHUNT_HEAP_SIZE" \
    with SHUNT_HEAPSIZE=2M simulate -n 3 -- "${demo[@]}"
check "settings, no warning at log level error" prints "" \
    with SHUNT_HEAPSIZE=2M SHUNT_LOG_LEVEL=error simulate -n 2 -- "$build/tests/mpi/host_only"

check "rules, min_size" configured '[allreduce]\nmin_size = 64K\nroutes = nvls, peer, nccl' \
    with SHUNT_MAPPINGS=keep SIM_MPS=1 routes_taken "staged,below min_size;peer,;peer," -n 2 --gpus 1
bands='[allreduce]\nroutes = mpi\n[allreduce ranks=2]\nroutes = peer | from 64K: nvls | from 65K: mpi'
check "rules, bands" configured "$bands" routes_taken "peer,through the heap;nvls,through the heap;staged,routes is mpi" -n 2 --nvls
check "rules, another number of ranks" configured "$bands" \
    routes_taken "staged,routes is mpi;staged,routes is mpi;staged,routes is mpi" -n 4 --nvls
check "rules, across hosts" configured '[allreduce]\nroutes = nccl | from 1M: mpi' \
    routes_taken "staged,too small for a vote across hosts;nccl,;staged,routes is mpi" -n 2 --nodes 2

for hosts in 1 2; do
    check "mismatch, a threshold, $hosts hosts" mentions \
        '"1K" on rank 3 (SHUNT_ALLREDUCE_MIN_SIZE)' \
        on_rank 3 SHUNT_ALLREDUCE_MIN_SIZE=1K -n 5 --nodes "$hosts" -- "${demo[@]}"
    check "mismatch, one rank disabled, $hosts hosts" mentions '"on" on rank 0 (SHUNT_DISABLE)' \
        on_rank 0 SHUNT_DISABLE=1 -n 3 --nodes "$hosts" -- "$build/tests/mpi/host_only"
done
printf '[bcast ranks=3]\nmin_size = 1K\n' >"$files/three.conf"
check "mismatch, a section for a smaller communicator" mentions 'three.conf:2' \
    on_rank 1 SHUNT_CONFIG="$files/three.conf" -n 4 -- "$build/tests/mpi/host_only"
check "mismatch, none for a larger one" prints "" on_rank 1 SHUNT_CONFIG="$files/three.conf" -n 2 -- "$build/tests/mpi/host_only"
check "mismatch, the report" matches "^allreduce +staged .* settings differ between ranks" \
    with SHUNT_REPORT=1 on_rank 1 SHUNT_VERIFY=on -n 2 -- "${demo[@]}"
check "mismatch, none for other spellings" prints "" \
    with SHUNT_MIN_SIZE=1K on_rank 1 SHUNT_MIN_SIZE=1024 -n 2 -- "$build/tests/mpi/host_only"

check "verify, right results" verified -n 3 -- "$suite" shapes exchanges private_memory layouts
check "verify, the switch's own order of sums" with SHUNT_ROUTES=nvls,peer verified -n 4 --nvls -- "${demo[@]}"
check "verify, a difference is named" matches \
    'shunt\[1\]: error: verify: MPI_Allreduce by peer differs .* in 4 of 1024 bytes, first at byte 8 ' wrong_mpi
check "verify, a difference is reported" matches "^allreduce +peer .* result differs from the MPI's" wrong_mpi

nvtx_tool=$build/tests/command/.libs/libnvtx_tool.so
if [[ -f $nvtx_tool ]]; then
    check "NVTX ranges" nvtx_ranges
else
    skip "NVTX ranges" "the toolkit has no NVTX"
fi
