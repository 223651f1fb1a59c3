/* The route that a call took, and the reason. Their names are part of the report's format. */
#ifndef SHUNT_BASE_OUTCOME_H
#define SHUNT_BASE_OUTCOME_H

typedef enum {
    ROUTE_NVLS,
    ROUTE_PEER,
    ROUTE_NCCL,
    ROUTE_STAGED,
    ROUTE_MPI,
    ROUTE_COUNT
} route_id_t;

typedef enum {
    REASON_NONE,
    REASON_HEAP,       /* Offloaded, but some rank's data passed through its heap. */
    REASON_HOST_SLOTS, /* Offloaded, by way of host memory and with no kernel. */
    REASON_DIFFERS,    /* Offloaded, and `verify` got another result from the MPI. */
    REASON_DISABLED,
    REASON_SETTINGS_DIFFER,
    REASON_BELOW_MIN_SIZE,
    REASON_MPI_WANTED,
    REASON_MPI_IS_FASTER,
    REASON_HOST_BUFFER,
    REASON_EMPTY,
    REASON_USER_OPERATION,
    REASON_DATATYPE,
    REASON_LAYOUT,
    REASON_ARGUMENTS,
    REASON_TWO_ALLOCATIONS,
    REASON_TWO_CONTEXTS,
    REASON_INTERCOMMUNICATOR,
    REASON_OTHER_JOB,
    REASON_UNSEEN,
    REASON_AFTER_REFUSAL,
    REASON_SEVERAL_HOSTS,
    REASON_TOO_SMALL,
    REASON_AFTER_HOST_CALLS,
    REASON_BEFORE_DEVICE_CALLS,
    REASON_NEVER_VOTED,
    REASON_NO_NCCL,
    REASON_NCCL_LACKS,
    REASON_NCCL_LIMIT,
    REASON_TOO_MANY_RANKS,
    REASON_OTHER_RANK,
    REASON_FAR_AHEAD,
    REASON_SENDER_LEFT,
    REASON_TOO_MANY_OPEN,
    REASON_AFTER_HOST_PASSES,
    REASON_WAITS_UNSEEN,
    REASON_MISMATCH,
    REASON_HEAP_BUSY,
    REASON_NO_ROUTE,
    REASON_FAILURE,
    REASON_OVERRUN,
    REASON_TEAM_ENDED,
    REASON_NOT_OFFLOADED,
    REASON_PASSED_ON,
    REASON_REFUSED,
    REASON_COUNT
} reason_t;

typedef struct {
    route_id_t route;
    reason_t reason;
} outcome_t;

const char *route_name(route_id_t route);
const char *reason_name(reason_t reason);

#endif
