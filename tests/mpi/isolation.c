/* What a job's children, and other jobs, can see of Shunt. */
#include "base/system.h"
#include "trial.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 1024 };

/* A board, mappings of buffers and heaps. */
static void use_everything(void)
{
    trial_run((trial_t){ALLREDUCE, .count = WORTH_MAPPING / sizeof(float)}, "");
    trial_run((trial_t){ALLREDUCE, .count = 99999, .input_kind = POOL}, HEAP);
}

static int count_boards(void)
{
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        count += strstr(line, "/memfd:shunt-control-block (deleted)") != NULL;
    return maps && fclose(maps) == 0 ? count : -1;
}

static bool is_inherited(int fd)
{
    return fcntl(fd, F_GETFD) == 0;
}

static void children_inherit_nothing(void)
{
    bool was_inherited[MOST_DESCRIPTORS];
    MPI_Barrier(comm); /* The MPI connects. */
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        was_inherited[fd] = is_inherited(fd);
    use_everything();
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        EXPECT(was_inherited[fd] || !is_inherited(fd));

    EXPECT(count_boards() > 0);
    int status;
    pid_t child = fork();
    if (child == 0)
        exit(count_boards()); /* With the exit handlers, as most children do. */
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    use_everything();
}

/* The child is under the preload too. */
static void system_works(void)
{
    use_everything();
    EXPECT(WEXITSTATUS(system("exit 7")) == 7); // NOLINT(cert-env33-c): it is what is tested.
    use_everything();
}

static void kill_job(void)
{
    fputs("killing the job\n", stderr);
    launcher_await_reading();
    raise(SIGKILL);
}

/* In the middle of the heaps' set-up, with a board, mappings and exported memory. */
static void killed_in_set_up(void)
{
    trial_run((trial_t){ALLREDUCE, .count = 999}, "");
    sim->fail_by("cuMemImportFromShareableHandle", kill_job);
    use_everything();
    FAIL("the job is still alive");
}

const test_t isolation_tests[] = {
    {"children_inherit_nothing", .run = children_inherit_nothing},
    {"system_works", .run = system_works},
    {"killed_in_set_up", killed_in_set_up, .by_name = true},
    {0},
};
