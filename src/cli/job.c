#include "cli/job.h"

#include "base/system.h"
#include "cli/command.h"
#include "config/settings.h"
#include "pmpi/awareness.h"

#include <stdlib.h>
#include <string.h>

job_t this_job;

static void use_gpu(int local_rank)
{
    CUcontext context = NULL;
    this_job.device = device_get(local_rank % this_job.visible_gpus);
    CUDA(DevicePrimaryCtxRetain, &context, this_job.device.handle);
    MORE_CUDA(CtxSetCurrent, context);
}

static int rank_on_host(void)
{
    MPI_Comm host;
    int rank = 0;
    PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    PMPI_Comm_rank(host, &rank);
    PMPI_Comm_free(&host);
    return rank;
}

static int count_ranks_where(int condition)
{
    PMPI_Allreduce(MPI_IN_PLACE, &condition, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return condition;
}

static bool is_first_on_gpu(void)
{
    const CUuuid *own = &this_job.device.uuid;
    CUuuid *all = allocate((size_t)this_job.ranks, sizeof *all);
    PMPI_Allgather(own, sizeof *own, MPI_BYTE, all, sizeof *own, MPI_BYTE, MPI_COMM_WORLD);
    int first = 0;
    while (memcmp(&all[first], own, sizeof *own) != 0)
        first++;
    free(all);
    return first == this_job.rank;
}

static void create_ring(void)
{
    job_t *job = &this_job;
    const int next = (job->rank + 1) % job->ranks,
              before = (job->rank + job->ranks - 1) % job->ranks;
    const int weights[] = {1, 1};
    job->degree = job->ranks > 2 ? 2 : 1;
    job->neighbors[0] = next;
    job->neighbors[1] = before;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, job->degree, job->neighbors, weights,
                                   job->degree, job->neighbors, weights, MPI_INFO_NULL, 0,
                                   &job->ring);
}

/* A rank reports its errors only after MPI_Init, since the others would wait for it there. */
void job_start(void)
{
    this_job.visible_gpus = devices_count();
    /* Open MPI sets up its GPU transports in MPI_Init, and only if there is a context by then. */
    int early_rank = launcher_local_rank();
    if (early_rank >= 0 && this_job.visible_gpus > 0)
        use_gpu(early_rank);
    if (MPI_Init(NULL, NULL) != MPI_SUCCESS ||
        PMPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL) != MPI_SUCCESS)
        die("MPI could not start");
    if (!load_settings(false))
        die("a setting is bad");
    if (settings()->disable && !mpi_is_cuda_aware())
        die("Shunt is disabled by a setting, and this MPI cannot take device buffers without it");
    this_job.visible_gpus = devices_require();
    PMPI_Comm_rank(MPI_COMM_WORLD, &this_job.rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &this_job.ranks);
    int local_rank = rank_on_host();
    if (early_rank < 0)
        use_gpu(local_rank);
    this_job.hosts = count_ranks_where(local_rank == 0);
    this_job.gpus = count_ranks_where(is_first_on_gpu());
    create_ring();
    if (this_job.ranks == 1)
        complain("warning: one rank moves no data to another; start this under mpiexec or srun");
}

int job_end(bool has_succeeded)
{
    int status = has_succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
    PMPI_Bcast(&status, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Comm_free(&this_job.ring);
    if (MPI_Finalize() != MPI_SUCCESS)
        die("MPI_Finalize failed");
    CUDA(DevicePrimaryCtxRelease, this_job.device.handle);
    return status;
}

bool job_all(bool condition)
{
    return count_ranks_where(condition) == this_job.ranks;
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

void job_describe(text_t *text)
{
    const job_t *job = &this_job;
    text_add(text, "%d rank%s on %d GPU%s (%s), %d host%s, ", job->ranks, plural(job->ranks),
             job->gpus, plural(job->gpus), job->device.name, job->hosts, plural(job->hosts));
    machine_name_mpi(text);
}
