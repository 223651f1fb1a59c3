#include "pmpi/lifetime.h"

#include "base/system.h"
#include "config/settings.h"
#include "core/progress.h"
#include "core/report.h"
#include "pmpi/error.h"
#include "pmpi/request.h"
#include "pmpi/wrapper.h"
#include "team/control_block.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* The lock is held throughout the shutdown, so that another thread's new session waits for it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int references;
static bool is_shut_down;

static bool has_reported_world;
static tally_t mine, total; /* They are too large for a stack. */

static void add_reference(void)
{
    pthread_mutex_lock(&lock);
    if (is_shut_down) {
        communicator_restart();
        bootstrap_restart();
    }
    is_shut_down = false;
    references++;
    pthread_mutex_unlock(&lock);
}

/*
 * Call this while the MPI still works. For the last reference it frees Shunt's MPI objects and
 * returns true, and then the same thread must call finish_shutdown().
 */
static bool drop_reference(void)
{
    pthread_mutex_lock(&lock);
    if (--references > 0) {
        pthread_mutex_unlock(&lock);
        return false;
    }
    progress_stop();
    requests_close_all();
    type_cache_close();
    communicator_close_all();
    bootstrap_stop_driving();
    return true;
}

/* Frees what Shunt has on GPUs. Every rank must have finished its last collective. */
static void finish_shutdown(void)
{
    engines_shut_down();
    control_blocks_close_all();
    is_shut_down = true;
    pthread_mutex_unlock(&lock);
}

/*
 * Collective. mpiexec may pass SHUNT_REPORT to only some hosts, so the ranks first find the lowest
 * one that wants the report. That rank writes the sum of all tallies.
 */
static void report_world(void)
{
    int rank, ranks, writer;
    has_reported_world = true;
    if (MPI_CALL(Comm_rank, MPI_COMM_WORLD, &rank) != SHUNT_OK ||
        MPI_CALL(Comm_size, MPI_COMM_WORLD, &ranks) != SHUNT_OK)
        return;
    int candidate = settings()->report.wanted ? rank : INT_MAX;
    if (MPI_CALL(Allreduce, &candidate, &writer, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD) != SHUNT_OK ||
        writer == INT_MAX)
        return;

    tally_read(&mine);
    shunt_status_t status = MPI_CALL(Reduce, &mine, &total, sizeof mine / sizeof(uint64_t),
                                     MPI_UINT64_T, MPI_SUM, writer, MPI_COMM_WORLD);
    if (status == SHUNT_OK && rank == writer)
        report_write(settings()->report.path, &(report_t){&total, function_names, ranks});
    /* MPICH 4.0 can hang in MPI_Finalize if a rank arrives late, as the writer would. */
    MPI_CALL(Barrier, MPI_COMM_WORLD);
}

static int on_finalize(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    const bool is_collective = setup_needs_collective_shutdown();
    /* A slower rank may still be in a collective that needs what this one is about to free. */
    if (is_collective)
        MPI_CALL(Barrier, MPI_COMM_WORLD);
    communicator_close_predefined();
    if (drop_reference())
        finish_shutdown();
    /* The report comes last, so that it synchronises the ranks again after their clean-up. */
    if (is_collective)
        report_world();
    return MPI_SUCCESS;
}

/*
 * Has MPI_Finalize call on_finalize(), which is collective, so every rank of MPI_COMM_WORLD must
 * call this. MPI_Finalize first deletes the attributes of MPI_COMM_SELF, from the newest to the
 * oldest. So Shunt still works for libraries that call collectives from their own delete functions.
 */
static void arrange_shutdown(void)
{
    static atomic_flag is_arranged = ATOMIC_FLAG_INIT;
    int key, rank;
    if (!world_is_valid() || atomic_flag_test_and_set(&is_arranged))
        return;
    add_reference();
    if (MPI_CALL(Comm_rank, MPI_COMM_WORLD, &rank) == SHUNT_OK)
        log_set_rank(rank);
    if (MPI_CALL(Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_finalize, &key, NULL) != SHUNT_OK)
        return;
    MPI_CALL(Comm_set_attr, MPI_COMM_SELF, key, NULL);
    MPI_CALL(Comm_free_keyval, &key);
}

int lifetime_set_up_late(communicator_t *communicator, const char *function)
{
    if (communicator->comm == MPI_COMM_WORLD)
        arrange_shutdown();
    return setup_late(communicator, function);
}

/* Ends the job if the MPI is of the wrong family or a setting is bad. */
static void before_init(void)
{
    check_mpi_library();
    if (settings_are_good())
        return;
    /* If a rank merely exits, MPICH's mpiexec leaves the others waiting in MPI_Init for ever. */
    launcher_await_reading();
    if (world_is_valid() || PMPI_Init(NULL, NULL) == MPI_SUCCESS)
        PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static int after_init(const char *function, int code)
{
    if (code == MPI_SUCCESS) {
        check_mpi_launcher();
        arrange_shutdown();
        setup_world(function);
    }
    return code;
}

int MPI_Init(int *argc, char ***argv)
{
    before_init();
    return after_init(__func__, NEXT(Init)(argc, argv));
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    before_init();
    return after_init(__func__, NEXT(Init_thread)(argc, argv, required, provided));
}

int MPI_Finalize(void)
{
    arrange_shutdown(); /* The program or a tool may have called PMPI_Init directly. */
    return NEXT(Finalize)();
}

#if HAS_FORTRAN
static void fortran_init(MPI_Fint *error)
{
    fortran_return(error, MPI_Init(NULL, NULL));
}

static void fortran_init_thread(const MPI_Fint *required, MPI_Fint *provided, MPI_Fint *error)
{
    int level;
    int code = MPI_Init_thread(NULL, NULL, (int)*required, &level);
    if (code == MPI_SUCCESS)
        *provided = level;
    fortran_return(error, code);
}

static void fortran_finalize(MPI_Fint *error)
{
    fortran_return(error, MPI_Finalize());
}

BYPASSING_BINDINGS(FORTRAN_NAMES, mpi_init, MPI_INIT, fortran_init);
BYPASSING_BINDINGS(FORTRAN_NAMES, mpi_init_thread, MPI_INIT_THREAD, fortran_init_thread);
/* Every binding gets this, because --as-needed drops -lshunt if the program names nothing in it. */
ALL_BINDINGS(FORTRAN_NAMES, mpi_finalize, MPI_FINALIZE, fortran_finalize);
#endif

#if HAS_SESSIONS
static atomic_int open_sessions; /* Counts only those whose MPI_Session_init Shunt has seen. */
static pid_t reporting_process; /* A forked child inherits the exit handler, and must not report. */

/* Drops a reference without shutting down: its session failed to begin, or the world is alive. */
static void cancel_reference(void)
{
    pthread_mutex_lock(&lock);
    references--;
    pthread_mutex_unlock(&lock);
}

static void report_process(void)
{
    if (has_reported_world || getpid() != reporting_process)
        return;
    tally_read(&mine);
    report_write(settings()->report.path, &(report_t){&mine, function_names, 1});
}

/*
 * Processes begin and end their sessions independently, so adding up their tallies could hang.
 * Instead, rank 0 reports its own calls when it exits.
 */
static void on_first_session(MPI_Session session)
{
    MPI_Group group;
    int rank = -1;
    if (MPI_CALL(Group_from_session_pset, session, "mpi://WORLD", &group) != SHUNT_OK)
        return;
    if (MPI_CALL(Group_rank, group, &rank) == SHUNT_OK)
        log_set_rank(rank);
    MPI_CALL(Group_free, &group);
    reporting_process = getpid();
    if (rank == 0 && settings()->report.wanted && atexit(report_process) != 0)
        log_at(LOG_ERROR, "there will be no report: atexit failed");
}

int MPI_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    static atomic_flag has_had_session = ATOMIC_FLAG_INIT;
    before_init();
    add_reference();
    int code = NEXT(Session_init)(info, errhandler, session);
    if (code != MPI_SUCCESS) {
        cancel_reference();
        return code;
    }
    open_sessions++;
    if (!atomic_flag_test_and_set(&has_had_session))
        on_first_session(*session);
    return code;
}

static bool take_open_session(void)
{
    int count = open_sessions;
    while (count > 0 && !atomic_compare_exchange_weak(&open_sessions, &count, count - 1))
        continue;
    return count > 0;
}

int MPI_Session_finalize(MPI_Session *session)
{
    bool is_last = false;
    /* Unlike MPI_Finalize, this has no barrier that would show that all ranks have their data. */
    if (open_sessions == 1 && !world_is_valid())
        progress_await_eager_calls(&(progress_t){.drive = bootstrap_drive_mpi});
    if (session && *session != MPI_SESSION_NULL && take_open_session()) {
        if (world_is_valid())
            cancel_reference(); /* The world holds no reference if MPI_Init was hidden. */
        else
            is_last = drop_reference();
    }
    int code = NEXT(Session_finalize)(session);
    if (is_last)
        finish_shutdown();
    return code;
}

#if HAS_FORTRAN
static void fortran_session_init(const MPI_Fint *info, const MPI_Fint *errhandler, MPI_Fint *handle,
                                 MPI_Fint *error)
{
    MPI_Session session;
    int code = MPI_Session_init(PMPI_Info_f2c(*info), PMPI_Errhandler_f2c(*errhandler), &session);
    if (code == MPI_SUCCESS)
        *handle = PMPI_Session_c2f(session);
    fortran_return(error, code);
}

static void fortran_session_finalize(MPI_Fint *handle, MPI_Fint *error)
{
    /* This comes first, because the MPI converts no handles once its last session has ended. */
    MPI_Fint null = PMPI_Session_c2f(MPI_SESSION_NULL);
    MPI_Session session = PMPI_Session_f2c(*handle);
    int code = MPI_Session_finalize(&session);
    if (code == MPI_SUCCESS)
        *handle = null;
    fortran_return(error, code);
}

BYPASSING_BINDINGS(FORTRAN_NAMES, mpi_session_init, MPI_SESSION_INIT, fortran_session_init);
ALL_BINDINGS(FORTRAN_NAMES, mpi_session_finalize, MPI_SESSION_FINALIZE, fortran_session_finalize);
#endif
#endif
