# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The Spin models: each holds, and each fails when its protocol is broken on purpose.

searches=$build/model

# A line for each model, and one for each flag that breaks it. The quick tier has two models.
list_searches() {
    local model name
    for model in "$tests"/model/*.pml; do
        name=$(basename "$model" .pml)
        [[ $tier == quick && $name != vote && $name != eager ]] && continue
        echo "$name"
        grep -o 'BREAK_[A-Z][A-Z_]*' "$model" | sort -u | sed "s/^/$name /"
    done
}

# search MODEL [FLAG]: exhaustive, up to the first error. A broken model's is found in less time
# than the optimizer would take.
search() {
    local level=1
    [[ -z $2 ]] || level=0
    mkdir "$searches/$1$2" && cd "$searches/$1$2" && spin -a ${2:+"-D$2"} "$tests/model/$1.pml" &&
        ${CC:-cc} -O$level -w -DSAFETY -DCOLLAPSE -o pan pan.c && limited ./pan -m100000 >pan.out
}

# A search takes one core, so several run at a time.
search_all() {
    local name flag job status=0
    rm -rf "$searches" && mkdir "$searches" || return
    while read -r name flag; do
        (($(jobs -rp | wc -l) < $(nproc))) || wait -n || status=1
        search "$name" "$flag" &
    done < <(list_searches)
    for job in $(jobs -p); do
        wait "$job" || status=1
    done
    return $status
}

# found ERRORS MODEL [FLAG]
found() {
    local output=$searches/$2${3-}/pan.out
    cat "$output" && grep -q "errors: $1\$" "$output" && ! grep -qE 'depth too small|out of memory' "$output"
}

check "the models can be searched" search_all
while read -r name flag; do
    if [[ $flag ]]; then
        check "model of the $name fails with $flag" found 1 "$name" "$flag"
    else
        check "model of the $name" found 0 "$name"
    fi
done < <(list_searches)
