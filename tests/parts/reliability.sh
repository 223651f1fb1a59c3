# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# Late and dead ranks, isolation, and random calls, on the simulated driver.

suite=$build/tests/mpi/suite

# says_once PATTERN TEST MACHINE...: the test passes, and one line of its log matches.
# shellcheck disable=SC2016 # Each rank's shell expands it.
says_once() {
    export TEST_LOG=$build/late.log SHUNT_LATE_AFTER=${SHUNT_LATE_AFTER:-100ms}
    : >"$TEST_LOG"
    simulate "${@:3}" -- sh -c 'exec "$@" 2>>"$TEST_LOG"' sh "$suite" "$2" &&
        [[ $(grep -cE "$1" "$TEST_LOG") == 1 ]] && return
    cat "$TEST_LOG"
    return 1
}

late="^shunt.0.: warning: MPI_Bcast on the solver's .* 100ms .*"
check "late ranks are named" says_once "$late ranks 1-2" late_in_a_later_call -n 3
slow check "late ranks, in the first call" with SHUNT_LATE_AFTER=2s says_once \
    "${late/100ms/2s} ranks 1, 4" late_in_the_first_call -n 6 --nodes 2 --fabric
check "late ranks, across hosts" says_once "$late other ranks " late_in_a_later_call -n 2 --nodes 2 --fabric
check "a late default stream is named" with SHUNT_EAGER_SIZE=0 SHUNT_LATE_AFTER=2s says_once \
    "^shunt.0.: warning: MPI_Bcast .* rank 1 .*default stream" \
    late_default_stream -n 2
slow check "a late default stream, on its own rank" with SHUNT_EAGER_SIZE=0 SHUNT_LATE_AFTER=2s says_once \
    "^shunt.1.: warning: MPI_Bcast .* its default stream$" late_default_stream -n 2

check "a late start is named" says_once "^shunt.0.: warning: MPI_Ibcast on the solver's .* 100ms .* ranks 1-2 to start" \
    late_to_start -n 3

# ends_as_expected TEST MACHINE...: a shell stands in for each rank, so that the launcher sees no death.
# shellcheck disable=SC2016 # Each rank's shell expands it.
ends_as_expected() {
    matches '^all is as expected' fails simulate "${@:2}" -- sh -c '"$@"; [ $? = 137 ] && exec sleep 60; exit 1' sh "$suite" "$1"
}

gives_up() {
    SHUNT_LATE_AFTER=2s SHUNT_LATE_IS_ERROR=on ends_as_expected lateness_is_an_error "$@"
}

check "lateness as an error" gives_up -n 3 --gpus 1
slow check "lateness as an error, in the first call" with TEST_FIRST_CALL=1 gives_up -n 2
slow check "lateness as an error, across hosts" gives_up -n 2 --nodes 2 --fabric

# Each would otherwise wait for ever, or for SHUNT_BARRIER_TIMEOUT, and run into the time limit.
dies() {
    TEST_TIME_LIMIT=30 ends_as_expected a_rank_dies "$@"
}

check "a rank dies between calls" dies -n 3
slow check "a rank dies before it has settled" with TEST_DEATH=cuEventQuery dies -n 3 --gpus 1
check "a worker dies" with TEST_DEATH=cuLaunchKernel dies -n 3 --gpus 3
slow check "a rank dies in lockstep" with TEST_DEATH=cuLaunchKernel SHUNT_ROUTES=nvls,peer dies -n 2 --nvls
slow check "a rank dies in NCCL" with TEST_DEATH=ncclAllReduce SHUNT_ROUTES=nccl dies -n 2
check "a rank dies before a start" with TEST_TIME_LIMIT=30 ends_as_expected a_rank_dies_before_a_start -n 3
slow check "a rank dies in an open call" with TEST_TIME_LIMIT=30 TEST_DEATH=cuLaunchKernel ends_as_expected a_rank_dies_before_a_start -n 3
check "a rank of a stream team dies" with TEST_TIME_LIMIT=30 ends_as_expected a_rank_of_a_stream_team_dies -n 2

check "an overrun that nobody hears of ends the job" matches 'shunt.1.: error: .* so the job ends' \
    fails simulate -n 2 -- "$suite" overrun_that_nobody_hears_of
check "overruns beside neighbours" with SIM_ADJACENT=1 SHUNT_EAGER_SIZE=0 simulate -n 3 -- "$suite" mismatches absolute_addresses

check "a job's children" simulate -n 2 -- "$suite" isolation

# Their seeds differ, so that one's data in the other would be a wrong answer.
side_by_side() {
    TEST_SEED=2 simulate -n 2 -- "$suite" differential &
    TEST_SEED=3 simulate -n 2 -- "$suite" differential && wait $!
}

check "two jobs side by side" with TEST_CALLS=300 side_by_side

# in_empty_directories COMMAND...: with a /dev/shm and a /tmp of its own, which are then listed.
in_empty_directories() {
    limited unshare --map-root-user --mount sh -c 'mount -t tmpfs none /dev/shm && mount -t tmpfs none /tmp || exit
        TMPDIR=/tmp "$@" 2>&1; find /dev/shm /tmp -mindepth 1 -printf "left: %p\n"' sh "$@"
}

leaves_no_file() {
    local output
    output=$(in_empty_directories "$tests/sim/run" "$build" -n 2 --gpus 1 -- "$suite" killed_in_set_up)
    echo "$output"
    grep -q '^killing' <<<"$output" && ! grep -q '^left: ' <<<"$output"
}

if [[ $(in_empty_directories ls "$suite" "$tests/run" 2>&1 | grep -c '^/') == 2 ]]; then
    check "a killed job leaves no file" leaves_no_file
else
    skip "a killed job leaves no file" "it needs mount namespaces, and a build outside /tmp"
fi

# at_random ROUTES MACHINE...
at_random() {
    SHUNT_ROUTES=$1 SHUNT_HEAP_SIZE=2M SHUNT_NCCL_COMMUNICATORS=64 simulate "${@:2}" -- "$suite" differential
}

check "random calls, peer" at_random auto -n 4 --gpus 3
slow check "random calls, one GPU" with TEST_SEED=7 TEST_CALLS=3000 at_random auto -n 4 --gpus 1
check "random calls, nvls" with TEST_SEED=4 at_random nvls,peer -n 3 --nvls
check "random calls, a fabric" with TEST_SEED=5 at_random nvls,peer -n 4 --nodes 2 --nvls --fabric
check "random calls, nccl" with TEST_SEED=6 at_random nccl -n 5 --nodes 2 --gpus 2
