#include "base/launcher.h"

#include "base/parse.h"
#include "base/util.h"

#include <limits.h>
#include <stdlib.h>

int launcher_local_rank(void)
{
    /* Slurm's comes last: an mpiexec inside an allocation passes on that of its own daemon. */
    static const char *const variables[] = {
        "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",    "MV2_COMM_WORLD_LOCAL_RANK",
        "PALS_LOCAL_RANKID",          "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID",
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *text = getenv(variables[i]);
        size_t rank;
        if (text && parse_count(text, &rank) && rank <= INT_MAX)
            return (int)rank;
    }
    return -1;
}

const char *launcher_peer_access_advice(void)
{
    return getenv("SLURM_JOB_ID") ? " (Slurm's device cgroups hide the other ranks' GPUs, unless "
                                    "srun has --gres-flags=allow-task-sharing or --gpu-bind=none)"
                                  : "";
}
