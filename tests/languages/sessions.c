/* Scenarios with MPI-4's sessions. */
#include "device.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if MPI_VERSION >= 4 || defined MPI_SESSION_NULL
typedef struct {
    MPI_Session session;
    MPI_Comm comm;
} job_t;

static job_t begin(const char *tag)
{
    job_t job;
    MPI_Group group;
    MPI(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &job.session));
    MPI(MPI_Group_from_session_pset(job.session, "mpi://WORLD", &group));
    MPI(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &job.comm));
    MPI(MPI_Group_free(&group));
    return job;
}

static void end(job_t *job)
{
    MPI(MPI_Comm_free(&job->comm));
    MPI(MPI_Session_finalize(&job->session));
}

/* One rank is late, so that the others drive the MPI while they wait. */
static void work(MPI_Comm comm)
{
    sum_offloaded(comm);
    EXPECT(usleep(rank_in(comm) == 0 ? 10000 : 0) == 0);
    sum_offloaded(comm);
}

static void one_session(void)
{
    job_t job = begin("one");
    device_open(job.comm);
    work(job.comm);
    end(&job);
    device_close();
}

static void overlapping_sessions(void)
{
    job_t first = begin("first");
    device_open(first.comm);
    work(first.comm);
    job_t second = begin("second");
    end(&first);
    work(second.comm);
    end(&second);
    device_close();
}

static void successive_sessions(void)
{
    one_session();
    one_session();
}

/* The root has left its call, and ends the session, before the other rank starts. */
static void broadcast_and_end(void)
{
    job_t job = begin("one");
    MPI_Request request;
    int first;
    device_open(job.comm);
    const sum_t sum = sum_prepare(job.comm, 7);
    EXPECT(usleep(rank_in(job.comm) == 0 ? 0 : 200000) == 0);
    MPI(MPI_Ibcast((void *)sum.data, 1, MPI_INT, 0, job.comm, &request));
    MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT(was_offloaded());
    CUDA(cuMemcpyDtoH(&first, sum.data, sizeof first));
    EXPECT(first == 7);
    CUDA(cuMemFree(sum.data));
    end(&job);
    device_close();
}

static void session_within_world(void)
{
    MPI(MPI_Init(NULL, NULL));
    device_open(MPI_COMM_WORLD);
    job_t job = begin("within");
    work(job.comm);
    end(&job);
    work(MPI_COMM_WORLD);
    MPI(MPI_Finalize());
    device_close();
}

static void world_within_session(void)
{
    job_t job = begin("around");
    MPI(MPI_Init(NULL, NULL));
    device_open(job.comm);
    work(MPI_COMM_WORLD);
    MPI(MPI_Finalize());
    work(job.comm);
    end(&job);
    device_close();
}

static int count_control_blocks(void)
{
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    for (char line[4096]; fgets(line, sizeof line, maps);)
        count += strstr(line, "shunt-control-block") && strstr(line, " 00000000 ");
    EXPECT(fclose(maps) == 0);
    return count;
}

/* Three ranks, in pairs. */
static void groups_by_turns(void)
{
    MPI_Session session;
    MPI_Group all, pair;
    int rank;
    MPI(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    MPI(MPI_Group_from_session_pset(session, "mpi://WORLD", &all));
    MPI(MPI_Group_rank(all, &rank));
    for (int turn = 0; turn < 12; turn++) {
        const int absent = turn % 3;
        MPI_Comm comm;
        if (rank == absent)
            continue;
        char tag[] = {(char)('a' + turn), 0};
        MPI(MPI_Group_excl(all, 1, &absent, &pair));
        MPI(MPI_Comm_create_from_group(pair, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
        MPI(MPI_Comm_free(&comm));
        MPI(MPI_Group_free(&pair));
    }
    EXPECT(count_control_blocks() == 2);
    MPI(MPI_Group_free(&all));
    MPI(MPI_Session_finalize(&session));
}

const scenario_t session_scenarios[] = {
    {"groups_by_turns", groups_by_turns},           {"one_session", one_session},
    {"overlapping_sessions", overlapping_sessions}, {"successive_sessions", successive_sessions},
    {"broadcast_and_end", broadcast_and_end},       {"session_within_world", session_within_world},
    {"world_within_session", world_within_session}, {0},
};
#else
const scenario_t session_scenarios[] = {{0}};
#endif
