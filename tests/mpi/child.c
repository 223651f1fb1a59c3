/* What spawned_child() in host_calls.c starts. It knows nothing of Shunt or of GPUs. */
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Comm parent, merged, duplicate, own;
    int sums[] = {100, 100};
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    MPI_Intercomm_merge(parent, 1, &merged);
    MPI_Allreduce(MPI_IN_PLACE, &sums[0], 1, MPI_INT, MPI_SUM, merged);
    MPI_Comm_dup(merged, &duplicate);
    MPI_Allreduce(MPI_IN_PLACE, &sums[1], 1, MPI_INT, MPI_SUM, duplicate);
    MPI_Comm_split(merged, 1, 0, &own);
    MPI_Comm_free(&own);
    MPI_Comm_free(&duplicate);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&parent);
    MPI_Finalize();
    return sums[0] > 100 && sums[1] == sums[0] ? 0 : 1;
}
