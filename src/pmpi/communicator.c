#include "pmpi/communicator.h"

#include "pmpi/error.h"
#include "team/control_block.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The extra bucket has the duplicates whose handles are not known yet. */
enum { BUCKETS = 256 };
static LIST_HEAD(bucket, communicator) table[BUCKETS + 1];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(communicator_t *) world; /* This entry outlives the MPI, so it needs no lock. */
static _Atomic int keyval = MPI_KEYVAL_INVALID;
static bool is_shut_down;

/*
 * A communicator that this thread is freeing. The program's attribute callbacks may still make
 * collective calls on it, and MPICH 4.0 crashes if its attributes are touched then.
 */
typedef struct freeing {
    MPI_Comm comm;
    communicator_t *communicator;
    struct freeing *outer;
} freeing_t;

static _Thread_local freeing_t *freeing;
static _Thread_local MPI_Comm duplicated = MPI_COMM_NULL;

static struct bucket *bucket_of(MPI_Comm comm)
{
    return &table[comm == MPI_COMM_NULL ? BUCKETS : hash_add(0, (uintptr_t)comm) % BUCKETS];
}

static communicator_t *find(MPI_Comm comm)
{
    communicator_t *communicator;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (communicator, bucket_of(comm), link) {
        if (communicator->comm == comm)
            break;
    }
    pthread_mutex_unlock(&lock);
    return communicator;
}

static void set_listed(communicator_t *communicator, MPI_Comm comm, bool is_listed)
{
    pthread_mutex_lock(&lock);
    if (communicator->is_listed)
        LIST_REMOVE(communicator, link);
    communicator->comm = communicator->bootstrap_state.comm = comm;
    communicator->is_listed = is_listed;
    if (is_listed)
        LIST_INSERT_HEAD(bucket_of(comm), communicator, link);
    pthread_mutex_unlock(&lock);
}

shunt_status_t communicator_form_team(communicator_t *communicator, node_t *node, uint64_t key,
                                      bool spans_hosts)
{
    communicator->obstacle = is_shut_down ? REASON_SHUT_DOWN : node ? node->obstacle : REASON_NONE;
    if (is_shut_down)
        return SHUNT_OK;
    if (node)
        node->references++;
    communicator->node = node;
    communicator->key = key;
    communicator->spans_hosts = spans_hosts;
    if (communicator->obstacle != REASON_NONE)
        return SHUNT_OK;

    /* On one host, the bootstrap is used only after a vote has found all ranks in the call. */
    communicator->bootstrap_state.all_have_arrived = !spans_hosts;
    communicator->bootstrap_state.node = node ? node->comm : MPI_COMM_NULL;
    bootstrap_t bootstrap =
        bootstrap_of(&communicator->bootstrap_state, communicator->rank, communicator->size);
    bootstrap.block = node ? node->block : control_block_of_host();
    bool needs_key = !spans_hosts && communicator->size > 1;
    return engine_create(&bootstrap, needs_key ? key | 1 : 0, &communicator->engine);
}

uint64_t communicator_next_key(communicator_t *parent)
{
    return hash_add(parent->key, ++parent->children);
}

static void close_team(communicator_t *communicator)
{
    if (communicator->engine)
        engine_destroy(communicator->engine);
    queue_release(communicator->queue);
    node_drop(communicator->node);
    communicator->queue = NULL;
    communicator->engine = NULL;
    communicator->node = NULL;
    communicator->obstacle = REASON_SHUT_DOWN;
}

static void destroy(communicator_t *communicator)
{
    set_listed(communicator, MPI_COMM_NULL, false);
    close_team(communicator);
    neighbors_destroy(communicator->neighbors);
    free(communicator);
}

static shunt_status_t duplicate(communicator_t *parent, communicator_t **result)
{
    communicator_t *child = malloc(sizeof *child);
    if (!child)
        return log_no_memory("a communicator's state");
    *child =
        (communicator_t){.rank = parent->rank, .size = parent->size, .remote_size = parent->size};
    set_listed(child, MPI_COMM_NULL, true);
    *result = child;
    return communicator_form_team(child, parent->node, communicator_next_key(parent),
                                  parent->spans_hosts);
}

MPI_Comm communicator_set_duplicated(MPI_Comm parent)
{
    MPI_Comm outer = duplicated;
    duplicated = parent;
    return outer;
}

/* Open MPI also calls this in MPI_Comm_create_group, whose result must not copy the entry. */
static int on_copy(MPI_Comm comm, int key, void *unused, void *value, void *copy, int *is_copied)
{
    (void)key, (void)unused;
    communicator_t *parent = value, *child = NULL;
    *is_copied =
        comm == duplicated && parent->node && parent->obstacle == REASON_NONE && parent->size > 1;
    if (*is_copied && duplicate(parent, &child) != SHUNT_OK)
        error_abort(comm, log_last_failure());
    *(void **)copy = child;
    return MPI_SUCCESS;
}

static int on_delete(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)key, (void)unused;
    communicator_t *communicator = value;
    if (comm != MPI_COMM_WORLD && communicator->is_listed)
        destroy(communicator);
    return MPI_SUCCESS;
}

static shunt_status_t attach(communicator_t *communicator)
{
    /* The table's lock could deadlock here: on_delete() takes it while the MPI holds its own. */
    static pthread_mutex_t keyval_lock = PTHREAD_MUTEX_INITIALIZER;
    shunt_status_t status = SHUNT_OK;
    int created = MPI_KEYVAL_INVALID;
    pthread_mutex_lock(&keyval_lock);
    if (keyval == MPI_KEYVAL_INVALID) {
        status = MPI_CALL(Comm_create_keyval, on_copy, on_delete, &created, NULL);
        keyval = status == SHUNT_OK ? created : MPI_KEYVAL_INVALID;
    }
    pthread_mutex_unlock(&keyval_lock);
    return status == SHUNT_OK ? MPI_CALL(Comm_set_attr, communicator->comm, keyval, communicator)
                              : status;
}

static bool is_predefined(MPI_Comm comm)
{
    return comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF;
}

static shunt_status_t attach_and_list(communicator_t *communicator)
{
    shunt_status_t status = communicator->comm == MPI_COMM_SELF ? SHUNT_OK : attach(communicator);
    set_listed(communicator, communicator->comm, status == SHUNT_OK);
    return status;
}

static shunt_status_t read_rank_and_sizes(communicator_t *communicator)
{
    MPI_Comm comm = communicator->comm;
    shunt_status_t status = MPI_CALL(Comm_rank, comm, &communicator->rank);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_size, comm, &communicator->size);
    communicator->remote_size = communicator->size;
    return status == SHUNT_OK && communicator->is_inter
               ? MPI_CALL(Comm_remote_size, comm, &communicator->remote_size)
               : status;
}

static int create(MPI_Comm comm, const char *function, bool is_being_freed, communicator_t **result)
{
    int is_inter;
    int code =
        PMPI_Comm_test_inter(comm, &is_inter); /* This raises the error if the handle is bad. */
    if (code != MPI_SUCCESS)
        return code;
    communicator_t *communicator = malloc(sizeof *communicator);
    if (!communicator)
        return error_raise_alone(comm, function, log_no_memory("a communicator's state"));

    *communicator = (communicator_t){comm, .bootstrap_state.comm = comm, .is_inter = is_inter,
                                     .obstacle = is_inter       ? REASON_INTERCOMMUNICATOR
                                                 : is_shut_down ? REASON_SHUT_DOWN
                                                                : REASON_UNSEEN};
    shunt_status_t status = read_rank_and_sizes(communicator);
    if (status == SHUNT_OK && !is_being_freed)
        status = attach_and_list(communicator);
    if (status != SHUNT_OK) {
        free(communicator);
        return error_raise_alone(comm, function, status);
    }
    if (comm == MPI_COMM_WORLD)
        world = communicator;
    *result = communicator;
    return MPI_SUCCESS;
}

communicator_t *communicator_find(MPI_Comm comm)
{
    return comm == MPI_COMM_WORLD ? atomic_load(&world) : comm == MPI_COMM_NULL ? NULL : find(comm);
}

/* Lists and gives the entry of an unused duplicate, or gives NULL. Returns an MPI error code. */
static int find_duplicate(MPI_Comm comm, communicator_t **communicator)
{
    int is_found = 0;
    int code = keyval == MPI_KEYVAL_INVALID
                   ? MPI_SUCCESS
                   : PMPI_Comm_get_attr(comm, keyval, communicator, &is_found);
    if (is_found)
        set_listed(*communicator, comm, true);
    else
        *communicator = NULL;
    return code;
}

static freeing_t *find_freeing(MPI_Comm comm)
{
    freeing_t *entry = freeing;
    while (entry && entry->comm != comm)
        entry = entry->outer;
    return entry;
}

int communicator_get(MPI_Comm comm, const char *function, communicator_t **communicator,
                     bool *is_new)
{
    *is_new = false;
    *communicator = communicator_find(comm);
    if (*communicator)
        return MPI_SUCCESS;
    freeing_t *entry = find_freeing(comm);
    if (entry)
        *communicator = entry->communicator;
    int code = entry ? MPI_SUCCESS : find_duplicate(comm, communicator);
    if (code != MPI_SUCCESS || *communicator)
        return code;

    code = create(comm, function, entry != NULL, communicator);
    *is_new = code == MPI_SUCCESS;
    if (entry)
        entry->communicator = *communicator;
    return code;
}

int communicator_free(MPI_Comm *comm, int (*next)(MPI_Comm *comm))
{
    if (!comm || *comm == MPI_COMM_NULL || is_predefined(*comm))
        return next(comm);
    freeing_t entry = {*comm, find(*comm), freeing};
    int code = entry.communicator ? MPI_SUCCESS : find_duplicate(*comm, &entry.communicator);
    if (code != MPI_SUCCESS)
        return code;

    /* The entry leaves the table first, since another thread may get the handle once it is free. */
    if (entry.communicator) {
        set_listed(entry.communicator, *comm, false);
        MPI_CALL(Comm_delete_attr, *comm, keyval);
    }
    freeing = &entry;
    code = next(comm);
    freeing = entry.outer;
    if (entry.communicator &&
        (code == MPI_SUCCESS || attach_and_list(entry.communicator) != SHUNT_OK))
        destroy(entry.communicator);
    return code;
}

static void close_team_of(MPI_Comm comm)
{
    communicator_t *communicator = find(comm);
    if (communicator && communicator->node && comm == MPI_COMM_WORLD)
        node_close(communicator->node);
    if (communicator)
        close_team(communicator);
}

void communicator_close_predefined(void)
{
    close_team_of(MPI_COMM_WORLD);
    close_team_of(MPI_COMM_SELF);
}

void communicator_close_all(void)
{
    is_shut_down = true;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        communicator_t *communicator;
        LIST_FOREACH (communicator, &table[i], link)
            close_team(communicator);
    }
}

void communicator_restart(void)
{
    world = NULL;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        communicator_t *next = LIST_FIRST(&table[i]);
        while (next) {
            communicator_t *communicator = next;
            next = LIST_NEXT(communicator, link);
            destroy(communicator);
        }
    }
    keyval = MPI_KEYVAL_INVALID;

    is_shut_down = false;
}
