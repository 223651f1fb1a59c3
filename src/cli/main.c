/* Starts the subcommand that the user has named. */
#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"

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
