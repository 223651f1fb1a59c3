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

/* The MPI may have no communicator left, which is no error of the program's. */
static shunt_status_t split(void *context, int colour, int key, bootstrap_t *part)
{
    MPI_Comm comm = ((channel_t *)context)->comm;
    MPI_Errhandler programs;
    shunt_status_t status = MPI_CALL(Comm_get_errhandler, comm, &programs);
    if (status != SHUNT_OK)
        return status;
    MPI_CALL(Comm_set_errhandler, comm, MPI_ERRORS_RETURN);
    status = bootstrap_split(comm, colour, key, part);
    MPI_CALL(Comm_set_errhandler, comm, programs);
    MPI_CALL(Errhandler_free, &programs);
    return status;
}

static void release(void *context)
{
    MPI_CALL(Comm_free, &((channel_t *)context)->comm);
    free(context);
}

shunt_status_t bootstrap_on(channel_t *channel, bootstrap_t *bootstrap)
{
    static const bootstrap_methods_t borrowing = {allgather,
                                                  sum,
                                                  split,
                                                  progress_drive,
                                                  .test = test,
                                                  .misses = misses,
                                                  .errors_end_job = errors_end_job};
    *bootstrap = (bootstrap_t){.context = channel, .methods = &borrowing};
    shunt_status_t status = MPI_CALL(Comm_rank, channel->comm, &bootstrap->rank);
    return status == SHUNT_OK ? MPI_CALL(Comm_size, channel->comm, &bootstrap->size) : status;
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
    static const bootstrap_methods_t owning = {allgather,      sum,     split,
                                               progress_drive, release, .test = test};
    channel_t *channel;
    shunt_status_t status = allocate_channel(comm, &channel);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_split, comm, colour, key, &channel->comm);
    if (status != SHUNT_OK) {
        free(channel);
        return status;
    }
    channel->has_met = true;
    status = bootstrap_on(channel, bootstrap);
    bootstrap->methods = &owning;
    if (status != SHUNT_OK)
        bootstrap_release(bootstrap);
    return status;
}
