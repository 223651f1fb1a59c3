#include "pmpi/reporting.h"

#include "base/log.h"
#include "config/settings.h"
#include "core/report.h"
#include "pmpi/error.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_summed;
static pid_t reporter; /* A forked child inherits the exit handler. */

/*
 * A launcher may pass SHUNT_REPORT to some hosts only, so all ranks first agree on who wants the
 * report. The lowest such rank writes it.
 */
void reporting_sum_world(void)
{
    int rank, ranks, writer;
    is_summed = true;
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
    /* MPICH 4.0 can hang in MPI_Finalize when a rank comes late, as the writer would. */
    MPI_CALL(Barrier, MPI_COMM_WORLD);
}

static void report_own(void)
{
    if (is_summed || getpid() != reporter)
        return;
    tally_t mine;
    tally_read(&mine);
    report_write(settings()->report.path, &mine, 1);
}

void reporting_own_at_exit(void)
{
    if (!settings()->report.wanted)
        return;
    reporter = getpid();
    if (atexit(report_own) != 0)
        log_at(LOG_ERROR, "there will be no report: atexit failed");
}
