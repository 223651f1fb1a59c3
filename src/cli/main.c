/* How the shunt command starts, and how it ends when it cannot go on. */
#include "base/system.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"

#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *summary;
    int (*main)(int argc, char **argv);
} commands[] = {
    {"run", "run a program under Shunt", run_main},
    {"info", "show the GPUs, the MPI and the routes, or the settings", info_main},
    {"selftest", "check every available route against known answers", selftest_main},
    {"bench", "measure latency and bandwidth", bench_main},
    {"tune", "measure which route is fastest at each size, and write a config file", tune_main},
};

int die_status = EXIT_FAILURE;

/* The line goes out in one write, so that the lines of several ranks do not mix. */
__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char text[8192];
    vsnprintf(text, sizeof text, format, arguments);
    fflush(stdout);
    fprintf(stderr, "shunt: %s\n", text);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    launcher_await_reading();
    int has_begun, has_ended;
    if (PMPI_Initialized(&has_begun) == MPI_SUCCESS && has_begun &&
        PMPI_Finalized(&has_ended) == MPI_SUCCESS && !has_ended)
        PMPI_Abort(MPI_COMM_WORLD, die_status);
    exit(die_status);
}

void die_of_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'shunt --help'.\n");
    exit(EXIT_USAGE);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("out of host memory");
    return memory;
}

void set_variable(const char *name, const char *value, bool replaces)
{
    if (setenv(name, value, replaces) != 0)
        die("cannot set %s: %s", name, strerror(errno));
}

static int print_help(FILE *out, int status)
{
    fprintf(out, "Usage: shunt COMMAND [OPTION...]\n"
                 "Makes an MPI program's collectives on GPU buffers fast.\n\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fprintf(out, "\n  -h, --help     show this, or after a command its options\n"
                 "      --version  show the version\n\n"
                 "Start all but info under mpiexec or srun: mpiexec -n 4 shunt run ./program\n");
    return status;
}

static int run_command(int argc, char **argv)
{
    guess_t guess = {.typed = argv[0]};
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 ||
        strcmp(argv[0], "help") == 0)
        return print_help(stdout, EXIT_SUCCESS);
    if (strcmp(argv[0], "--version") == 0) {
        puts("shunt " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[0], commands[i].name) == 0)
            return commands[i].main(argc, argv);
        guess_consider(&guess, commands[i].name);
    }
    if (*argv[0] == '-')
        die_of_usage("unknown option '%s'", argv[0]);
    die_of_usage("unknown command '%s'; did you mean '%s'?", argv[0], guess.nearest);
}

int main(int argc, char **argv)
{
    int status = argc > 1 ? run_command(argc - 1, argv + 1) : print_help(stderr, EXIT_USAGE);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write to standard output");
    return status;
}
