#include "pmpi/bootstrap.h"

#include "base/log.h"
#include "pmpi/error.h"
#include "pmpi/idup.h"
#include "pmpi/progress.h"

#include <stdlib.h>
#include <string.h>

static bool must_block(channel_t *channel)
{
    channel->request = MPI_REQUEST_NULL; /* Which tests as done. */
    channel->blocks = channel->blocks || idup_may_be_pending(channel->comm);
    return channel->blocks;
}

static shunt_status_t allgather(void *context, const void *mine, void *all, size_t bytes)
{
    channel_t *channel = context;
    if (must_block(channel))
        return MPI_CALL(Allgather, mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                        channel->comm);
    int rank;
    shunt_status_t status = MPI_CALL(Comm_rank, channel->comm, &rank);
    if (status != SHUNT_OK)
        return status;
    memcpy((char *)all + (size_t)rank * bytes, mine, bytes);
    return MPI_CALL(Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, all, (int)bytes, MPI_BYTE, channel->comm,
                    &channel->request);
}

static shunt_status_t sum(void *context, uint64_t words[], int count)
{
    channel_t *channel = context;
    if (must_block(channel))
        return MPI_CALL(Allreduce, MPI_IN_PLACE, words, count, MPI_UINT64_T, MPI_SUM,
                        channel->comm);
    shunt_status_t status =
        channel->has_met ? SHUNT_OK : roll_call_begin(channel->comm, &channel->roll_call);
    channel->has_met = true;
    return status != SHUNT_OK ? status
                              : MPI_CALL(Iallreduce, MPI_IN_PLACE, words, count, MPI_UINT64_T,
                                         MPI_SUM, channel->comm, &channel->request);
}

static shunt_status_t alltoall(void *context, uint64_t words[])
{
    channel_t *channel = context;
    if (must_block(channel))
        return MPI_CALL(Alltoall, MPI_IN_PLACE, 1, MPI_UINT64_T, words, 1, MPI_UINT64_T,
                        channel->comm);
    return MPI_CALL(Ialltoall, MPI_IN_PLACE, 1, MPI_UINT64_T, words, 1, MPI_UINT64_T, channel->comm,
                    &channel->request);
}

static shunt_status_t test(void *context, bool *is_done)
{
    channel_t *channel = context;
    int flag = 0;
    shunt_status_t status = channel->roll_call ? roll_call_test(&channel->roll_call) : SHUNT_OK;
    if (status == SHUNT_OK && !channel->roll_call)
        status = MPI_CALL(Test, &channel->request, &flag, MPI_STATUS_IGNORE);
    *is_done = flag;
    return status;
}

static bool misses(void *context, int rank)
{
    const channel_t *channel = context;
    return channel->roll_call && roll_call_misses(channel->roll_call, rank);
}

static bool errors_end_job(void *context)
{
    MPI_Errhandler handler;
    if (MPI_CALL(Comm_get_errhandler, ((channel_t *)context)->comm, &handler) != SHUNT_OK)
        return false;
    bool is_fatal = handler == MPI_ERRORS_ARE_FATAL;
    MPI_CALL(Errhandler_free, &handler);
    return is_fatal;
}

static shunt_status_t split(void *context, int colour, int key, bootstrap_t *part)
{
    return bootstrap_split(((channel_t *)context)->comm, colour, key, part);
}

static void release(void *context)
{
    MPI_CALL(Comm_free, &((channel_t *)context)->comm);
    free(context);
}

/* Takes over the channel. A failure of Shunt's own communicator is no error of the program's. */
static shunt_status_t own(channel_t *channel, bootstrap_t *bootstrap)
{
    static const bootstrap_methods_t owning = {allgather,      sum,     split,
                                               progress_drive, release, .test = test};
    channel->has_met = true;
    shunt_status_t status = bootstrap_on(channel, bootstrap);
    bootstrap->methods = &owning;
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_set_errhandler, channel->comm, MPI_ERRORS_RETURN);
    if (status != SHUNT_OK)
        bootstrap_release(bootstrap);
    return status;
}

/* Collective; succeeds on all ranks or on none. */
static shunt_status_t allocate_channel(MPI_Comm comm, channel_t **channel)
{
    *channel = calloc(1, sizeof **channel);
    int all_have_one = *channel != NULL;
    shunt_status_t status =
        MPI_CALL(Allreduce, MPI_IN_PLACE, &all_have_one, 1, MPI_INT, MPI_LAND, comm);
    return status == SHUNT_OK && !all_have_one ? log_no_memory("a team, on some rank") : status;
}

shunt_status_t bootstrap_split(MPI_Comm comm, int colour, int key, bootstrap_t *bootstrap)
{
    channel_t *channel;
    shunt_status_t status = allocate_channel(comm, &channel);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_split, comm, colour, key, &channel->comm);
    if (status == SHUNT_OK)
        return own(channel, bootstrap);
    free(channel);
    return status;
}

static shunt_status_t create_from_node(const channel_t *whole, const int ranks[], int count,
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
 * The MPI may have no communicator left. The parent is the node's and not the program's, whose
 * handler would end the job, and cannot be changed while another thread may be using it.
 */
static shunt_status_t subset(void *context, const int ranks[], int count, bootstrap_t *part)
{
    MPI_Comm comm;
    shunt_status_t status = create_from_node(context, ranks, count, &comm);
    if (status != SHUNT_OK)
        return status;
    channel_t *channel;
    status = allocate_channel(comm, &channel);
    if (status == SHUNT_OK) {
        channel->comm = comm;
        return own(channel, part);
    }
    free(channel);
    MPI_CALL(Comm_free, &comm);
    return status;
}

bootstrap_t bootstrap_of(channel_t *channel, int rank, int size)
{
    static const bootstrap_methods_t borrowing = {allgather,
                                                  sum,
                                                  .progress = progress_drive,
                                                  .test = test,
                                                  .misses = misses,
                                                  .errors_end_job = errors_end_job,
                                                  .alltoall = alltoall,
                                                  .subset = subset};
    return (bootstrap_t){rank, size, channel, .methods = &borrowing};
}

shunt_status_t bootstrap_on(channel_t *channel, bootstrap_t *bootstrap)
{
    *bootstrap = bootstrap_of(channel, 0, 0);
    shunt_status_t status = MPI_CALL(Comm_rank, channel->comm, &bootstrap->rank);
    return status == SHUNT_OK ? MPI_CALL(Comm_size, channel->comm, &bootstrap->size) : status;
}
