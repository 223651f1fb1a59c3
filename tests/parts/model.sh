# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The Spin models: each holds, and each fails when its protocol is broken on purpose.

# verify MODEL ERRORS [-DFLAG]: an exhaustive search finds that many errors. It stops at the first,
# which is found in less time than the optimizer would take.
verify() {
    local work=$build/model level=$(($2 == 0))
    mkdir -p "$work" && cd "$work" || return
    spin -a "${@:3}" "$tests/model/$1.pml" && ${CC:-cc} -O"$level" -w -DSAFETY -DCOLLAPSE -o pan pan.c || return
    limited ./pan -m100000 | tee pan.out
    grep -q "errors: $2\$" pan.out && ! grep -qE 'depth too small|out of memory' pan.out
}

for model in "$tests"/model/*.pml; do
    name=$(basename "$model" .pml)
    check "model of the $name" verify "$name" 0
    while read -r flag; do
        check "model of the $name fails with $flag" verify "$name" 1 "-D$flag"
    done < <(grep -o 'BREAK_[A-Z][A-Z_]*' "$model" | sort -u)
done
