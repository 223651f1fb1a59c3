/* The C wrappers of the functions that start, complete and free requests. */
#include "core/progress.h"
#include "core/report.h"
#include "pmpi/error.h"
#include "pmpi/request.h"
#include "pmpi/wrapper.h"

#include <stdlib.h>

enum { FEW_STATUSES = 32 };

/* A call that may complete Shunt's requests. A receive needs its status, even an ignored one. */
typedef struct {
    const char *function;
    int count;
    MPI_Request *requests; /* Even a const array gets other handles for the time of the call. */
    request_entry_t *taken;
    MPI_Status *statuses, *allocated, few[FEW_STATUSES];
    bool has_many_statuses; /* Errors are returned in them. */
} completion_t;

/* What the MPI's function has said. */
typedef struct {
    int code;
    int count;          /* Of the statuses that it has set. */
    const int *indices; /* Of their requests, or NULL if they are the first ones. */
} results_t;

/* Returns false if the call goes to the MPI as it is. */
static bool take(completion_t *c, const char *function, int count, const MPI_Request requests[])
{
    c->taken = requests_are_tracked() ? requests_take(count, requests) : NULL;
    c->function = function;
    c->count = count;
    c->requests = (MPI_Request *)requests;
    c->allocated = NULL;
    return c->taken != NULL;
}

/* The same for a call that completes requests. It must end with give_back(). */
static bool take_to_complete(completion_t *c, const char *function, int count,
                             const MPI_Request requests[])
{
    if (!take(c, function, count, requests))
        return false;
    for (const request_entry_t *request = c->taken; request; request = request->next) {
        if (request->offloaded)
            offloaded_lend_handle(request->offloaded, &c->requests[request->index]);
    }
    return true;
}

static void give_back(const completion_t *c)
{
    for (const request_entry_t *request = c->taken; request; request = request->next) {
        if (request->offloaded)
            offloaded_restore_handle(request->offloaded, &c->requests[request->index]);
    }
    requests_return(c->taken, c->requests);
}

/* Advances the offloaded calls. Returns a bit for each offloaded_state_t that one is in. */
static unsigned test_offloaded(const completion_t *c)
{
    unsigned states = 0;
    for (const request_entry_t *request = c->taken; request; request = request->next)
        states |= request->offloaded ? 1U << offloaded_test(request->offloaded) : 0;
    return states;
}

/* The watchdog runs within the tests, where it knows which ranks each call waits for. */
static void wait_for_offloaded(wait_test_t *test, void *argument)
{
    static const progress_t progress = {.drive = bootstrap_drive_mpi};
    progress_begin_wait();
    wait_until(&(wait_t){.progress = &progress}, test, argument);
    progress_end_wait();
}

/* It moves the cursor past the requests that need no more waiting. */
static bool have_all_completed(void *argument)
{
    const request_entry_t **cursor = argument;
    while (*cursor &&
           (!(*cursor)->offloaded || offloaded_test((*cursor)->offloaded) != OFFLOADED_PENDING))
        *cursor = (*cursor)->next;
    return !*cursor;
}

static void await_all_offloaded(const completion_t *c)
{
    const request_entry_t *cursor = c->taken;
    while (cursor && !cursor->offloaded)
        cursor = cursor->next;
    if (cursor)
        wait_for_offloaded(have_all_completed, &cursor);
}

/* MPI_Waitany or MPI_Waitsome. The MPI cannot be left to wait while it might wait for Shunt. */
typedef struct {
    const completion_t *c;
    int *indices, *done; /* `done` is NULL in MPI_Waitany. */
    bool has_result;
    int code;
} partial_wait_t;

static bool has_any_completed(void *argument)
{
    partial_wait_t *w = argument;
    const completion_t *c = w->c;
    const unsigned states = test_offloaded(c);
    if (states & 1U << OFFLOADED_COMPLETE || !(states & 1U << OFFLOADED_PENDING))
        return true;
    int flag = 0;
    w->code = w->done ? PMPI_Testsome(c->count, c->requests, w->done, w->indices, c->statuses)
                      : PMPI_Testany(c->count, c->requests, w->indices, &flag, c->statuses);
    w->has_result = w->code != MPI_SUCCESS || (w->done ? *w->done != 0 : flag);
    return w->has_result;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the MPI writes through the copies. */
static int wait_for_some(const completion_t *c, int *done, int indices[])
{
    partial_wait_t w = {c, indices, done, .has_result = false};
    wait_for_offloaded(has_any_completed, &w);
    if (w.has_result)
        return w.code;
    return done ? NEXT(Waitsome)(c->count, c->requests, done, indices, c->statuses)
                : NEXT(Waitany)(c->count, c->requests, indices, c->statuses);
}

static void use_status(completion_t *c, MPI_Status *status)
{
    c->has_many_statuses = false;
    c->few[0] = (MPI_Status){0};
    c->statuses = status == MPI_STATUS_IGNORE ? c->few : status;
}

/* Returns an MPI error code. After a failure the requests are as they were. */
static int use_statuses(completion_t *c, MPI_Status statuses[], int count)
{
    c->has_many_statuses = true;
    c->statuses = statuses;
    if (statuses != MPI_STATUSES_IGNORE)
        return MPI_SUCCESS;
    if (count <= FEW_STATUSES) {
        c->statuses = memset(c->few, 0, (size_t)count * sizeof *c->few);
        return MPI_SUCCESS;
    }
    c->statuses = c->allocated = calloc((size_t)count, sizeof *c->allocated);
    if (c->allocated)
        return MPI_SUCCESS;
    const int code = request_raise(c->taken, c->function, log_no_memory("a call's statuses"));
    give_back(c);
    return code;
}

static bool has_errors_in_statuses(int code)
{
    int class = MPI_SUCCESS;
    return code != MPI_SUCCESS && MPI_CALL(Error_class, code, &class) == SHUNT_OK &&
           class == MPI_ERR_IN_STATUS;
}

/* After any other error, the function's output arguments may not have been set. */
static bool has_results(int code)
{
    return code == MPI_SUCCESS || error_is_truncation(code) || has_errors_in_statuses(code);
}

/* The indices ascend in every known MPI, so a search goes on from where the last one ended. */
static request_entry_t *find(const completion_t *c, request_entry_t **cursor, int index)
{
    if ((*cursor)->index > index)
        *cursor = c->taken;
    while ((*cursor)->next && (*cursor)->next->index <= index)
        *cursor = (*cursor)->next;
    return (*cursor)->index == index ? *cursor : NULL;
}

/* Reports that the output of result `k` was lost, and returns the function's new error code. */
static int fail(const completion_t *c, results_t results, int k, int code)
{
    if (!c->has_many_statuses)
        return code;
    for (int i = 0; i < results.count && results.code == MPI_SUCCESS; i++)
        c->statuses[i].MPI_ERROR = MPI_SUCCESS;
    c->statuses[k].MPI_ERROR = code;
    return MPI_ERR_IN_STATUS;
}

/* All transfers are enqueued before the first wait, so that they overlap. */
static int finish(completion_t *c, results_t results)
{
    const bool has_errors = c->has_many_statuses && results.code != MPI_SUCCESS;
    request_entry_t *cursor = c->taken;
    for (int k = 0; k < results.count; k++) {
        request_entry_t *request = find(c, &cursor, results.indices ? results.indices[k] : k);
        const int code = has_errors ? c->statuses[k].MPI_ERROR : results.code;
        if (request && code != MPI_ERR_PENDING)
            request_store(request, code, &c->statuses[k]);
    }
    for (int k = 0; k < results.count; k++) {
        request_entry_t *request = find(c, &cursor, results.indices ? results.indices[k] : k);
        const shunt_status_t status = request ? request_await(request) : SHUNT_OK;
        if (status != SHUNT_OK)
            results.code = fail(c, results, k, request_raise(request, c->function, status));
    }
    give_back(c);
    free(c->allocated);
    return requests_after_call(results.code);
}

/* `flag` is NULL in a function that waits. */
static int finish_all(completion_t *c, int code, int count, const int *flag)
{
    const bool are_complete = has_results(code) && (code != MPI_SUCCESS || !flag || *flag);
    return finish(c, (results_t){code, are_complete ? count : 0, NULL});
}

static int finish_any(completion_t *c, int code, const int *index, const int *flag)
{
    const bool is_complete = has_results(code) && (code != MPI_SUCCESS || !flag || *flag);
    return finish(c, (results_t){code, is_complete && *index != MPI_UNDEFINED, index});
}

static int finish_some(completion_t *c, int code, const int *count, const int indices[])
{
    const bool has_some = has_results(code) && *count != MPI_UNDEFINED;
    return finish(c, (results_t){code, has_some ? *count : 0, indices});
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    completion_t c;
    if (!take_to_complete(&c, __func__, 1, request))
        return requests_after_call(NEXT(Wait)(request, status));
    use_status(&c, status);
    await_all_offloaded(&c);
    return finish_all(&c, NEXT(Wait)(request, c.statuses), 1, NULL);
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    completion_t c;
    if (!take_to_complete(&c, __func__, 1, request))
        return requests_after_call(NEXT(Test)(request, flag, status));
    use_status(&c, status);
    test_offloaded(&c);
    return finish_all(&c, NEXT(Test)(request, flag, c.statuses), 1, flag);
}

int MPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    completion_t c;
    if (!take_to_complete(&c, __func__, 1, &request))
        return requests_after_call(NEXT(Request_get_status)(request, flag, status));
    use_status(&c, status);
    test_offloaded(&c);
    return finish_all(&c, NEXT(Request_get_status)(request, flag, c.statuses), 1, flag);
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    completion_t c;
    if (!take_to_complete(&c, __func__, count, requests))
        return requests_after_call(NEXT(Waitany)(count, requests, index, status));
    use_status(&c, status);
    return finish_any(&c, wait_for_some(&c, NULL, index), index, NULL);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[])
{
    completion_t c;
    if (!take_to_complete(&c, __func__, count, requests))
        return requests_after_call(NEXT(Waitall)(count, requests, statuses));
    const int code = use_statuses(&c, statuses, count);
    if (code != MPI_SUCCESS)
        return code;
    await_all_offloaded(&c);
    return finish_all(&c, NEXT(Waitall)(count, requests, c.statuses), count, NULL);
}

int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
    completion_t c;
    if (!done || !take_to_complete(&c, __func__, count, requests))
        return requests_after_call(NEXT(Waitsome)(count, requests, done, indices, statuses));
    const int code = use_statuses(&c, statuses, count);
    return code != MPI_SUCCESS ? code
                               : finish_some(&c, wait_for_some(&c, done, indices), done, indices);
}

/* MPI 4.1 has forms of these that leave the requests alone, and whose array is const. */

#define TEST_ANY(name, qualifier)                                                                  \
    int MPI_##name(int count, qualifier MPI_Request requests[], int *index, int *flag,             \
                   MPI_Status *status)                                                             \
    {                                                                                              \
        completion_t c;                                                                            \
        if (!take_to_complete(&c, __func__, count, requests))                                      \
            return requests_after_call(NEXT(name)(count, requests, index, flag, status));          \
        use_status(&c, status);                                                                    \
        test_offloaded(&c);                                                                        \
        return finish_any(&c, NEXT(name)(count, requests, index, flag, c.statuses), index, flag);  \
    }

#define TEST_ALL(name, qualifier)                                                                  \
    int MPI_##name(int count, qualifier MPI_Request requests[], int *flag, MPI_Status statuses[])  \
    {                                                                                              \
        completion_t c;                                                                            \
        if (!take_to_complete(&c, __func__, count, requests))                                      \
            return requests_after_call(NEXT(name)(count, requests, flag, statuses));               \
        test_offloaded(&c);                                                                        \
        const int code = use_statuses(&c, statuses, count);                                        \
        return code != MPI_SUCCESS                                                                 \
                   ? code                                                                          \
                   : finish_all(&c, NEXT(name)(count, requests, flag, c.statuses), count, flag);   \
    }

#define TEST_SOME(name, qualifier)                                                                 \
    int MPI_##name(int count, qualifier MPI_Request requests[], int *done, int indices[],          \
                   MPI_Status statuses[])                                                          \
    {                                                                                              \
        completion_t c;                                                                            \
        if (!take_to_complete(&c, __func__, count, requests))                                      \
            return requests_after_call(NEXT(name)(count, requests, done, indices, statuses));      \
        int code = use_statuses(&c, statuses, count);                                              \
        if (code != MPI_SUCCESS)                                                                   \
            return code;                                                                           \
        test_offloaded(&c);                                                                        \
        code = NEXT(name)(count, requests, done, indices, c.statuses);                             \
        return finish_some(&c, code, done, indices);                                               \
    }

TEST_ANY(Testany, )
TEST_ALL(Testall, )
TEST_SOME(Testsome, )
#if MPI_VERSION >= 4 /* They are MPI 4.1's, which a later version of the same family has. */
TEST_ANY(Request_get_status_any, const)
TEST_ALL(Request_get_status_all, const)
TEST_SOME(Request_get_status_some, const)
#endif

/* A persistent request reads its buffers at each start. Returns an MPI error code. */
static int load_all(const completion_t *c)
{
    for (request_entry_t *request = c->taken; request; request = request->next) {
        if (request->offloaded)
            continue;
        if (staging_is_lost(&request->call.staging))
            request->transfers =
                log_failure(SHUNT_ERROR_ARGUMENT, "the request's device has been reset");
        else
            request_load(request);
    }
    int code = MPI_SUCCESS;
    for (request_entry_t *request = c->taken; request; request = request->next) {
        const shunt_status_t status = request->offloaded ? SHUNT_OK : request_await(request);
        if (status == SHUNT_OK || code != MPI_SUCCESS)
            continue;
        code = request_raise(request, c->function, status);
        if (request->is_collective)
            error_abort(MPI_COMM_SELF, "the other ranks are going on without this one");
    }
    return code;
}

static int finish_start(const completion_t *c, int code)
{
    for (request_entry_t *request = c->taken; request && code == MPI_SUCCESS;
         request = request->next) {
        request->is_active = !request->offloaded;
        if (request->call.staging.bytes)
            tally_add(FUNCTION_START, (outcome_t){ROUTE_STAGED, REASON_NOT_OFFLOADED},
                      request->bytes);
    }
    requests_return(c->taken, c->requests);
    return code;
}

static int start_offloaded(const completion_t *c, const request_entry_t *request)
{
    const shunt_status_t status = offloaded_start(request->offloaded);
    const int code = status == SHUNT_OK ? MPI_SUCCESS : request_raise(request, c->function, status);
    if (status != SHUNT_OK && status != SHUNT_ERROR_ARGUMENT)
        error_abort(MPI_COMM_SELF, "the other ranks are going on without this one");
    return code;
}

int MPI_Start(MPI_Request *request)
{
    completion_t c;
    if (!take(&c, __func__, 1, request))
        return NEXT(Start)(request);
    int code = load_all(&c);
    if (code == MPI_SUCCESS)
        code = c.taken->offloaded ? start_offloaded(&c, c.taken) : NEXT(Start)(request);
    return finish_start(&c, code);
}

/* The MPI starts each run of requests between two offloaded ones, so that their order stays. */
int MPI_Startall(int count, MPI_Request requests[])
{
    completion_t c;
    if (!take(&c, __func__, count, requests))
        return NEXT(Startall)(count, requests);
    int code = load_all(&c), first = 0;
    for (const request_entry_t *request = c.taken; request && code == MPI_SUCCESS;
         request = request->next) {
        if (!request->offloaded)
            continue;
        if (request->index > first)
            code = NEXT(Startall)(request->index - first, requests + first);
        if (code == MPI_SUCCESS)
            code = start_offloaded(&c, request);
        first = request->index + 1;
    }
    if (code == MPI_SUCCESS && first < count)
        code = NEXT(Startall)(count - first, requests + first);
    return finish_start(&c, code);
}

int MPI_Request_free(MPI_Request *request)
{
    completion_t c;
    if (!take(&c, __func__, 1, request))
        return NEXT(Request_free)(request);
    if (c.taken->is_active && request_free_later(c.taken) == SHUNT_OK) {
        *request = MPI_REQUEST_NULL;
        return requests_after_call(MPI_SUCCESS);
    }
    int code = MPI_SUCCESS;
    if (c.taken->offloaded) {
        await_all_offloaded(&c); /* It is erroneous to free a collective that is active. */
        *request = MPI_REQUEST_NULL;
    } else {
        code = c.taken->is_active ? request_raise(c.taken, __func__, SHUNT_ERROR_NO_MEMORY)
                                  : NEXT(Request_free)(request);
    }
    requests_return(c.taken, request);
    return code;
}

/* After a barrier, a program may take a receive that it has freed to be complete. */
int MPI_Barrier(MPI_Comm comm)
{
    return requests_after_call(NEXT(Barrier)(comm));
}
