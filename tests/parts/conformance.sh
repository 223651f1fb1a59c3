# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# One test of the driver's calls, on the simulated driver and on NVIDIA's.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
conformance=$build/tests/conformance/conformance

# Not under SIM_STRICT, since the tests break rules to see the refusals.
simulated_driver() {
    local world status=0
    world=$(mktemp) || return
    limited env -u CUDA_VISIBLE_DEVICES -u SIM_STRICT SIM_WORLD="$world" SIM_GPUS=2 SIM_NVLS=1 SIM_FABRIC=1 \
        LD_LIBRARY_PATH="$build/tests/sim/.libs" "$conformance" 2>"$logs/conformance_refusals.log" || status=$?
    rm -f "$world"
    return $status
}

check "conformance, simulated" simulated_driver
if has_gpu; then
    slow check "conformance, GPU" limited "$conformance"
else
    slow skip "conformance, GPU" "there is none"
fi
