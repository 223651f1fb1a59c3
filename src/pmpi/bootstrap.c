#include "pmpi/bootstrap.h"

#include "base/limits.h"
#include "pmpi/awareness.h"
#include "pmpi/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static int on_query(void *state, MPI_Status *status)
{
    (void)state;
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    const int code = PMPI_Status_set_elements(status, MPI_BYTE, 0);
    return code == MPI_SUCCESS ? PMPI_Status_set_cancelled(status, false) : code;
}

static int on_free(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int on_cancel(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

shunt_status_t generalized_start(MPI_Request *request)
{
    return MPI_CALL(Grequest_start, on_query, on_free, on_cancel, NULL, request);
}

void generalized_discard(MPI_Request *request, bool is_complete)
{
    if (is_complete || MPI_CALL(Grequest_complete, *request) == SHUNT_OK)
        MPI_CALL(Request_free, request);
}

/*
 * MPI has no call that only makes progress, and MPICH's MPI_Iprobe can return without making any.
 * Testing a request that never completes does make progress. A generalized request needs no
 * communicator, so it cannot match a message of the program's.
 */
static pthread_mutex_t driving_lock =
    PTHREAD_MUTEX_INITIALIZER; /* One thread may test at a time. */
static MPI_Request driving_request;
static bool has_driving_request;

void bootstrap_drive_mpi(void *unused)
{
    (void)unused;
    if (pthread_mutex_trylock(&driving_lock) != 0)
        return;
    if (!has_driving_request)
        has_driving_request = generalized_start(&driving_request) == SHUNT_OK;
    int is_complete;
    if (has_driving_request)
        MPI_CALL(Test, &driving_request, &is_complete, MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&driving_lock);
}

void bootstrap_stop_driving(void)
{
    pthread_mutex_lock(&driving_lock);
    if (has_driving_request)
        generalized_discard(&driving_request, false);
    has_driving_request = false;
    pthread_mutex_unlock(&driving_lock);
}

/*
 * Open MPI's MPI_Comm_idup starts further nonblocking collectives on the parent as it advances, and
 * those get mixed up with any that Shunt starts meanwhile. So an attribute marks each such parent,
 * and Shunt uses only blocking collectives on it.
 */
static _Atomic int idup_keyval = MPI_KEYVAL_INVALID;

int bootstrap_note_idup(MPI_Comm parent)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!is_open_mpi())
        return MPI_SUCCESS;
    int code = MPI_SUCCESS, created;
    pthread_mutex_lock(&lock);
    if (idup_keyval == MPI_KEYVAL_INVALID) {
        code =
            PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &created, NULL);
        idup_keyval = code == MPI_SUCCESS ? created : MPI_KEYVAL_INVALID;
    }
    pthread_mutex_unlock(&lock);
    return code == MPI_SUCCESS ? PMPI_Comm_set_attr(parent, idup_keyval, NULL) : code;
}

void bootstrap_restart(void)
{
    idup_keyval = MPI_KEYVAL_INVALID;
}

static bool must_block(bootstrap_state_t *state)
{
    void *unused;
    int is_marked = 0;
    if (!state->blocks && idup_keyval != MPI_KEYVAL_INVALID)
        MPI_CALL(Comm_get_attr, state->comm, idup_keyval, &unused, &is_marked);
    state->request = MPI_REQUEST_NULL; /* MPI_Test finds this complete. */
    state->blocks = state->blocks || is_marked;
    return state->blocks;
}

/*
 * A pending collective does not say which ranks are missing from it. So before a communicator's
 * first one, each rank is the root of an MPI_Iscatterv. MPIs send that straight to every other
 * rank, so it completes as soon as its root has arrived. Unlike a message, it cannot match a
 * receive of the program's, and it needs no other communicator.
 */
typedef struct arrivals {
    int rank, size;
    int counts[MAX_RANKS], displacements[MAX_RANKS];
    char sent[MAX_RANKS], received[MAX_RANKS];
    MPI_Request requests[MAX_RANKS];
} arrivals_t;

static shunt_status_t track_arrivals(bootstrap_state_t *state)
{
    int rank = 0, size = 0;
    shunt_status_t status = MPI_CALL(Comm_rank, state->comm, &rank);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_size, state->comm, &size);
    if (status != SHUNT_OK || size == 1 || size > MAX_RANKS)
        return status;

    /* The others need this rank's part even if malloc fails. Then it uses the stack, and waits. */
    state->arrivals = malloc(sizeof *state->arrivals);
    arrivals_t on_stack, *a = state->arrivals ? state->arrivals : &on_stack;
    *a = (arrivals_t){.rank = rank, .size = size};
    for (int other = 0; other < size; other++) {
        a->counts[other] = 1;
        a->displacements[other] = other;
    }
    for (int root = 0; root < size && status == SHUNT_OK; root++)
        status = MPI_CALL(Iscatterv, a->sent, a->counts, a->displacements, MPI_BYTE,
                          &a->received[root], 1, MPI_BYTE, root, state->comm, &a->requests[root]);
    for (int root = 0; a == &on_stack && root < size && status == SHUNT_OK; root++)
        status = MPI_CALL(Wait, &a->requests[root], MPI_STATUS_IGNORE);
    return status;
}

/* Frees the arrivals only when all ranks have come, since the MPI writes to them until then. */
static shunt_status_t test_arrivals(bootstrap_state_t *state)
{
    arrivals_t *a = state->arrivals;
    int arrived = 0;
    for (int root = 0; root < a->size; root++) {
        int is_done = 0;
        shunt_status_t status = MPI_CALL(Test, &a->requests[root], &is_done, MPI_STATUS_IGNORE);
        if (status != SHUNT_OK)
            return status;
        arrived += is_done != 0;
    }
    if (arrived == a->size) {
        free(a);
        state->arrivals = NULL;
    }
    return SHUNT_OK;
}

/* A rank's own scatter says nothing, since it may be waiting for the ranks that it sends to. */
static bool misses(void *context, int rank)
{
    const arrivals_t *a = ((bootstrap_state_t *)context)->arrivals;
    return a && rank != a->rank && a->requests[rank] != MPI_REQUEST_NULL;
}

static shunt_status_t allgather(void *context, const void *mine, void *all, size_t bytes)
{
    bootstrap_state_t *state = context;
    if (must_block(state))
        return MPI_CALL(Allgather, mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                        state->comm);
    int rank;
    shunt_status_t status = MPI_CALL(Comm_rank, state->comm, &rank);
    if (status != SHUNT_OK)
        return status;
    memcpy((char *)all + (size_t)rank * bytes, mine, bytes);
    return MPI_CALL(Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, all, (int)bytes, MPI_BYTE, state->comm,
                    &state->request);
}

static shunt_status_t sum(void *context, uint64_t words[], int count)
{
    bootstrap_state_t *state = context;
    if (must_block(state))
        return MPI_CALL(Allreduce, MPI_IN_PLACE, words, count, MPI_UINT64_T, MPI_SUM, state->comm);
    shunt_status_t status = state->all_have_arrived ? SHUNT_OK : track_arrivals(state);
    state->all_have_arrived = true;
    return status != SHUNT_OK ? status
                              : MPI_CALL(Iallreduce, MPI_IN_PLACE, words, count, MPI_UINT64_T,
                                         MPI_SUM, state->comm, &state->request);
}

static shunt_status_t alltoall(void *context, uint64_t words[])
{
    bootstrap_state_t *state = context;
    if (must_block(state))
        return MPI_CALL(Alltoall, MPI_IN_PLACE, 1, MPI_UINT64_T, words, 1, MPI_UINT64_T,
                        state->comm);
    return MPI_CALL(Ialltoall, MPI_IN_PLACE, 1, MPI_UINT64_T, words, 1, MPI_UINT64_T, state->comm,
                    &state->request);
}

static shunt_status_t test(void *context, bool *is_done)
{
    bootstrap_state_t *state = context;
    int flag = 0;
    shunt_status_t status = state->arrivals ? test_arrivals(state) : SHUNT_OK;
    if (status == SHUNT_OK && !state->arrivals)
        status = MPI_CALL(Test, &state->request, &flag, MPI_STATUS_IGNORE);
    *is_done = flag;
    return status;
}

static bool errors_end_job(void *context)
{
    MPI_Errhandler handler;
    if (MPI_CALL(Comm_get_errhandler, ((bootstrap_state_t *)context)->comm, &handler) != SHUNT_OK)
        return false;
    bool is_fatal = handler == MPI_ERRORS_ARE_FATAL;
    MPI_CALL(Errhandler_free, &handler);
    return is_fatal;
}

static shunt_status_t split(void *context, int colour, int key, bootstrap_t *part);

static void release(void *context)
{
    MPI_CALL(Comm_free, &((bootstrap_state_t *)context)->comm);
    free(context);
}

/* Makes a bootstrap that owns its state. Its errors return, since they are not the program's. */
static shunt_status_t own(bootstrap_state_t *state, bootstrap_t *bootstrap)
{
    static const bootstrap_methods_t owning = {allgather,           sum,     split,
                                               bootstrap_drive_mpi, release, .test = test};
    state->all_have_arrived = true;
    shunt_status_t status = bootstrap_on(state, bootstrap);
    bootstrap->methods = &owning;
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_set_errhandler, state->comm, MPI_ERRORS_RETURN);
    if (status != SHUNT_OK)
        bootstrap_release(bootstrap);
    return status;
}

/* Collective. It succeeds on all ranks or on none. */
static shunt_status_t allocate_state(MPI_Comm comm, bootstrap_state_t **state)
{
    *state = calloc(1, sizeof **state);
    int all_have_one = *state != NULL;
    shunt_status_t status =
        MPI_CALL(Allreduce, MPI_IN_PLACE, &all_have_one, 1, MPI_INT, MPI_LAND, comm);
    return status == SHUNT_OK && !all_have_one ? log_no_memory("a team, on some rank") : status;
}

static shunt_status_t split(void *context, int colour, int key, bootstrap_t *part)
{
    MPI_Comm comm = ((bootstrap_state_t *)context)->comm;
    bootstrap_state_t *state;
    shunt_status_t status = allocate_state(comm, &state);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_split, comm, colour, key, &state->comm);
    if (status == SHUNT_OK)
        return own(state, part);
    free(state);
    return status;
}

static shunt_status_t create_from_node(const bootstrap_state_t *whole, const int ranks[], int count,
                                       MPI_Comm *comm)
{
    MPI_Group all, listed;
    shunt_status_t status = MPI_CALL(Comm_group, whole->comm, &all);
    if (status != SHUNT_OK)
        return status;
    status = MPI_CALL(Group_incl, all, count, ranks, &listed);
    MPI_CALL(Group_free, &all);
    if (status != SHUNT_OK)
        return status;
    status = MPI_CALL(Comm_create_group, whole->node, listed, 0, comm);
    MPI_CALL(Group_free, &listed);
    return status;
}

/*
 * The MPI may have run out of communicators, so the parent is the node's, whose errors return. The
 * program's communicator would end the job, and its handler cannot be changed while another thread
 * may be using it.
 */
static shunt_status_t subset(void *context, const int ranks[], int count, bootstrap_t *part)
{
    MPI_Comm comm;
    shunt_status_t status = create_from_node(context, ranks, count, &comm);
    if (status != SHUNT_OK)
        return status;
    bootstrap_state_t *state;
    status = allocate_state(comm, &state);
    if (status == SHUNT_OK) {
        state->comm = comm;
        return own(state, part);
    }
    free(state);
    MPI_CALL(Comm_free, &comm);
    return status;
}

bootstrap_t bootstrap_of(bootstrap_state_t *state, int rank, int size)
{
    static const bootstrap_methods_t borrowing = {allgather,
                                                  sum,
                                                  .progress = bootstrap_drive_mpi,
                                                  .test = test,
                                                  .misses = misses,
                                                  .errors_end_job = errors_end_job,
                                                  .alltoall = alltoall,
                                                  .subset = subset};
    return (bootstrap_t){rank, size, state, .methods = &borrowing};
}

shunt_status_t bootstrap_on(bootstrap_state_t *state, bootstrap_t *bootstrap)
{
    *bootstrap = bootstrap_of(state, 0, 0);
    shunt_status_t status = MPI_CALL(Comm_rank, state->comm, &bootstrap->rank);
    return status == SHUNT_OK ? MPI_CALL(Comm_size, state->comm, &bootstrap->size) : status;
}

shunt_status_t bootstrap_on_copy(MPI_Comm comm, bootstrap_t *bootstrap)
{
    /* MPI_Comm_dup would run the copy functions of the program's attributes, so this splits. */
    return split(&(bootstrap_state_t){.comm = comm}, 0, 0, bootstrap);
}
