# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The declarations in src/driver/abi.h, compared with NVIDIA's own headers.

declarations=$tests/../src/driver/abi.h
read -ra header_flags <<<"$(sed -n 's/^CUDA_CPPFLAGS = //p' "$build/Makefile")"
# ./dev installs here the headers that the toolkit lacks.
for folder in "$tests"/../build/headers/*/nvidia/*/include; do
    header_flags+=(-isystem "$folder")
done

# agrees LIBRARY [FOLDER]: with the driver/abi.h in that folder, or else with the real one.
agrees() {
    "${CXX:-c++}" -std=c++17 -fsyntax-only "-DCHECK_${1^^}" -I"${2:-$tests/../src}" "${header_flags[@]}" "$tests/abi/abi.cpp"
}

# rejects LIBRARY EDIT NAME: after a sed edit of the declarations, the assertion about NAME fails.
rejects() {
    mkdir -p "$logs/abi/driver" && sed "$2" "$declarations" >"$logs/abi/driver/abi.h" &&
        matches "static.assert.* failed.*$3" fails agrees "$1" "$logs/abi"
}

# compare LIBRARY HEADER EDIT NAME
compare() {
    if "${CXX:-c++}" -E -x c++ "${header_flags[@]}" - <<<"#include <$2>" &>/dev/null; then
        check "abi, $1" agrees "$1"
        check "abi, a wrong copy of $1" rejects "$1" "$3" "$4"
    else
        skip "abi, $1" "there is no $2"
    fi
}

all_are_compared() {
    local pattern='\b((NCCL|NVML|LT|CUBLASLT)_[A-Z0-9_]+|(nccl|nvml|lt)_[a-z_]+_t)\b'
    ! comm -23 <(grep -oE "$pattern" "$declarations" | sort -u) <(grep -oE "$pattern" "$tests/abi/abi.cpp" | sort -u) | grep .
}

compare NCCL nccl.h 's/int root, nccl_comm_t comm/nccl_comm_t comm, int root/' ncclBroadcast
compare NVML nvml.h 's/unsigned char state/unsigned state/' state
compare cuBLASLt cublasLt.h 's/LT_BF16 = 14/LT_BF16 = 15/' LT_BF16
check "abi, every constant and type is compared" all_are_compared
