/*
 * Usage: suite TEST...   where a TEST is a test's name or a group's. Prints a line for each test.
 */
#include "harness.h"

static const group_t groups[] = {
    {"shapes", shape_tests},
    {"types", type_tests},
    {"memory", memory_tests},
    {"host_slots", host_slot_tests},
    {"cache", cache_tests},
    {"contexts", context_tests},
    {"ordering", ordering_tests},
    {"fallback", fallback_tests},
    {"layouts", layout_tests},
    {"datatypes", datatype_tests},
    {"sparse", sparse_tests},
    {"errors", error_tests},
    {"failures", failure_tests},
    {"routes", route_tests},
    {"symmetric", symmetric_tests},
    {"switch", switch_tests},
    {"links", link_tests},
    {"own_kernels", own_kernel_tests},
    {"soak", soak_tests},
    {"exchanges", exchange_tests},
    {"large", large_tests},
    {"nccl", nccl_tests},
    {"mismatches", mismatch_tests},
    {"absence", absence_tests},
    {"sweep", sweep_tests},
    {"isolation", isolation_tests},
    {"differential", differential_tests},
    {"host_calls", host_call_tests},
    {"gpu_work", gpu_work_tests},
    {"tolerance", tolerance_tests},
    {"eager", eager_tests},
    {"waiting", waiting_tests},
    {"staged_collectives", staged_collective_tests},
    {"staged_messages", staged_message_tests},
    {"staged_requests", staged_request_tests},
    {"staged_local", staged_local_tests},
    {"nonblocking", nonblocking_tests},
    {"progress_thread", progress_thread_tests},
    {"open_calls", open_call_tests},
};

int main(int argc, char **argv)
{
    return run_tests(argc, argv, groups, COUNT_OF(groups));
}
