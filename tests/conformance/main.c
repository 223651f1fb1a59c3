/*
 * Usage: conformance [TEST...]   where a TEST is a test's name or a group's; the default is all.
 * Prints a line for each test, and goes on after a failure.
 */
#include "harness.h"
#include "process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A hang is a failure. */
enum { TIME_LIMIT_SECONDS = 120 };

static const struct {
    const char *name;
    const test_t *tests;
} groups[] = {
    {"lookup", lookup_tests},   {"contexts", context_tests},    {"pointers", pointer_tests},
    {"memory", memory_tests},   {"copies", copy_tests},         {"vmm", vmm_tests},
    {"sharing", sharing_tests}, {"multicast", multicast_tests}, {"launches", launch_tests},
    {"streams", stream_tests},  {"captures", capture_tests},    {"graphs", graph_tests},
};

static bool run_apart(void)
{
    return process_run_test(running->name);
}

static void begin(void)
{
    alarm(TIME_LIMIT_SECONDS);
    driver_open(running->start);
}

static bool run_here(void)
{
    begin();
    running->run();
    printf("ok %s\n", running->name);
    return true;
}

static bool run_partner(void)
{
    begin();
    running->partner();
    return true;
}

/* A name of NULL is every test's. */
static bool run_named(const char *name, bool (*run)(void))
{
    bool found = false, passed = true;
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        for (running = groups[i].tests; running->name; running++) {
            if (name && strcmp(name, groups[i].name) != 0 && strcmp(name, running->name) != 0)
                continue;
            found = true;
            passed &= run();
        }
    }
    if (!found)
        printf("FAIL %s: there is no such test or group\n", name);
    return found && passed;
}

static bool run_all(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], AS_TEST) == 0)
        return run_named(argv[2], run_here);
    if (argc == 3 && strcmp(argv[1], AS_PARTNER) == 0)
        return run_named(argv[2], run_partner);
    bool passed = argc > 1 || run_named(NULL, run_apart);
    for (int i = 1; i < argc; i++)
        passed &= run_named(argv[i], run_apart);
    return passed;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    return run_all(argc, argv) ? EXIT_SUCCESS : EXIT_FAILURE;
}
