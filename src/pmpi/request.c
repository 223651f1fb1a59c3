#include "pmpi/request.h"

#include "pmpi/error.h"
#include "pmpi/setup.h"

#include <pthread.h>
#include <stdlib.h>

enum { BUCKETS = 4096 };

atomic_int staged_request_count;

typedef struct {
    staged_request_t *first, *last;
} queue_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static staged_request_t *table[BUCKETS];
static queue_t abandoned_sends, abandoned_receives;
static atomic_int abandoned_count;

static staged_request_t **bucket_of(MPI_Request handle)
{
    return &table[hash_add(0, (uintptr_t)handle) % BUCKETS];
}

static void append(queue_t *queue, staged_request_t *request)
{
    request->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = request;
    queue->last = request;
}

static staged_request_t *create(MPI_Comm comm, form_t form)
{
    staged_request_t *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    request->comm = comm;
    request->is_persistent = form == FORM_PERSISTENT;
    request->is_active = !request->is_persistent;
    staged_request_count++;
    return request;
}

static void destroy(staged_request_t *request)
{
    if (!request)
        return;
    staged_close(&request->call);
    free(request->arrays[0]);
    free(request->arrays[1]);
    free(request);
    staged_request_count--;
}

staged_request_t *requests_take(int count, const MPI_Request handles[])
{
    queue_t taken = {0};
    pthread_mutex_lock(&lock);
    for (int i = 0; handles && i < count; i++) {
        staged_request_t **link = bucket_of(handles[i]);
        while (*link && (*link)->handle != handles[i])
            link = &(*link)->next;
        staged_request_t *request = *link;
        if (!request)
            continue;
        *link = request->next;
        request->index = i;
        append(&taken, request);
    }
    pthread_mutex_unlock(&lock);
    return taken.first;
}

void requests_return(staged_request_t *taken, const MPI_Request handles[])
{
    queue_t ended = {0};
    pthread_mutex_lock(&lock);
    for (staged_request_t *next; taken; taken = next) {
        next = taken->next;
        if (handles[taken->index] == MPI_REQUEST_NULL) {
            append(&ended, taken);
        } else {
            taken->handle = handles[taken->index]; /* Open MPI may replace it in a start. */
            taken->next = *bucket_of(taken->handle);
            *bucket_of(taken->handle) = taken;
        }
    }
    pthread_mutex_unlock(&lock);
    for (staged_request_t *next; ended.first; ended.first = next) {
        next = ended.first->next;
        destroy(ended.first);
    }
}

void request_store(staged_request_t *request, int code, const MPI_Status *status)
{
    request->is_waiting = request->is_active && staged_has_output(&request->call, code);
    request->is_active = false;
    if (request->is_waiting)
        request->transfers = staged_store(&request->call, status);
}

shunt_status_t request_await(staged_request_t *request)
{
    const bool is_waiting = request->is_waiting;
    request->is_waiting = false;
    return is_waiting ? staged_await(&request->call, request->transfers) : SHUNT_OK;
}

int request_raise(const staged_request_t *request, const char *function, shunt_status_t status)
{
    const bool has_comm = request->comm != MPI_COMM_NULL && communicator_find(request->comm);
    return error_raise(has_comm ? request->comm : MPI_COMM_NULL, function, status);
}

/*
 * An MPI may give one and the same handle to all requests that are complete at once, so those must
 * stay out of the table. A receive always has its own, for its status.
 */
static shunt_status_t enter(staged_request_t *request, MPI_Request handle)
{
    int is_complete = 0;
    MPI_Status status;
    if (request->is_active && !request->call.stores_message &&
        MPI_CALL(Request_get_status, handle, &is_complete, &status) == SHUNT_OK && is_complete)
        request_store(request, MPI_SUCCESS, &status);
    const shunt_status_t stored = request_await(request);
    request->index = 0;
    request->next = NULL;
    requests_return(request, &(MPI_Request){is_complete ? MPI_REQUEST_NULL : handle});
    return stored;
}

static shunt_status_t prepare(staged_request_t *request, const arguments_t *a, const buffers_t *b)
{
    staged_call_t *call = &request->call;
    request->is_collective = functions[a->id].kind == KIND_COLLECTIVE;
    request->bytes = buffers_data_bytes(b);
    shunt_status_t status = staged_open(call, a, b, STAGE_PACKED);
    if (status != SHUNT_OK || !request->is_active ||
        !(call->input.block_count || call->loads_output))
        return status;
    return staged_await(call, staged_load(call));
}

int request_stage(const arguments_t *a, const buffers_t *b)
{
    const function_info_t *function = &functions[a->id];
    /* With an entry for the communicator, request_raise() can tell that it is not freed. */
    communicator_t *communicator;
    int code =
        a->comm != MPI_COMM_NULL ? setup_get(a->comm, a->function, &communicator) : MPI_SUCCESS;
    if (code != MPI_SUCCESS)
        return code;
    staged_request_t *request = create(a->comm, function->form);
    shunt_status_t status = request ? prepare(request, a, b) : log_no_memory("a staged request");
    if (!request || status != SHUNT_OK) {
        destroy(request);
        return error_raise_unmade(a->comm, a->function, function->kind == KIND_COLLECTIVE, status);
    }
    code = staged_forward(&request->call, a);
    if (code != MPI_SUCCESS) {
        destroy(request);
        return code;
    }
    status = enter(request, *a->request);
    return status == SHUNT_OK ? MPI_SUCCESS : error_raise(a->comm, a->function, status);
}

void request_adopt_arrays(MPI_Request handle, form_t form, MPI_Datatype *const arrays[2])
{
    staged_request_t *taken = requests_take(1, &handle);
    staged_request_t *request = taken ? taken : create(MPI_COMM_NULL, form);
    if (!request)
        return; /* The arrays are left allocated, since the MPI may still read them. */
    request->arrays[0] = arrays[0];
    request->arrays[1] = arrays[1];
    if (taken)
        requests_return(request, &handle);
    else
        enter(request, handle);
}

static queue_t *queue_of(const staged_request_t *request)
{
    return request->call.output.block_count > 0 ? &abandoned_receives : &abandoned_sends;
}

void request_abandon(staged_request_t *request)
{
    pthread_mutex_lock(&lock);
    append(queue_of(request), request);
    abandoned_count++;
    pthread_mutex_unlock(&lock);
}

static staged_request_t *take_abandoned(queue_t *queue)
{
    pthread_mutex_lock(&lock);
    staged_request_t *request = queue->first;
    if (request) {
        queue->first = request->next;
        abandoned_count--;
    }
    pthread_mutex_unlock(&lock);
    return request;
}

/* Destroys the request if it is complete, and returns whether it was. */
static bool test_abandoned(staged_request_t *request)
{
    int is_complete = 0;
    MPI_Status status = {0};
    const int code = PMPI_Test(&request->handle, &is_complete, &status);
    if (code == MPI_SUCCESS && !is_complete) {
        request_abandon(request);
        return false;
    }
    request_store(request, code, &status);
    const shunt_status_t stored = request_await(request);
    if (stored != SHUNT_OK)
        request_raise(request, "a request that was freed", stored);
    if (request->handle != MPI_REQUEST_NULL)
        MPI_CALL(Request_free, &request->handle);
    destroy(request);
    return true;
}

/* A send only holds memory, so each call tests sends until it finds one that is not complete. */
void requests_test_abandoned(void)
{
    staged_request_t *request, *first_pending = NULL;
    for (int left = abandoned_count; left > 0 && (request = take_abandoned(&abandoned_receives));
         left--) {
        if (request == first_pending) {
            request_abandon(request);
            break;
        }
        if (!test_abandoned(request) && !first_pending)
            first_pending = request;
    }
    while (abandoned_count > 0 && (request = take_abandoned(&abandoned_sends)) &&
           test_abandoned(request))
        continue;
}

/* The MPI may still touch an active request's staging buffer, so that is left alone. */
static void close_request(staged_request_t *request)
{
    if (request->is_active)
        request->call.staging.bytes = NULL;
    destroy(request);
}

void requests_close_all(void)
{
    for (int left = abandoned_count; left > 0; left--)
        requests_test_abandoned();
    for (staged_request_t *request; (request = take_abandoned(&abandoned_receives)) ||
                                    (request = take_abandoned(&abandoned_sends));) {
        MPI_CALL(Request_free, &request->handle);
        close_request(request);
    }
    for (size_t i = 0; i < BUCKETS && requests_are_staged(); i++) {
        for (staged_request_t *next; table[i]; table[i] = next) {
            next = table[i]->next;
            close_request(table[i]);
        }
    }
}
