# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The CUnit tests of the pure parts.

unit_tests() {
    set -o pipefail
    limited "$build/tests/unit/unit" | sed 's/^  Test: \(.*\) \.\.\.passed$/ok \1/'
}

check "unit tests" unit_tests
