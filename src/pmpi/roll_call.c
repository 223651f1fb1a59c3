#include "pmpi/roll_call.h"

#include "base/limits.h"
#include "pmpi/error.h"

#include <stdlib.h>

struct roll_call {
    int rank, size;
    int counts[MAX_RANKS], places[MAX_RANKS];
    char answers[MAX_RANKS], heard[MAX_RANKS]; /* Only their arrival matters. */
    MPI_Request requests[MAX_RANKS];
};

static shunt_status_t post(roll_call_t *roll, MPI_Comm comm, int rank, int size)
{
    *roll = (roll_call_t){.rank = rank, .size = size};
    for (int other = 0; other < size; other++) {
        roll->counts[other] = 1;
        roll->places[other] = other;
    }
    shunt_status_t status = SHUNT_OK;
    for (int root = 0; root < size && status == SHUNT_OK; root++)
        status = MPI_CALL(Iscatterv, roll->answers, roll->counts, roll->places, MPI_BYTE,
                          &roll->heard[root], 1, MPI_BYTE, root, comm, &roll->requests[root]);
    return status;
}

/* The others count on this rank's part, even if it has no memory. */
static shunt_status_t see_through(MPI_Comm comm, int rank, int size)
{
    roll_call_t roll;
    shunt_status_t status = post(&roll, comm, rank, size);
    for (int root = 0; root < size && status == SHUNT_OK; root++)
        status = MPI_CALL(Wait, &roll.requests[root], MPI_STATUS_IGNORE);
    return status;
}

shunt_status_t roll_call_begin(MPI_Comm comm, roll_call_t **roll_call)
{
    int rank = 0, size = 0;
    *roll_call = NULL;
    shunt_status_t status = MPI_CALL(Comm_rank, comm, &rank);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_size, comm, &size);
    if (status != SHUNT_OK || size == 1 || size > MAX_RANKS)
        return status;
    *roll_call = malloc(sizeof **roll_call);
    return *roll_call ? post(*roll_call, comm, rank, size) : see_through(comm, rank, size);
}

shunt_status_t roll_call_test(roll_call_t **roll_call)
{
    roll_call_t *roll = *roll_call;
    int answered = 0;
    for (int root = 0; root < roll->size; root++) {
        int is_done = 0;
        shunt_status_t status = MPI_CALL(Test, &roll->requests[root], &is_done, MPI_STATUS_IGNORE);
        if (status != SHUNT_OK)
            return status;
        answered += is_done != 0;
    }
    if (answered == roll->size) {
        free(roll);
        *roll_call = NULL;
    }
    return SHUNT_OK;
}

/* A rank's own scatter may wait for those that it sends to. */
bool roll_call_misses(const roll_call_t *roll_call, int rank)
{
    return rank != roll_call->rank && roll_call->requests[rank] != MPI_REQUEST_NULL;
}
