# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The Python package: through DLPack on the simulated driver, and with PyTorch and CuPy on a GPU.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
package=$tests/python/package.py

with_package() {
    PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$tests/../python${PYTHONPATH:+:$PYTHONPATH} SHUNT_HEAP_SIZE=2M with_mpi4py "$@"
}

# by_torchrun RANKS SCRIPT...: with the library that has no MPI.
by_torchrun() {
    LD_PRELOAD=$build/.libs/shunt/libshunt-api.so with_package limited "${WITH_MPS:-$tests/../scripts/with-mps}" \
        "$python" -m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node "$@"
}

if [[ $tier != gpu ]] && has_mpi4py; then
    check "Python, DLPack" with_package simulate -n 3 -- "$python" "$package" DLPack
elif [[ $tier != gpu ]]; then
    skip "Python, DLPack" "mpi4py is not installed"
fi
if ! has_gpu || ! "$python" -c 'import cupy, torch' 2>/dev/null; then
    slow skip "Python, PyTorch and CuPy" "they need a GPU, and to be installed"
    return
fi
check "Python, PyTorch" by_torchrun 3 "$package" Torch
check "Python, CuPy" with_package under_mps 2 "$python" "$package" CuPy
check "Python, the MLP example" by_torchrun 4 "$tests/../examples/tensor_parallel_mlp.py"
check "Python, the gradient example" by_torchrun 4 "$tests/../examples/gradient_sum.py"
