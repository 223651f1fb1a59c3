/*
 * One call of a stream function, from the check of its arguments to the last work that it enqueues.
 */
#ifndef SHUNT_STREAM_CALL_H
#define SHUNT_STREAM_CALL_H

#include "stream/team.h"

typedef struct {
    const char *function;
    shunt_team_t *team;
    int rank, ranks;
    shunt_options_t options;
    CUstream stream;
    cuuint64_t capture; /* 0 if the stream is not being captured. */
    context_scope_t scope;
    bool has_begun; /* It has enqueued work that other ranks count on, or that writes an output. */
} stream_call_t;

/* In step s of an exchange, a rank receives from the one s below it. */
static inline int stream_call_sender(const stream_call_t *api, int step)
{
    return (api->rank + api->ranks - step) % api->ranks;
}

/* Makes the team's context current. stream_call_close() must follow a success. */
shunt_status_t stream_call_open(stream_call_t *api, const char *function, shunt_team_t *team,
                                const shunt_options_t *options, CUstream stream);

/*
 * Opens the side streams. It refuses if they are in another capture, which a use would ruin.
 */
shunt_status_t stream_call_open_streams(const stream_call_t *api, bool with_gemms);

/* Returns `status`. A failure of a call that has begun kills the team. */
shunt_status_t stream_call_close(stream_call_t *api, shunt_status_t status);

/* Logs SHUNT_ERROR_ARGUMENT under the function's name. */
shunt_status_t stream_call_refuse(const stream_call_t *api, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether the team's route has the call's operation, for a function with work to enqueue first. */
shunt_status_t stream_call_check_route(const stream_call_t *api, const call_t *call);

/* What a collective puts on a rank's link, in the busier direction. */
double stream_link_bytes(const call_t *call);

/* Enqueues a collective whose arguments have been checked. */
shunt_status_t stream_call_enqueue(stream_call_t *api, const call_t *call, CUstream stream);

/*
 * Checks a stream function's arguments, and makes a call of them. A check does nothing after one
 * has failed, so a function makes them all and then looks at the status once.
 */

typedef struct {
    stream_call_t *api;
    shunt_status_t status;
    element_t element;
    size_t element_bytes;
} check_t;

check_t check_begin(stream_call_t *api, shunt_type_t type);

/* Fails, with this complaint, unless the condition holds. Returns whether all is well so far. */
#define CHECK(check, condition, ...)                                                               \
    ((check)->status == SHUNT_OK &&                                                                \
     ((condition) || ((check)->status = stream_call_refuse((check)->api, __VA_ARGS__), false)))

op_t check_operation(check_t *check, shunt_op_t op);

/* Returns the bytes of `count` elements. */
size_t check_count(check_t *check, const char *name, size_t count);

/* The buffer must be empty, or device memory of the team's GPU. */
buffer_t check_buffer(check_t *check, const char *name, const void *pointer, size_t bytes);

/* If the options promise symmetric memory, checks that as far as one rank can. */
void check_symmetric(check_t *check, const char *name, buffer_t *buffer, size_t bytes);

/*
 * They must not overlap, unless the first starts at offset `allowed` of the second. SIZE_MAX allows
 * none.
 */
void check_apart(check_t *check, const buffer_t *first, const buffer_t *second, size_t allowed);

/*
 * Fills in one side of the team's portions, and returns the bytes that they span. The blocks follow
 * each other if there are no displacements.
 */
size_t check_blocks(check_t *check, const char *name, const size_t counts[],
                    const size_t displacements[], space_t space);

/* Returns a call that uses the team's portions, all of them empty. */
call_t check_new_call(const check_t *check, collective_t collective, op_t op);

#endif
