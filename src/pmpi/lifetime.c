/* Start-up, which touches no GPU, the end of a communicator, and shutdown. */
#include "base/system.h"
#include "config/settings.h"
#include "pmpi/identity.h"
#include "pmpi/mismatch.h"
#include "pmpi/next.h"
#include "pmpi/sessions.h"
#include "pmpi/world.h"

#include <stdlib.h>

/*
 * MPICH's launcher does not end a job when one rank exits before MPI_Init: the others would wait
 * there for ever.
 */
static _Noreturn void end_job(void)
{
    launcher_await_reading();
    if (world_is_up() || PMPI_Init(NULL, NULL) == MPI_SUCCESS)
        PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

/* The wrong MPI, or a bad setting, stops the job before it has begun. */
static void before_init(void)
{
    mismatch_check_libraries();
    if (!settings_are_good())
        end_job();
}

static int after_init(const char *function, int code)
{
    if (code == MPI_SUCCESS) {
        mismatch_check_launcher();
        world_arrange_shutdown();
        identity_start_world(function);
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

/* The program, or a tool ahead of Shunt, may have gone straight to PMPI_Init. */
int MPI_Finalize(void)
{
    world_arrange_shutdown();
    return NEXT(Finalize)();
}

static int end_communicator(MPI_Comm *comm, int (*next)(MPI_Comm *comm))
{
    return identity_is_disabled() ? next(comm) : communicator_free(comm, next);
}

int MPI_Comm_free(MPI_Comm *comm)
{
    return end_communicator(comm, NEXT(Comm_free));
}

int MPI_Comm_disconnect(MPI_Comm *comm)
{
    return end_communicator(comm, NEXT(Comm_disconnect));
}

#if HAS_SESSIONS
int MPI_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    before_init();
    return session_init(info, errhandler, session, NEXT(Session_init));
}

int MPI_Session_finalize(MPI_Session *session)
{
    return session_finalize(session, NEXT(Session_finalize));
}
#endif
