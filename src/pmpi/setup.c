#include "pmpi/setup.h"

#include "base/system.h"
#include "base/wait.h"
#include "config/settings.h"
#include "pmpi/error.h"

/* Ranks leave MPI_Init together, so one that is missing for this long is not merely late. */
#define START_UP_PATIENCE_NS (30 * SECOND)

/* These are written only inside MPI_Init, so all ranks see the same at every later call. */
static const communicator_t *started_world;
static bool needs_collective_shutdown = true, has_report;

bool setup_is_disabled(void)
{
    return started_world && settings()->disable;
}

bool setup_has_report(void)
{
    return has_report;
}

bool setup_needs_collective_shutdown(void)
{
    return needs_collective_shutdown;
}

/* Returns NULL before MPI_Init and after MPI_Finalize. */
static node_t *world_node(void)
{
    return started_world && started_world == communicator_find(MPI_COMM_WORLD) ? started_world->node
                                                                               : NULL;
}

/* The other ranks rely on this rank's team from here on, so a failure ends the job. */
static int join_or_abort(communicator_t *communicator, const char *function, node_t *node,
                         uint64_t key)
{
    int first = -1;
    shunt_status_t status = node->obstacle == REASON_NONE
                                ? node_locate(node, communicator->comm, communicator->size, &first)
                                : SHUNT_OK;
    /* The children of one split are given the same key, and differ in their first rank. */
    if (status == SHUNT_OK)
        status =
            communicator_form_team(communicator, node, hash_add(key, (uint64_t)first), first < 0);
    return status == SHUNT_OK ? MPI_SUCCESS
                              : error_raise_alone(communicator->comm, function, status);
}

static int start_up(communicator_t *communicator, const char *function)
{
    node_t *node;
    uint64_t key = 0;
    shunt_status_t status = node_open(&communicator->bootstrap_state, &node, &key);
    if (status != SHUNT_OK)
        return error_raise(communicator->comm, function, status);
    int code = join_or_abort(communicator, function, node, key);
    node_drop(node);
    return code;
}

static int start_up_in_constructor(communicator_t *communicator, const char *function)
{
    activity_t activity = {function, error_name_communicator, &communicator->comm,
                           START_UP_PATIENCE_NS,
                           .advice = "every rank of a job must have Shunt loaded"};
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
                              : error_raise_alone(communicator->comm, function, status);
}

/*
 * A rank without Shunt may be in a collective of its own, and the MPI may report a mismatch with
 * Shunt's. Errors return for that time, so that Shunt can name the cause. Changing the handler is
 * safe, because no other thread can be using MPI_COMM_WORLD yet.
 */
void setup_world(const char *function)
{
    MPI_Errhandler saved_handler;
    communicator_t *world = NULL;
    bool is_new;
    if (MPI_CALL(Comm_get_errhandler, MPI_COMM_WORLD, &saved_handler) != SHUNT_OK ||
        MPI_CALL(Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN) != SHUNT_OK ||
        communicator_get(MPI_COMM_WORLD, function, &world, &is_new) != MPI_SUCCESS ||
        start_up_in_constructor(world, function) != MPI_SUCCESS) {
        error_abort(MPI_COMM_WORLD,
                    "start-up has failed, and every rank of a job must have Shunt loaded");
        return;
    }
    MPI_CALL(Comm_set_errhandler, MPI_COMM_WORLD, saved_handler);
    MPI_CALL(Errhandler_free, &saved_handler);
    started_world = world;
    has_report = world->node->has_report;
    needs_collective_shutdown = world->node->obstacle == REASON_NONE || has_report;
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

/* Another job's ranks may lack Shunt. Without MPI_COMM_WORLD, any rank may be another job's. */
static shunt_status_t reaches_another_job(MPI_Comm comm, bool *reaches)
{
    *reaches = comm != MPI_COMM_WORLD;
    if (comm == MPI_COMM_WORLD || !world_is_valid())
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

/* Does the set-up that needs no other rank. The obstacle stays REASON_UNSEEN if a key is needed. */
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
    return status == SHUNT_OK ? MPI_SUCCESS
                              : error_raise_alone(communicator->comm, function, status);
}

int setup_get(MPI_Comm comm, const char *function, communicator_t **communicator)
{
    bool is_new;
    int code = communicator_get(comm, function, communicator, &is_new);
    return is_new ? classify(*communicator, function, true) : code;
}

int setup_late(communicator_t *communicator, const char *function)
{
    node_t *node = world_node();
    return node ? agree_on_key(communicator, function, node) : start_up(communicator, function);
}

int setup_child(const char *function, comm_origin_t origin, MPI_Comm parent_handle,
                MPI_Comm child_handle)
{
    if (setup_is_disabled())
        return MPI_SUCCESS;
    communicator_t *parent = NULL, *child;
    int code = origin == BY_SESSION ? MPI_SUCCESS : setup_get(parent_handle, function, &parent);
    node_t *node = parent && code == MPI_SUCCESS ? parent->node : NULL;
    uint64_t key = node && origin == BY_PARENT ? communicator_next_key(parent) : 0;
    if (code != MPI_SUCCESS || child_handle == MPI_COMM_NULL)
        return code;

    bool is_new;
    code = communicator_get(child_handle, function, &child, &is_new);
    if (is_new)
        code = classify(child, function, parent && !node);
    if (code != MPI_SUCCESS || child->obstacle != REASON_UNSEEN)
        return code;

    if (node && origin == BY_PARENT)
        return join_or_abort(child, function, node, key);
    if (!node && parent)
        node = world_node();
    return node ? agree_on_key(child, function, node) : start_up_in_constructor(child, function);
}
