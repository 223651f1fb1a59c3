# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# What the compiler made of the shipped kernels, for Hopper and later GPUs.

library=$build/.libs/libshunt.so
listings=$logs/instructions

# list_accesses ARCH: a line for each kernel and each form of load or store that it has.
list_accesses() {
    cuobjdump -sass -arch "$1" "$library" | awk '/Function :/ { name = $3 }
        match($0, / (LDG|STG)[.A-Za-z0-9]*/) { print name substr($0, RSTART, RLENGTH) }' | sort -u >"$listings/$1"
}

disassemble() {
    local architectures arch jobs=() job
    rm -rf "$listings" && mkdir "$listings" &&
        architectures=$(cuobjdump -lelf "$library" | grep -oE 'sm_(9[0-9]|1[0-9]{2})' | sort -u) || return
    for arch in $architectures; do
        list_accesses "$arch" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || return
    done
}

# all_have KERNEL PATTERN: for every architecture, the kernel has an instruction that matches.
all_have() {
    local listing
    for listing in "$listings"/*; do
        grep -qE "^shunt_$1 $2" "$listing" || { echo "${listing##*/}: shunt_$1 has no $2" && return 1; }
    done
}

switch_instructions() {
    local op
    printf '%s\n' "SUM_U32 ADD.32" "SUM_U64 ADD.64" "SUM_F32 ADD.F32x4" "SUM_F64 ADD.F64" \
        "SUM_F16 (F32|HP)ADD.F16x8" "SUM_BF16 (F32|HP)ADD.BF16x8"
    for op in MIN MAX; do
        printf "${op}_%s $op.%s\n" U32 32 U64 64 I32 S32 I64 S64 F16 F16x8 BF16 BF16x8
    done
    for op in AND OR XOR; do
        printf "B${op}_%s $op.64\n" U8 U32
    done
}

# In the machine code, multimem.ld_reduce is LDGMC. The stores and the barrier's addition look like
# ordinary ones there, so they are looked for in the PTX.
has_multimem() {
    local ptx kernel instruction
    ptx=$(cuobjdump -ptx "$library") || return
    for instruction in multimem.st.relaxed.sys.global.{v4.f32,b64,b32} multimem.red.release.sys; do
        grep -qF "$instruction" <<<"$ptx" || { echo "no $instruction" && return 1; }
    done
    # A block barrier has three: before the signal, after it and after the wait. A pairwise barrier has one,
    # and the pipeline through the switch has two.
    (($(grep -c fence.proxy.alias <<<"$ptx") == 4 * $(grep -c multimem.red <<<"$ptx") + 2)) ||
        { echo "a barrier lacks an alias fence" && return 1; }
    while read -r kernel instruction; do
        all_have "$kernel" "LDGMC\\.E\\.$instruction\\." &&
            all_have pipeline_multicast "LDGMC\\.E\\.$instruction\\." || return
    done < <(switch_instructions)
}

# The small variants hold no copy loop, so their vector accesses are the reduction's. Padded pairs have none.
moves_whole_vectors() {
    local kernels kernel
    kernels=$(sed -n 's/^shunt_\(.*_small\) .*/\1/p' "$listings"/* | grep -vE '(16|64)_I32' | sort -u) || return
    for kernel in $kernels; do
        all_have "$kernel" 'LDG\.E\.128$' && all_have "$kernel" 'STG\.E\.128$' || return
    done
}

if ! command -v cuobjdump >/dev/null; then
    skip "the library's instructions" "cuobjdump is not installed"
    return
fi
check "the library's kernels can be disassembled" disassemble
check "the library holds the multimem instructions" has_multimem
check "kernels load and store whole vectors of global memory" moves_whole_vectors
