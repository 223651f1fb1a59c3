/* Start-up, which touches no GPU, the end of a communicator, and shutdown. */
#include "base/settings.h"
#include "core/report.h"
#include "pmpi/communicator.h"
#include "pmpi/error.h"
#include "pmpi/progress.h"

#include <limits.h>

/*
 * A launcher may pass SHUNT_REPORT to some hosts only, so all ranks first agree on who wants the
 * report. The lowest such rank writes it.
 */
static void report(void)
{
    int rank, ranks, writer;
    if (MPI_CALL(Comm_rank, MPI_COMM_WORLD, &rank) != SHUNT_OK ||
        MPI_CALL(Comm_size, MPI_COMM_WORLD, &ranks) != SHUNT_OK)
        return;
    int volunteer = settings()->report.wanted ? rank : INT_MAX;
    if (MPI_CALL(Allreduce, &volunteer, &writer, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD) != SHUNT_OK ||
        writer == INT_MAX)
        return;

    tally_t mine, total;
    tally_read(&mine);
    shunt_status_t status = MPI_CALL(Reduce, &mine, &total, sizeof mine / sizeof(uint64_t),
                                     MPI_UINT64_T, MPI_SUM, writer, MPI_COMM_WORLD);
    if (status == SHUNT_OK && rank == writer)
        report_write(settings()->report.path, &total, ranks);
}

static int shut_down(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    communicator_close_all();
    dispatch_shut_down();
    progress_stop();
    /*
     * Last, so that its collective lines the ranks up again: the clean-up takes some longer than
     * others, and MPICH 4.0 can hang in MPI_Finalize when a rank comes late.
     */
    report();
    return MPI_SUCCESS;
}

/*
 * MPI_Finalize deletes MPI_COMM_SELF's attributes first, from the newest to the oldest. So Shunt
 * is still there for libraries that make collective calls from their own.
 */
static void arrange_shutdown(void)
{
    static bool arranged;
    int key, rank;
    if (arranged)
        return;
    arranged = true;
    if (MPI_CALL(Comm_rank, MPI_COMM_WORLD, &rank) == SHUNT_OK)
        log_set_rank(rank);
    if (MPI_CALL(Comm_create_keyval, MPI_COMM_NULL_COPY_FN, shut_down, &key, NULL) != SHUNT_OK)
        return;
    MPI_CALL(Comm_set_attr, MPI_COMM_SELF, key, NULL);
    MPI_CALL(Comm_free_keyval, &key);
}

static int after_init(int code)
{
    if (code == MPI_SUCCESS)
        arrange_shutdown();
    return code;
}

int MPI_Init(int *argc, char ***argv)
{
    settings(); /* A bad one stops the job before it has begun. */
    return after_init(PMPI_Init(argc, argv));
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    settings();
    return after_init(PMPI_Init_thread(argc, argv, required, provided));
}

/* The program, or a tool ahead of Shunt, may have gone straight to PMPI_Init. */
int MPI_Finalize(void)
{
    arrange_shutdown();
    return PMPI_Finalize();
}

int MPI_Comm_free(MPI_Comm *comm)
{
    return communicator_free(comm, PMPI_Comm_free);
}

int MPI_Comm_disconnect(MPI_Comm *comm)
{
    return communicator_free(comm, PMPI_Comm_disconnect);
}
