/* The life of the thread that advances nonblocking calls. */
#include "nonblocking.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns a line of the status of Shunt's thread, as a number, or -1 if there is no such thread. */
static long long read_of_thread(const char *field, int base)
{
    long long value = -1;
    DIR *threads = opendir("/proc/self/task");
    EXPECT(threads != NULL);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char path[320], line[256];
        snprintf(path, sizeof path, "/proc/self/task/%s/status", entry->d_name);
        FILE *file = fopen(path, "r");
        const bool is_it = file && fgets(line, sizeof line, file) && strstr(line, "shunt-progress");
        while (is_it && fgets(line, sizeof line, file)) {
            if (strncmp(line, field, strlen(field)) == 0)
                value = (long long)(strtoull(line + strlen(field), NULL, base) & INT32_MAX);
        }
        if (file)
            fclose(file);
    }
    closedir(threads);
    return value;
}

static void sum_once(void)
{
    memory_t buffer = addends(LARGE);
    MPI_Request request = start_sum(buffer.bytes, LARGE);
    await_turn(0);
    finish(&request);
    pass_turn(0);
    EXPECT_PEER();
    EXPECT_SUMS(buffer.bytes, LARGE);
    memory_free(buffer);
}

static void host_calls_start_no_thread(void)
{
    int value = rank;
    MPI_Request request = start_sum(&value, 1);
    finish(&request);
    request = make_sum(MPI_IN_PLACE, &value, 1);
    MPI_Start(&request);
    finish(&request);
    MPI_Request_free(&request);
    EXPECT(value == ranks * ranks * (ranks - 1) / 2);
    EXPECT(read_of_thread("Pid:", 10) < 0);
    sum_once();
    EXPECT(read_of_thread("Pid:", 10) > 0);
}

/* A thread that polled would go on switching, however long the test waited. */
static void the_thread_is_idle_and_takes_no_signals(void)
{
    sum_once();
    long long before, after = -1;
    int tries = 0;
    do {
        before = after;
        usleep(100000);
        after = read_of_thread("voluntary_ctxt_switches:", 10);
    } while (after != before && ++tries < 50);
    EXPECT(after == before && after >= 0);
    const long long wanted = 1 << (SIGINT - 1) | 1 << (SIGUSR1 - 1) | 1 << (SIGALRM - 1);
    EXPECT((read_of_thread("SigBlk:", 16) & wanted) == wanted);
}

static void a_fork_beside_an_open_call(void)
{
    memory_t buffer = addends(2);
    await_turn(0);
    MPI_Request request = start_sum(buffer.bytes, 2);
    const pid_t child = fork();
    if (child == 0)
        _exit(7);
    int status;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    pass_turn(0);
    finish(&request);
    EXPECT_SUMS(buffer.bytes, 2);
    memory_free(buffer);
    sum_once();
}

static void the_thread_survives_a_reset(void)
{
    for (int resetter = 0; resetter < 2; resetter++) {
        sum_once();
        if (resetter == 0 || rank == 0) {
            gpu_reset();
            gpu_open();
        }
    }
    sum_once();
    EXPECT(!took_route("peer", HOST_SLOTS));
}

const test_t progress_thread_tests[] = {
    {"the_thread_is_idle_and_takes_no_signals", .run = the_thread_is_idle_and_takes_no_signals},
    {"a_fork_beside_an_open_call", .run = a_fork_beside_an_open_call},
    {"the_thread_survives_a_reset", the_thread_survives_a_reset, .by_name = true},
    {"host_calls_start_no_thread", host_calls_start_no_thread, .by_name = true},
    {0},
};
