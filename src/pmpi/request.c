#include "pmpi/request.h"

#include "driver/pointer.h"
#include "pmpi/error.h"
#include "pmpi/setup.h"

#include <pthread.h>
#include <stdlib.h>

enum { BUCKETS = 4096 };

atomic_int request_entry_count;

typedef struct {
    request_entry_t *first, *last;
} list_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static request_entry_t *table[BUCKETS];

static request_entry_t **bucket_of(MPI_Request handle)
{
    return &table[hash_add(0, (uintptr_t)handle) % BUCKETS];
}

static void append(list_t *list, request_entry_t *request)
{
    request->next = NULL;
    *(list->first ? &list->last->next : &list->first) = request;
    list->last = request;
}

static request_entry_t *create(MPI_Comm comm, form_t form)
{
    request_entry_t *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    request->comm = comm;
    request->is_persistent = form == FORM_PERSISTENT;
    request->is_active = !request->is_persistent;
    request_entry_count++;
    return request;
}

static void destroy(request_entry_t *request)
{
    if (!request)
        return;
    staged_close(&request->call);
    offloaded_destroy(request->offloaded);
    free(request->arrays[0]);
    free(request->arrays[1]);
    free(request);
    request_entry_count--;
}

request_entry_t *requests_take(int count, const MPI_Request handles[])
{
    list_t taken = {0};
    pthread_mutex_lock(&lock);
    for (int i = 0; handles && i < count; i++) {
        request_entry_t **link = bucket_of(handles[i]);
        while (*link && (*link)->handle != handles[i])
            link = &(*link)->next;
        request_entry_t *request = *link;
        if (!request)
            continue;
        *link = request->next;
        request->index = i;
        append(&taken, request);
    }
    pthread_mutex_unlock(&lock);
    return taken.first;
}

void requests_return(request_entry_t *taken, const MPI_Request handles[])
{
    list_t ended = {0};
    pthread_mutex_lock(&lock);
    for (request_entry_t *next; taken; taken = next) {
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
    for (request_entry_t *next; ended.first; ended.first = next) {
        next = ended.first->next;
        destroy(ended.first);
    }
}

void request_load(request_entry_t *request)
{
    staged_mark_default_stream(&request->call);
    request->transfers = staged_load(&request->call);
}

void request_store(request_entry_t *request, int code, const MPI_Status *status)
{
    if (request->is_active && staged_has_output(&request->call, code))
        request->transfers = staged_store(&request->call, status);
    request->is_active = false;
}

shunt_status_t request_await(request_entry_t *request)
{
    if (request->offloaded)
        return offloaded_result(request->offloaded);
    const shunt_status_t status = staged_await(&request->call, request->transfers);
    request->transfers = SHUNT_OK;
    return status;
}

int request_raise(const request_entry_t *request, const char *function, shunt_status_t status)
{
    const bool has_comm = request->comm != MPI_COMM_NULL && communicator_find(request->comm);
    return error_raise(has_comm ? request->comm : MPI_COMM_NULL, function, status);
}

/*
 * An MPI may give one and the same handle to all requests that are complete at once, so those must
 * stay out of the table. A receive always has its own, for its status.
 */
static shunt_status_t enter(request_entry_t *request, MPI_Request handle)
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

static shunt_status_t prepare(request_entry_t *request, const arguments_t *a, const buffers_t *b)
{
    staged_call_t *call = &request->call;
    request->is_collective = functions[a->id].kind == KIND_COLLECTIVE;
    request->bytes = buffers_data_bytes(b);
    shunt_status_t status = staged_open(call, a, b, STAGE_PACKED);
    if (status != SHUNT_OK || !request->is_active)
        return status;
    request_load(request);
    return request_await(request);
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
    request_entry_t *request = create(a->comm, function->form);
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

shunt_status_t request_enter_offloaded(const arguments_t *a, offloaded_t *offloaded)
{
    request_entry_t *request = create(a->comm, functions[a->id].form);
    if (!request) {
        offloaded_destroy(offloaded);
        return log_no_memory("a request");
    }
    request->offloaded = offloaded;
    request->is_collective = true;
    request->is_active = false;
    const shunt_status_t status = offloaded_make_handle(offloaded, a->request);
    if (status != SHUNT_OK)
        *a->request = MPI_REQUEST_NULL;
    requests_return(request, a->request);
    return status;
}

void request_adopt_arrays(MPI_Request handle, form_t form, MPI_Datatype *const arrays[2])
{
    request_entry_t *taken = requests_take(1, &handle);
    request_entry_t *request = taken ? taken : create(MPI_COMM_NULL, form);
    if (!request)
        return; /* The arrays are left allocated, since the MPI may still read them. */
    request->arrays[0] = arrays[0];
    request->arrays[1] = arrays[1];
    if (taken)
        requests_return(request, &handle);
    else
        enter(request, handle);
}

/*
 * The active requests that the program has freed, and the arrays for one MPI_Testsome of them. The
 * lock is held until their output is stored, so that no other thread's call can return before that.
 * It is recursive, since an error handler may call the MPI.
 */
static struct {
    pthread_mutex_t lock;
    atomic_int count;
    int capacity;
    bool is_being_tested;
    request_entry_t **requests;
    MPI_Status *statuses;
    MPI_Request *handles;
    int *indices;
} freed = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

static bool resize(void *array, int count, size_t size)
{
    void *resized = reallocarray(*(void **)array, (size_t)count, size);
    if (resized)
        *(void **)array = resized;
    return resized != NULL;
}

shunt_status_t request_free_later(request_entry_t *request)
{
    pthread_mutex_lock(&freed.lock);
    const int larger = 2 * freed.capacity + 16;
    if (freed.count == freed.capacity &&
        resize(&freed.requests, larger, sizeof(request_entry_t *)) &&
        resize(&freed.statuses, larger, sizeof(MPI_Status)) &&
        resize(&freed.handles, larger, sizeof(MPI_Request)) &&
        resize(&freed.indices, larger, sizeof(int)))
        freed.capacity = larger;
    const bool fits = freed.count < freed.capacity;
    if (fits) {
        freed.requests[freed.count] = request;
        freed.handles[freed.count++] = request->handle;
    }
    pthread_mutex_unlock(&freed.lock);
    return fits ? SHUNT_OK : log_no_memory("a request that is freed");
}

/* Not knowing when the request completes, the program may have freed its buffer too. */
static void finish_freed(int index, int code, const MPI_Status *status)
{
    request_entry_t *request = freed.requests[index];
    const memory_t *memory = &request->call.output.memory;
    if (memory->kind != MEMORY_EXPORTABLE || pointer_is_alive(memory->base, memory->id))
        request_store(request, code, status);
    const shunt_status_t stored = request_await(request);
    if (stored != SHUNT_OK)
        request_raise(request, "a request that was freed", stored);
    if (freed.handles[index] != MPI_REQUEST_NULL)
        MPI_CALL(Request_free, &freed.handles[index]);
    freed.requests[index] = NULL;
    destroy(request);
}

static void test_freed(void)
{
    int done = 0, left = 0;
    const int code =
        PMPI_Testsome(freed.count, freed.handles, &done, freed.indices, freed.statuses);
    for (int k = 0; k < done; k++)
        finish_freed(freed.indices[k], code == MPI_SUCCESS ? code : freed.statuses[k].MPI_ERROR,
                     &freed.statuses[k]);
    for (int i = 0; i < freed.count; i++) {
        freed.handles[left] = freed.handles[i];
        freed.requests[left] = freed.requests[i];
        left += freed.requests[i] != NULL;
    }
    freed.count = left;
}

void requests_test_freed(void)
{
    if (freed.count == 0)
        return;
    pthread_mutex_lock(&freed.lock);
    if (freed.count > 0 && !freed.is_being_tested) {
        freed.is_being_tested = true;
        test_freed();
        freed.is_being_tested = false;
    }
    pthread_mutex_unlock(&freed.lock);
}

/* The MPI may still touch an active request's staging buffer, so that is left allocated. */
static void close_request(request_entry_t *request)
{
    if (request->is_active)
        request->call.staging.bytes = NULL;
    if (request->offloaded)
        offloaded_leave_handle(request->offloaded);
    destroy(request);
}

void requests_close_all(void)
{
    requests_test_freed();
    for (int i = 0; i < freed.count; i++) {
        MPI_CALL(Request_free, &freed.handles[i]);
        close_request(freed.requests[i]);
    }
    free(freed.requests);
    free(freed.statuses);
    free(freed.handles);
    free(freed.indices);
    freed = (__typeof__(freed)){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    for (size_t i = 0; i < BUCKETS && requests_are_tracked(); i++) {
        for (request_entry_t *next; table[i]; table[i] = next) {
            next = table[i]->next;
            close_request(table[i]);
        }
    }
}
