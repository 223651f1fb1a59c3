/* shunt run: gives the rank a GPU and cores if asked, and executes the program under Shunt. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/discovery.h"
#include "cli/machine.h"
#include "cli/preload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: mpiexec -n RANKS shunt run [OPTION...] PROGRAM [ARGUMENT...]\n"
    "Runs a program with the build of Shunt for its MPI preloaded.\n\n"
    "  -g, --gpu       show each rank one of its host's GPUs, in turn\n"
    "  -b, --bind      as --gpu, and keep the rank to that GPU's cores and NUMA node\n"
    "  -r, --report    report the job's calls at its end\n"
    "  -v, --verbose   say what each rank is given\n"
    "      --no-check  do not look at the program, and take the launcher's MPI\n";

typedef struct {
    bool gives_gpu, binds, is_verbose, checks;
} run_options_t;

/* If SHUNT_REPORT already names a file, the report still goes there. */
static void ask_for_report(void)
{
    bool is_on;
    const char *value = getenv("SHUNT_REPORT");
    set_variable("SHUNT_REPORT", "on", !value || !*value || parse_bool(value, &is_on));
}

static run_options_t read_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"gpu", .val = 'g'},
        {"bind", .val = 'b'},
        {"report", .val = 'r'},
        {"verbose", .val = 'v'},
        {"no-check", .val = 'N'},
        {"help", .val = 'h'},
        {0},
    };
    run_options_t run = {.checks = true};
    for (int letter; (letter = options_next(argc, argv, options, help)) != OPTIONS_END;) {
        run.gives_gpu |= letter == 'g' || letter == 'b';
        run.binds |= letter == 'b';
        run.is_verbose |= letter == 'v';
        run.checks &= letter != 'N';
        if (letter == 'r')
            ask_for_report();
    }
    if (optind == argc)
        die_of_usage("run needs a program");
    return run;
}

static int execute(char **program)
{
    execvp(program[0], program);
    int error = errno;
    bool is_here = error == ENOENT && !strchr(program[0], '/') && is_runnable(program[0]);
    complain("cannot run %s: %s%s", program[0], strerror(error),
             is_here ? "; for the one in this folder, put ./ before its name" : "");
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int run_main(int argc, char **argv)
{
    die_status = EXIT_NOT_STARTED;
    run_options_t run = read_options(argc, argv);
    char **program = argv + optind;
    text_t summary = {0};
    const char *chosen = preload_for(run.checks ? program : NULL);
    if (run.gives_gpu)
        give_gpu(run.binds, &summary);
    if (run.is_verbose)
        complain("%spreloading %s", summary.chars, chosen);
    return execute(program);
}
