# shellcheck shell=bash disable=SC2154 # Sourced by ./dev, which sets $root.
# Installs what is missing: Debian's packages, and the CUDA compiler from NVIDIA's Python packages.

CUDA_PACKAGES=(nvidia-{cuda-nvcc,cuda-crt,nvvm}"==13.0.88" "nvidia-cuda-runtime==13.0.96" "nvidia-cuda-cccl==13.0.85"
    "nvidia-nvtx==13.0.85" "nvidia-cufft==12.0.0.61")

say() {
    echo "dev: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# need THING:PACKAGE...: installs the package of each command or absolute path that is absent.
need() {
    local pair missing=() sudo=()
    for pair in "$@"; do
        [[ ${pair%:*} == /* && -e ${pair%:*} ]] || command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null || die "install these Debian packages' equivalents first: ${missing[*]}"
    ((EUID == 0)) || sudo=(sudo)
    say "installing ${missing[*]}"
    { "${sudo[@]}" apt-get update -qq &&
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}"; } \
        >/dev/null </dev/null || die "apt-get could not install ${missing[*]}"
}

is_recent() {
    [[ $("$1" --version) =~ release\ ([0-9]+)\.([0-9]+) ]] && ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 1204))
}

# pip_install DIRECTORY PACKAGE...
pip_install() {
    need pip3:python3-pip
    PIP_ROOT_USER_ACTION=ignore pip3 install --quiet --upgrade --only-binary=:all: --target "$@" >&2
}

# Sets $nvcc.
find_cuda() {
    local own=$root/build/cuda/nvidia/cu13/bin/nvcc
    for nvcc in "${NVCC-}" "${CUDA_HOME:+$CUDA_HOME/bin/nvcc}" nvcc /usr/local/cuda/bin/nvcc "$own"; do
        nvcc=$(command -v "$nvcc") && is_recent "$nvcc" && return
    done
    say "there is no recent CUDA toolkit: installing NVIDIA's compiler packages in build/cuda"
    pip_install "$root/build/cuda" "${CUDA_PACKAGES[@]}" ||
        die "could not install a CUDA toolkit; set CUDA_HOME to one of version 12.4 or later"
    nvcc=$own
}

need_build_tools() {
    local triplet
    triplet=$(uname -m)-linux-gnu
    need gcc:gcc g++:g++ make:make autoreconf:autoconf automake:automake libtoolize:libtool flock:util-linux \
        /usr/include/ini.h:libinih-dev /usr/include/hwloc.h:libhwloc-dev
    if [[ $1 == mpich ]]; then
        need mpiexec.mpich:mpich "/usr/include/$triplet/mpich/mpi.h:libmpich-dev"
    else
        need mpiexec.openmpi:openmpi-bin "/usr/lib/$triplet/openmpi/include/mpi.h:libopenmpi-dev"
    fi
    find_cuda
}

# The wheel has a module for each MPI. That for MPICH asks for it by a name that Debian's lacks.
need_mpi4py() {
    local packages=$root/build/python
    need python3:python3
    if ! compgen -G "$packages/mpi4py/MPI.*$(python3 -c 'import sys; print(sys.implementation.cache_tag)')*" >/dev/null; then
        say "installing mpi4py in build/python"
        pip_install "$packages" "mpi4py==4.1.2" || say "could not install mpi4py; its tests need one on the system"
    fi
    mkdir -p "$packages/lib"
    ln -sf "/usr/lib/$(uname -m)-linux-gnu/libmpich.so.12" "$packages/lib/libmpi.so.12"
}

# need_header HEADER PACKAGE: for tests/parts/abi.sh, which skips a library whose header is missing.
need_header() {
    local folder=$root/build/headers/${1%.h}
    compgen -G "$folder/nvidia/*/include/$1" >/dev/null && return
    "$nvcc" -E -x c++ - <<<"#include <$1>" &>/dev/null && return
    say "installing $1 in build/headers"
    pip_install "$folder" --no-deps "$2" || say "could not install $1"
    rm -rf "$folder"/nvidia/*/lib
}

# The last two packages have hundreds of megabytes, so only CI fetches them.
need_vendor_headers() {
    need g++:g++
    find_cuda
    need_header nvml.h nvidia-nvml-dev==13.0.87
    [[ ${CI-} ]] || return 0
    need_header nccl.h nvidia-nccl-cu13==2.28.9
    need_header cublasLt.h nvidia-cublas==13.1.0.3
}

need_test_tools() {
    need /usr/include/CUnit/CUnit.h:libcunit1-dev spin:spin gfortran:gfortran jq:jq xmllint:libxml2-utils groff:groff-base
    need_mpi4py
    need_vendor_headers
    local tools=$root/build/cuda-tools
    PATH=$PATH:/usr/local/cuda/bin:$tools/nvidia/cu13/bin
    command -v cuobjdump >/dev/null && command -v nvdisasm >/dev/null && return
    say "installing NVIDIA's disassembler in build/cuda-tools"
    pip_install "$tools" nvidia-cuda-{cuobjdump,nvdisasm}"==13.*" || die "could not install cuobjdump"
}

# need_conda FOLDER PACKAGE
need_conda() {
    [[ ! -f $1/include/mpi.h ]] || return 0
    command -v micromamba >/dev/null || die "micromamba is needed to fetch $2"
    say "installing $2 in ${1#"$root"/}"
    micromamba create -y -q -p "$1" -c conda-forge "$2" >&2 || die "could not install $2"
}

# Debian has only MPICH 4.0 and Open MPI 4.1.
need_newer_mpis() {
    export TEST_OPENMPI_5=${TEST_OPENMPI_5:-$root/build/openmpi-5} TEST_MPICH_5=${TEST_MPICH_5:-$root/build/mpich-5}
    need_conda "$TEST_OPENMPI_5" openmpi=5.0.11
    need_conda "$TEST_MPICH_5" mpich=5.0.2
}

need_install_tools() {
    need_test_tools
    need git:git cmake:cmake pkg-config:pkgconf /usr/share/modules/init/bash:environment-modules
    python3 -c 'import ensurepip' 2>/dev/null || need /usr/share/python-wheels:python3-venv
}

need_linters() {
    need clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck mypy:mypy
    PATH=$PATH:$root/build/ruff/bin
    command -v ruff >/dev/null || pip_install "$root/build/ruff" ruff==0.14.4 || die "could not install ruff"
}
