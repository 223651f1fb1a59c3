#include "pmpi/steering.h"

#include "base/log.h"
#include "config/settings.h"
#include "pmpi/error.h"
#include "pmpi/setup.h"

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
