#include "base/outcome.h"

const char *route_name(route_id_t route)
{
    static const char *const names[ROUTE_COUNT] = {
        [ROUTE_NVLS] = "nvls",     [ROUTE_PEER] = "peer", [ROUTE_NCCL] = "nccl",
        [ROUTE_STAGED] = "staged", [ROUTE_MPI] = "mpi",
    };
    return names[route];
}

static const char *const reason_names[REASON_COUNT] = {
    [REASON_NONE] = "",
    [REASON_HEAP] = "through the heap",
    [REASON_HOST_SLOTS] = "through host memory",
    [REASON_DIFFERS] = "result differs from the MPI's",
    [REASON_DISABLED] = "disabled",
    [REASON_SHUT_DOWN] = "MPI is shutting down",
    [REASON_SETTINGS_DIFFER] = "settings differ between ranks",
    [REASON_BELOW_MIN_SIZE] = "below min_size",
    [REASON_MPI_WANTED] = "routes is mpi",
    [REASON_MPI_IS_FASTER] = "the MPI is faster",
    [REASON_HOST_BUFFER] = "host buffer",
    [REASON_EMPTY] = "no data",
    [REASON_USER_OPERATION] = "user operation",
    [REASON_DATATYPE] = "no kernel for the datatype",
    [REASON_DERIVED_REDUCTION] = "reduction of a derived type",
    [REASON_LAYOUT] = "datatype is too complex",
    [REASON_ARGUMENTS] = "illegal arguments",
    [REASON_OPERATION] = "operation is not defined for the datatype",
    [REASON_OVERLAP] = "buffers overlap",
    [REASON_TWO_ALLOCATIONS] = "buffer leaves its allocation",
    [REASON_TWO_CONTEXTS] = "buffers in two contexts",
    [REASON_INTERCOMMUNICATOR] = "intercommunicator",
    [REASON_OTHER_JOB] = "communicator reaches another job",
    [REASON_UNSEEN] = "communicator's constructor was not intercepted",
    [REASON_AFTER_REFUSAL] = "after a call that the MPI refused",
    [REASON_SEVERAL_HOSTS] = "several hosts",
    [REASON_NONBLOCKING_ACROSS_HOSTS] = "nonblocking call across hosts",
    [REASON_NONBLOCKING_RANKS] = "nonblocking call on too many ranks",
    [REASON_NONBLOCKING_SESSION] = "nonblocking call on a later session's communicator",
    [REASON_TOO_SMALL] = "too small for a vote across hosts",
    [REASON_AFTER_HOST_CALLS] = "no vote after a run of host calls",
    [REASON_BEFORE_DEVICE_CALLS] = "no vote before an offloaded call",
    [REASON_NEVER_VOTED] = "no vote across hosts unless routes is set",
    [REASON_NO_NCCL] = "NCCL is not available",
    [REASON_NCCL_CONTEXT] = "NCCL needs the primary context",
    [REASON_NCCL_VERSIONS] = "NCCL's versions differ",
    [REASON_NCCL_LACKS] = "NCCL lacks the type or operation",
    [REASON_NCCL_SCAN] = "NCCL has no scan",
    [REASON_NCCL_ROUNDS] = "deterministic rules out NCCL",
    [REASON_NCCL_LIMIT] = "too many NCCL communicators",
    [REASON_TOO_MANY_RANKS] = "too many ranks on one GPU",
    [REASON_OTHER_RANK] = "another rank declined",
    [REASON_FAR_AHEAD] = "no room for an eager call",
    [REASON_NO_RINGS] = "too many communicators for eager calls",
    [REASON_SENDER_LEFT] = "a sender did not wait",
    [REASON_TOO_MANY_OPEN] = "too many open calls",
    [REASON_TOO_MANY_PERSISTENT] = "too many persistent requests",
    [REASON_AFTER_HOST_PASSES] = "after large calls through host memory",
    [REASON_WAITS_UNSEEN] = "completion calls are not intercepted",
    [REASON_MISMATCH] = "ranks disagree on the call",
    [REASON_HEAP_BUSY] = "heap in use by another thread",
    [REASON_NO_ROUTE] = "no allowed route",
    [REASON_FAILURE] = "set-up failed",
    [REASON_OVERRUN] = "count too large for the buffer",
    [REASON_TEAM_ENDED] = "a rank died or gave up",
    [REASON_NOT_OFFLOADED] = "function is not offloaded",
    [REASON_PASSED_ON] = "device buffer passed on",
    [REASON_REFUSED] = "device buffer refused",
};

const char *reason_name(reason_t reason)
{
    return reason_names[reason];
}
