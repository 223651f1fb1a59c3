/*
 * Shunt's own entry points for MPI programs: team creation from shunt.h, all of steering.h, and the
 * queries by which a program learns whether it may pass device buffers.
 */
#include "pmpi/steering.h"

#include "base/log.h"
#include "config/settings.h"
#include "pmpi/awareness.h"
#include "pmpi/bootstrap.h"
#include "pmpi/error.h"
#include "pmpi/setup.h"
#include "pmpi/wrapper.h"
#include "stream/team.h"

shunt_status_t shunt_team_create(MPI_Comm comm, shunt_team_t **team)
{
    int is_inter = 0;
    if (comm == MPI_COMM_NULL || !team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_create was given a null argument");
    shunt_status_t status = MPI_CALL(Comm_test_inter, comm, &is_inter);
    if (is_inter)
        return log_failure(SHUNT_ERROR_ARGUMENT, "a team cannot be an intercommunicator");
    bootstrap_t bootstrap;
    if (status == SHUNT_OK)
        status = bootstrap_on_copy(comm, &bootstrap);
    return status == SHUNT_OK ? stream_team_create(&bootstrap, team) : status;
}

/* The Fortran module calls this, because only the MPI can convert a Fortran handle. */
shunt_status_t shunt_team_create_f(int comm, shunt_team_t **team)
{
#if HAS_FORTRAN
    return shunt_team_create(PMPI_Comm_f2c(comm), team);
#else
    return shunt_team_create(PMPI_Comm_fromint(comm), team);
#endif
}

shunt_status_t shunt_comm_set_routes(MPI_Comm comm, const char *routes)
{
    communicator_t *communicator;
    shunt_status_t status = error_check(setup_get(comm, __func__, &communicator), __func__);
    if (status != SHUNT_OK)
        return status;
    if (communicator->node && communicator->obstacle != REASON_NONE)
        return SHUNT_OK; /* Its calls go to the MPI whatever the routes, and say why. */
    return communicator->engine ? engine_set_routes(communicator->engine, routes)
                                : log_failure(SHUNT_ERROR_ARGUMENT, "the communicator has no team");
}

void shunt_set_shapes(size_t blocks_per_multiprocessor, size_t lockstep_blocks, int mover)
{
    static settings_t changed;
    if (settings() != &changed)
        changed = *settings();
    changed.blocks_per_multiprocessor = blocks_per_multiprocessor;
    changed.lockstep_blocks = lockstep_blocks;
    changed.mover = (mover_t)mover;
    settings_adopt(&changed);
    log_at(LOG_DEBUG, "now blocks_per_multiprocessor = %zu, lockstep_blocks = %zu, mover = %s",
           changed.blocks_per_multiprocessor, changed.lockstep_blocks, mover_names[changed.mover]);
}

bool shunt_mpi_is_cuda_aware(void)
{
    return mpi_is_cuda_aware();
}

static bool advertises_cuda(void)
{
    return settings()->advertise_cuda && !settings()->disable;
}

int MPIX_Query_cuda_support(void)
{
    return advertises_cuda() ? 1 : ask_mpi_about_cuda();
}

#ifndef OPEN_MPI
int MPIX_GPU_query_support(int gpu_type, int *is_supported)
{
    gpu_query_t *query = find_gpu_query();
    const bool advertises = gpu_type == MPICH_GPU_TYPE_CUDA && advertises_cuda();
    if (query && !advertises)
        return query(gpu_type, is_supported);
    *is_supported = advertises;
    return MPI_SUCCESS;
}
#endif
