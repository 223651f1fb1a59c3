# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The calls that are staged or refused, on the simulated driver, whose memory faults if the MPI touches it.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"
suite=$build/tests/mpi/suite

# Uploads are slow to arrive, so that a call that does not wait for them leaves stale data.
slow_copies() {
    SIM_COPY_DELAY_US=20 one_gpu "$@"
}

staging_runs "simulated" slow_copies
slow check "staged calls on 5 ranks" with TEST_STAGED_CALLS=300 simulate -n 5 -- "$suite" random_staged_collectives random_staged_messages
check "staged calls on 1 rank" one_gpu 1 "$suite" every_blocking_collective every_nonblocking_collective every_send_mode
check "a receive after a slow copy" with SIM_COPY_DELAY_US=50000 one_gpu 1 "$suite" only_earlier_work_is_awaited
check "a host type of absolute addresses" one_gpu 1 "$suite" a_host_type_is_searched_once
check "a store that fails" mentions "MPI_Waitall failed: cuMemcpyAsync" one_gpu 1 "$suite" a_failed_store_is_reported
check "uploads on a time-sliced GPU" one_gpu 2 "$suite" small_uploads_take_a_copy_engine
check "a refusal names the call and the cure" matches "MPI_Put failed: .*use host or managed memory there, or a CUDA-aware MPI" \
    one_gpu 2 "$suite" one_sided_calls_are_refused
check "beside a CUDA-aware MPI" with SHUNT_MPI_CUDA_AWARE=yes SHUNT_ROUTES=mpi one_gpu 2 "$suite" \
    what_an_aware_mpi_does_badly_is_staged nothing_is_refused_beside_an_aware_mpi
check "CUDA support is not advertised" one_gpu 1 "$suite" cuda_support_is_advertised
check "CUDA support is advertised" with SHUNT_ADVERTISE_CUDA=on one_gpu 1 "$suite" cuda_support_is_advertised
check "the benchmark of messages" matches '^ +65536 ' one_gpu 2 "$build/bench/messages" --rounds 1 --largest 65536

# reported EXPECTED COMMAND...: the report's rows, without their seconds, are those.
reported() {
    SHUNT_REPORT=1 "${@:2}" 2>&1 | sed -E '1,/^collective /d; /^$/,$d; s/ +(-|[0-9]+\.[0-9]+)  / /' | tr -s ' ' | diff <(echo "$1") -
}

check "the report counts staged calls and those passed on" reported "iscan mpi 1 16 host buffer
send_init staged 1 32 function is not offloaded
recv mpi 2 64 host buffer
start staged 2 64 function is not offloaded" one_gpu 1 "$suite" calls_for_the_report
check "the report tells what a CUDA-aware MPI got" matches '^irecv +mpi +1 +16 .*device buffer passed on' \
    with SHUNT_REPORT=1 SHUNT_MPI_CUDA_AWARE=yes one_gpu 1 "$suite" nothing_is_refused_beside_an_aware_mpi
