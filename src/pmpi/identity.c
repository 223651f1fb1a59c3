#include "pmpi/identity.h"

#include "base/system.h"
#include "base/util.h"
#include "base/wait.h"
#include "config/settings.h"
#include "pmpi/error.h"
#include "pmpi/world.h"

/* Ranks leave MPI_Init together, so one that is missing after this is not merely late. */
#define START_UP_PATIENCE_NS (30 * SECOND)

static const char advice[] = "every rank of a job must have Shunt loaded";

/* Written only inside MPI_Init, so that all ranks see the same at every later call. */
static const communicator_t *started_world;
static reason_t world_obstacle;
static bool world_has_report;

static _Thread_local unsigned adoptions;

bool identity_is_disabled(void)
{
    return started_world && settings()->disable;
}

bool identity_needs_no_shutdown(void)
{
    return started_world && world_obstacle != REASON_NONE && !world_has_report;
}

unsigned identity_adoptions(void)
{
    return adoptions;
}

/* NULL after MPI_Finalize, too. */
static node_t *world_node(void)
{
    return started_world && started_world == communicator_find(MPI_COMM_WORLD) ? started_world->node
                                                                               : NULL;
}

/* Siblings have the same key so far, and no first rank in common. */
static shunt_status_t join(communicator_t *communicator, node_t *node, uint64_t key)
{
    int first = -1;
    shunt_status_t status = node->obstacle == REASON_NONE
                                ? node_locate(node, communicator->comm, communicator->size, &first)
                                : SHUNT_OK;
    return status == SHUNT_OK ? communicator_form_team(communicator, node,
                                                       hash_add(key, (uint64_t)first), first < 0)
                              : status;
}

/* The other ranks count on this one's team from here on. */
static int join_or_abort(communicator_t *communicator, const char *function, node_t *node,
                         uint64_t key)
{
    shunt_status_t status = join(communicator, node, key);
    return status == SHUNT_OK ? MPI_SUCCESS : mpi_raise_alone(communicator->comm, function, status);
}

static int start_up(communicator_t *communicator, const char *function)
{
    node_t *node;
    uint64_t key = 0;
    shunt_status_t status = node_open(&communicator->channel, &node, &key);
    if (status != SHUNT_OK)
        return mpi_raise(communicator->comm, function, status);
    int code = join_or_abort(communicator, function, node, key);
    node_drop(node);
    return code;
}

static int start_up_in_constructor(communicator_t *communicator, const char *function)
{
    activity_t activity = {function, mpi_name_communicator, &communicator->comm,
                           START_UP_PATIENCE_NS, .advice = advice};
    activity_begin(&activity);
    int code = start_up(communicator, function);
    activity_end(&activity);
    return code;
}

static int agree_on_key(communicator_t *communicator, const char *function, node_t *node)
{
    uint64_t key = 0;
    shunt_status_t status = system_unique_key(&key);
    if (status == SHUNT_OK && node->obstacle == REASON_NONE)
        status = MPI_CALL(Bcast, &key, 1, MPI_UINT64_T, 0, communicator->comm);
    return status == SHUNT_OK ? join_or_abort(communicator, function, node, key)
                              : mpi_raise_alone(communicator->comm, function, status);
}

/*
 * No other thread has MPI_COMM_WORLD yet, so its handler can be changed. A rank without Shunt may
 * be in a collective of its own, which the MPI can take for a bad match of Shunt's.
 */
void identity_start_world(const char *function)
{
    MPI_Errhandler programs;
    communicator_t *world = NULL;
    bool is_new;
    if (MPI_CALL(Comm_get_errhandler, MPI_COMM_WORLD, &programs) != SHUNT_OK ||
        MPI_CALL(Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN) != SHUNT_OK ||
        communicator_get(MPI_COMM_WORLD, function, &world, &is_new) != MPI_SUCCESS ||
        start_up_in_constructor(world, function) != MPI_SUCCESS) {
        mpi_abort(MPI_COMM_WORLD,
                  "start-up has failed, and every rank of a job must have Shunt loaded");
        return;
    }
    MPI_CALL(Comm_set_errhandler, MPI_COMM_WORLD, programs);
    MPI_CALL(Errhandler_free, &programs);
    started_world = world;
    world_obstacle = world->node->obstacle;
    world_has_report = world->node->has_report;
}

static shunt_status_t count_outside(MPI_Group group, MPI_Group job, int *count)
{
    MPI_Group outside;
    shunt_status_t status = MPI_CALL(Group_difference, group, job, &outside);
    if (status != SHUNT_OK)
        return status;
    status = MPI_CALL(Group_size, outside, count);
    if (outside != MPI_GROUP_EMPTY)
        MPI_CALL(Group_free, &outside);
    return status;
}

/* Another job's ranks may lack Shunt. Without MPI_COMM_WORLD there is no telling whose they are. */
static shunt_status_t reaches_another_job(MPI_Comm comm, bool *reaches)
{
    *reaches = comm != MPI_COMM_WORLD;
    if (comm == MPI_COMM_WORLD || !world_is_up())
        return SHUNT_OK;
    MPI_Group group, job;
    int count = 1;
    shunt_status_t status = MPI_CALL(Comm_group, comm, &group);
    if (status != SHUNT_OK)
        return status;
    status = MPI_CALL(Comm_group, MPI_COMM_WORLD, &job);
    if (status == SHUNT_OK) {
        status = count_outside(group, job, &count);
        MPI_CALL(Group_free, &job);
    }
    MPI_CALL(Group_free, &group);
    *reaches = count > 0;
    return status;
}

/* Settles all that needs no other rank. The obstacle stays REASON_UNSEEN if a key is needed. */
static int classify(communicator_t *communicator, const char *function, bool may_leave_job)
{
    node_t *node = world_node();
    bool is_foreign = false;
    shunt_status_t status = SHUNT_OK;
    if (communicator->obstacle != REASON_UNSEEN)
        return MPI_SUCCESS;
    if (node && node->obstacle != REASON_NONE)
        communicator->obstacle = node->obstacle;
    else if (communicator->size == 1)
        status = communicator_form_team(communicator, NULL, 0, false);
    else if (may_leave_job)
        status = reaches_another_job(communicator->comm, &is_foreign);
    if (is_foreign)
        communicator->obstacle = REASON_OTHER_JOB;
    return status == SHUNT_OK ? MPI_SUCCESS : mpi_raise_alone(communicator->comm, function, status);
}

int identity_get(MPI_Comm comm, const char *function, communicator_t **communicator)
{
    bool is_new;
    int code = communicator_get(comm, function, communicator, &is_new);
    return is_new ? classify(*communicator, function, true) : code;
}

int identity_catch_up(communicator_t *communicator, const char *function)
{
    if (communicator->comm == MPI_COMM_WORLD)
        world_arrange_shutdown(); /* A tool ahead of Shunt may hide MPI_Init and MPI_Finalize. */
    node_t *node = world_node();
    return node ? agree_on_key(communicator, function, node) : start_up(communicator, function);
}

int identity_adopt(const char *function, origin_kind_t origin, MPI_Comm parent_handle,
                   MPI_Comm child_handle)
{
    adoptions++;
    if (identity_is_disabled())
        return MPI_SUCCESS;
    communicator_t *parent = NULL, *child;
    int code =
        origin == MADE_BY_SESSION ? MPI_SUCCESS : identity_get(parent_handle, function, &parent);
    node_t *node = parent && code == MPI_SUCCESS ? parent->node : NULL;
    uint64_t key = node && origin == MADE_BY_PARENT ? communicator_next_key(parent) : 0;
    if (code != MPI_SUCCESS || child_handle == MPI_COMM_NULL)
        return code;

    bool is_new;
    code = communicator_get(child_handle, function, &child, &is_new);
    if (is_new)
        code = classify(child, function, parent && !node);
    if (code != MPI_SUCCESS || child->obstacle != REASON_UNSEEN)
        return code;

    if (node && origin == MADE_BY_PARENT)
        return join_or_abort(child, function, node, key);
    if (!node && parent)
        node = world_node();
    return node ? agree_on_key(child, function, node) : start_up_in_constructor(child, function);
}
