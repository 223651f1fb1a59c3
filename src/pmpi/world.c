#include "pmpi/world.h"

#include "base/log.h"
#include "pmpi/error.h"
#include "pmpi/identity.h"
#include "pmpi/reporting.h"
#include "pmpi/users.h"

#include <stdatomic.h>

bool world_is_up(void)
{
    int has_begun, has_ended;
    return MPI_CALL(Initialized, &has_begun) == SHUNT_OK && has_begun &&
           MPI_CALL(Finalized, &has_ended) == SHUNT_OK && !has_ended;
}

static int shut_down(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    const bool is_collective = !identity_needs_no_shutdown();
    /* A slower rank may still be in a collective that needs what this one is about to free. */
    if (is_collective)
        MPI_CALL(Barrier, MPI_COMM_WORLD);
    communicator_close_predefined();
    if (users_remove())
        users_shut_down();
    /*
     * Last, so that its collective lines the ranks up again: the clean-up takes some longer than
     * others, and MPICH 4.0 can hang in MPI_Finalize when a rank comes late.
     */
    if (is_collective)
        reporting_sum_world();
    return MPI_SUCCESS;
}

/*
 * MPI_Finalize deletes MPI_COMM_SELF's attributes first, from the newest to the oldest. So Shunt
 * is still there for libraries that make collective calls from their own.
 */
void world_arrange_shutdown(void)
{
    static atomic_flag arranged = ATOMIC_FLAG_INIT;
    int key, rank;
    if (!world_is_up() || atomic_flag_test_and_set(&arranged))
        return;
    users_add();
    if (MPI_CALL(Comm_rank, MPI_COMM_WORLD, &rank) == SHUNT_OK)
        log_set_rank(rank);
    if (MPI_CALL(Comm_create_keyval, MPI_COMM_NULL_COPY_FN, shut_down, &key, NULL) != SHUNT_OK)
        return;
    MPI_CALL(Comm_set_attr, MPI_COMM_SELF, key, NULL);
    MPI_CALL(Comm_free_keyval, &key);
}
