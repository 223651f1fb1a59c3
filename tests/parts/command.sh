# shellcheck shell=bash disable=SC2154,SC2016 # Sourced by tests/run. Ranks' shells expand what is quoted.
# The shunt command. On the simulated driver its times mean nothing, so a test that needs some fakes the clock.

shunt=$build/shunt
demo=("$build/examples/cg" 12)
files=$logs/command
rm -rf "$files" && mkdir -p "$files"
brief=(-c "allreduce,alltoallv" -s "1K,16K" --time 1ms)

# alone SIMULATOR_OPTION... -- ARGUMENT...: the simulator preloads no Shunt, so the command has to.
alone() {
    SIM_PRELOAD='' simulate "$@"
}

with_wrong_mpi() {
    SIM_PRELOAD=$build/tests/command/.libs/libwrong_mpi.so simulate -n 2 -- "$shunt" "$@"
}

every_option_is_documented() {
    local command options option manual
    manual=$(groff -man -ww -Tascii -P-cbu -rLL=999n "$tests/../man/shunt.1" "$tests/../man/shunt.conf.5" 2>&1) &&
        ! grep 'troff:' <<<"$manual" || return
    for command in run info selftest bench tune; do
        options=$("$shunt" "$command" --help | grep -oE -- '--[a-z-]+') || return
        for option in $options; do
            grep -qe "$option" <<<"$manual" && grep -qe "$option" "$tests/../docs/command.md" && continue
            echo "$option is missing" && return 1
        done
    done
}

check "command, version" matches '^shunt [0-9.]+$' "$shunt" --version
check "command, each option is documented" every_option_is_documented
check "command, a misspelt one" mentions "did you mean 'bench'?" exits 2 "$shunt" benhc
for words in "" "run" "run --bogus true" "info more" "bench -s" "bench -s 4K,1K" "bench -s 2G" "bench -c barrier" \
    "bench --csv - --json -" "bench --plain -r peer" "tune -r auto" "tune --time 0" "tune --factor 1"; do
    read -ra arguments <<<"$words"
    check "command, bad usage '$words'" exits 2 "$shunt" "${arguments[@]}"
done
check "command, a full disk" mentions "cannot write" exits 1 sh -c '"$0" info -s >/dev/full' "$shunt"

## run

# A program that asks for an MPI library of a name that no MPI here has.
other_mpi() {
    cc -shared -x c -o "$files/libmpi.so.99" -Wl,-soname,libmpi.so.99 - <<<"int MPI_Init(void) { return 0; } int PMPI_Init, ${symbol-plain};" &&
        cc -x c -o "$files/a program" - -x none "$files/libmpi.so.99" -Wl,-rpath,'$ORIGIN' \
            <<<'int MPI_Init(void); int main(int count, char **words) { return count > 1 ? MPI_Init() : 0; }' &&
        "$shunt" run "$@" "$files/a program"
}

linked_program() {
    other_mpi --no-check && ln -sf "$files/a program" "$logs/link" && "$shunt" run env A=1 "$logs/link"
}

family=$(sed -n 's/^MPI_FAMILY = //p' "$build/Makefile") family_symbol=MPIR_Dup_fn
[[ $family != openmpi ]] || family_symbol=ompi_mpi_comm_world

moved_under_a_space() {
    local prefix="$files/my tools"
    mkdir -p "$prefix/bin" "$prefix/lib" && cp "$shunt" "$prefix/bin" && cp "$build/.libs/libshunt.so" "$prefix/lib" &&
        "$prefix/bin/shunt" run cat /proc/self/maps
}

# given EXPECTED OPTION LAUNCH...: the GPU and the cores of each of three ranks on two GPUs.
# The topology has two packages of one core, with GPU 0 on the second and GPU 1 on the first. It is
# read by hwloc's own parser, which takes no comments, since not every machine has the libxml2 plugin.
given() {
    HWLOC_LIBXML=0 HWLOC_XMLFILE=$tests/command/topology.xml HWLOC_THISSYSTEM=1 \
        alone -n 3 --gpus 2 -- "${@:3}" "$shunt" run "$2" \
        sh -c 'echo "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}:$CUDA_VISIBLE_DEVICES:$(taskset -pc $$ | sed "s/.* //")"' |
        sort | paste -sd' ' | grep -xE "$1"
}

check "run, offloads" matches '^allreduce +peer' alone -n 2 -- "$shunt" run --report "${demo[@]}"
check "run, the program's status" exits 7 "$shunt" run sh -c 'exit 7'
check "run, arguments stay as they are" prints '[--gpu][a b][$(x)][]' "$shunt" run printf '[%s]' --gpu 'a b' '$(x)' ''
check "run, another preload stays" matches 'libshunt.so[.0-9]*:libm.so.6$' \
    with LD_PRELOAD=libm.so.6 "$shunt" run printenv LD_PRELOAD
check "run, moved under a path with a space" matches 'my tools/lib/libshunt' moved_under_a_space
check "run, no such program" exits 127 "$shunt" run /nowhere
check "run, not a program" exits 126 "$shunt" run "$tests/exports.txt"
check "run, another MPI" mentions "no build for another MPI ($files/libmpi.so.99)" exits 125 other_mpi
check "run, a known MPI under another name" mentions "shunt/$family/libshunt" with symbol="$family_symbol" other_mpi --verbose
check "run, a link to a program" mentions "no build for another MPI" exits 125 linked_program
check "run, unchecked" other_mpi --no-check
check "run, a GPU needs a launcher" mentions "under mpiexec or srun" exits 125 "$shunt" run --gpu true
check "run, a GPU each" given '0:0:\S+ 1:1:\S+ 2:0:\S+' --gpu
check "run, of the GPUs allowed" given '0:1:\S+ 1:0:\S+ 2:1:\S+' --gpu env CUDA_VISIBLE_DEVICES=1,0
if [[ $(taskset -c 0,1 nproc 2>/dev/null) == 2 ]]; then
    check "run, bound" given '0:0:1 1:1:0 2:0:1' --bind taskset -c 0,1
    check "run, bound within the cores allowed" mentions "no core near GPU 0000:01:00.0" \
        given '0:0:1 1:1:1 2:0:1' --bind taskset -c 1
else
    skip "run, bound" "it needs cores 0 and 1"
fi

## info and selftest

check "info, no GPU" matches '^peer +not available: there is no GPU' with CUDA_VISIBLE_DEVICES='' limited "$shunt" info
check "info, a switch" mentions "nvls       available" alone -n 2 --nvls -- "$shunt" info
check "info, no switch" matches 'cure: .*nvidia-fabricmanager' alone -n 2 -- "$shunt" info
check "info, no peer access" matches "^peer +not available: GPU 0 cannot map GPU 1" \
    with SIM_PEER_ACCESS=0 alone -n 2 -- "$shunt" info
check "info, no NCCL" matches '^nccl +not available: cannot load NCCL: /nowhere' \
    with SHUNT_NCCL_LIBRARY=/nowhere alone -n 1 -- "$shunt" info

# verdicts EXPECTED SIMULATOR_OPTION...: of nvls, peer, nccl and mpi.
verdicts() {
    SHUNT_HEAP_SIZE=1M alone "${@:2}" -- "$shunt" selftest --max-size 4K | tee /dev/stderr |
        sed -nE 's/^(nvls|peer|nccl|mpi) +([^:]*):.*/\2/p; s/^The self-test //p' | paste -sd, | diff - <(echo "$1")
}

check "selftest, a switch" verdicts "passed,passed,passed,passed,passed." -n 3 --nvls
check "selftest, a shared GPU" verdicts "not available,passed,passed,passed,passed." -n 2 --gpus 1 --nvls
check "selftest, two hosts" verdicts "not available,not available,passed,passed,passed." -n 2 --nodes 2
check "selftest, one rank without a GPU" matches "this needs a GPU" exits 1 with TEST_TIME_LIMIT=60 alone -n 2 -- \
    sh -c '[ "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}" = 1 ] && export CUDA_VISIBLE_DEVICES=; exec "$0" selftest' "$shunt"
check "selftest, a broken switch" matches '^nvls +FAILED' \
    fails with SIM_SWITCH_FAULT=1 alone -n 2 --nvls -- "$shunt" selftest -r nvls -s 4K
check "selftest, a route that half works" matches '^peer +FAILED: [0-9]+ calls fell back' \
    fails with SHUNT_HEAP_SIZE=1T alone -n 2 --gpus 1 -- "$shunt" selftest -r peer -s 256K
check "selftest, a wrong result" matches '^staged +WRONG: allreduce' fails with_wrong_mpi selftest -r mpi -s 4K

## bench

bench_forms() {
    local title=$'<b>&"\\ \xff\n\xc2\xb5'
    alone -n 2 --gpus 1 -- "$shunt" bench "${brief[@]}" -t float,int64 --title "$title" \
        --csv "$files/b.csv" --json "$files/b.json" --plot "$files/b.svg" >"$files/b.txt" &&
        (($(grep -cE ' ok(,|$)' "$files/b.txt") == 16 && $(grep -cE ',true,([0-9]+\.[0-9]{3})?$' "$files/b.csv") == 16)) &&
        jq -e '.title == "<b>&\"\\ \ufffd\n\u00b5" and ([.results[] | select(.verified and .limit_microseconds)] | length == 16)
            and ([.results[].route] | unique == ["peer", "staged"])' "$files/b.json" &&
        [[ $(xmllint --xpath 'string(//*[local-name()="text"])' "$files/b.svg") == $'<b>&"\\ \xef\xbf\xbd \xc2\xb5' ]] &&
        (($(grep -o '<circle' "$files/b.svg" | wc -l) == 16))
}

check "bench, every form" bench_forms

speedups() {
    alone -n 2 --gpus 1 -- "$shunt" bench "${brief[@]}" -r "$1" --json - | jq -e ".results | $2"
}

check "bench, the speed-up is over the MPI" speedups auto,mpi \
    '(.[0].speedup - .[1].microseconds / .[0].microseconds | fabs) < 0.01 and .[1].speedup == null'
check "bench, no speed-up without the MPI" speedups auto 'length > 0 and all(.speedup == null)'
check "bench, a missing route" mentions "nvls does not take allreduce of float here: no allowed route" \
    alone -n 2 -- "$shunt" bench "${brief[@]}" -r nvls,peer
check "bench, a wrong result" matches '^allreduce .* WRONG' fails with_wrong_mpi bench "${brief[@]}" -r mpi
check "bench, an unwritable file" mentions "cannot write /nowhere/b.csv" \
    fails alone -n 2 -- "$shunt" bench --csv /nowhere/b.csv
check "bench, a failed file is printed" matches '^allreduce,float' \
    fails alone -n 2 -- "$shunt" bench "${brief[@]}" --csv /dev/full
check "bench, plain needs a CUDA-aware MPI" mentions "--plain needs a CUDA-aware MPI" \
    fails with SHUNT_MPI_CUDA_AWARE=no alone -n 2 -- "$shunt" bench --plain

## tune

tuned=$files/tuned.conf

tune() {
    alone -n 2 -- "$shunt" tune "${brief[@]}" "$@"
}

# tunes_shapes SIZE SIMULATOR_OPTION...: prints the general settings that it tunes, if the file is valid.
tunes_shapes() {
    alone -n 2 "${@:2}" -- "$shunt" tune "${brief[@]}" -s "$1" -r nvls,peer -f -o "$files/shapes.conf" &>"$logs/shapes.log" &&
        SHUNT_CONFIG=$files/shapes.conf "$shunt" info -s >/dev/null &&
        sed -En 's/^#?(blocks_per_multiprocessor|lockstep_blocks) = [0-9]+$/\1/p' "$files/shapes.conf"
}

# tune_with_clock OPTION...: tunes on the clock of tests/command/fake_clock.c.
tune_with_clock() {
    SIM_PRELOAD="$build/tests/command/.libs/libfake_clock.so $build/.libs/libshunt.so" \
        simulate -n 2 --gpus 1 -- "$shunt" tune -c bcast -s 4M -r peer "$@"
}

# Prints each mover that the library had in force during a 4 MiB Allreduce and Allgather on peer.
movers_tried() {
    SHUNT_LOG_LEVEL=debug tune_with_clock -o - 2>&1 | tee "$logs/movers.log" | grep -F 'shunt[0]:' |
        awk '/mover = / { mover = $NF; sums = 0 } /allreduce.*4194304.*peer/ { sums = 1 }
            /allgather.*4194304.*peer/ && sums { print mover }' | uniq | paste -sd' '
}

# mover_written FAST_MOVER GAIN OPTION...: prints the tuned file's line about the mover, if the file is valid.
mover_written() {
    FAKE_FAST_MOVER=$1 FAKE_GAIN=$2 tune_with_clock -f -o "$files/mover.conf" "${@:3}" &>"$logs/mover.log" &&
        SHUNT_CONFIG=$files/mover.conf "$shunt" info -s >/dev/null && sed -n '/mover/p' "$files/mover.conf"
}

tuned_file_is_used() {
    tune -r nvls,nccl -o "$tuned" && SHUNT_CONFIG=$tuned matches '^allreduce +nccl' alone -n 2 -- "$shunt" run -r "${demo[@]}"
}

# keeps_the_file COMMAND...
keeps_the_file() {
    echo "# mine" >"$tuned" && ! "$@" -o "$tuned" && [[ $(cat "$tuned"*) == "# mine" ]]
}

link_survives() {
    echo "# mine" >"$tuned" && chmod 640 "$tuned" && ln -s "$tuned" "$files/link" && tune -f -o "$files/link" &&
        [[ -L $files/link && $(stat -c %a "$tuned") == 640 ]] &&
        SHUNT_CONFIG=$tuned mentions "[alltoallv ranks=2]" "$shunt" info -s
}

check "tune, its file is used" tuned_file_is_used
check "tune, shapes with a switch" prints $'blocks_per_multiprocessor\nlockstep_blocks' tunes_shapes 4M --nvls
check "tune, shapes without one" prints $'blocks_per_multiprocessor\nlockstep_blocks' tunes_shapes 4M
check "tune, no shapes on one GPU" prints "" tunes_shapes 4M --gpus 1
check "tune, nor from small calls" prints "" tunes_shapes 64K --nvls
check "tune, every mover is tried" prints "auto plain bulk cluster2 cluster4 cluster8 auto" movers_tried
check "tune, a mover that clearly wins" prints "mover = cluster4" mover_written cluster4 0.1
check "tune, a mover that barely wins" prints "#mover = auto" mover_written bulk 0.04
check "tune, plain never replaces auto" prints "#mover = auto" mover_written plain 0.1
slow check "tune, a mover that is set must beat auto too" prints "mover = auto" with SHUNT_MOVER=bulk mover_written bulk 0
check "tune, no mover from small calls" prints "" mover_written bulk 0.1 -s 64K
check "tune, a file is not replaced unasked" mentions "--force replaces it" keeps_the_file tune
check "tune, nor after a wrong result" mentions "a result was wrong" keeps_the_file with_wrong_mpi tune "${brief[@]}" -f
check "tune, nor if nothing is offloaded" mentions "no call was offloaded" keeps_the_file tune -f -r nvls,mpi
check "tune, nor with verify on" mentions "turn verify off" keeps_the_file with SHUNT_VERIFY=on tune -f
ln -s nothing "$files/dangling"
check "tune, nor a link to nothing" mentions "--force replaces it" fails tune -o "$files/dangling"
if "$MPIEXEC" --version | grep HYDRA >/dev/null; then
    check "tune, sizes that get no vote" mentions "set it to 0" with MPIR_CVAR_NOLOCAL=1 \
        alone -n 2 --nodes 2 -- "$shunt" tune "${brief[@]}" -r nccl -o -
    check "tune, shapes across hosts" prints lockstep_blocks with MPIR_CVAR_NOLOCAL=1 tunes_shapes 4M --nodes 2 --fabric
    check "tune, the mover across hosts" grep -E '^#?mover = ' "$files/shapes.conf"
else
    skip "tune, across hosts" "only MPICH can be told to see two hosts"
fi
check "bench, disabled" matches "Shunt is disabled" fails with SHUNT_DISABLE=1 alone -n 2 -- "$shunt" bench "${brief[@]}"
check "bench, with verify on" mentions "verify is on" with SHUNT_VERIFY=on alone -n 2 -- "$shunt" bench "${brief[@]}"
check "run, a report's file is kept" prints a.json with SHUNT_REPORT=a.json "$shunt" run -r printenv SHUNT_REPORT
check "info, the settings once a host" mentions "heap_size" alone -n 2 -- "$shunt" info -s
check "tune, a link and its file's mode survive" link_survives
