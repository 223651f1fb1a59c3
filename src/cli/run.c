/* shunt run: becomes the program, with Shunt preloaded. */
#include "base/parse.h"
#include "base/system.h"
#include "cli/binding.h"
#include "cli/commands.h"
#include "cli/fail.h"
#include "cli/gpus.h"
#include "cli/linkage.h"
#include "cli/options.h"
#include "cli/preload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: mpiexec -n RANKS shunt run [OPTION...] PROGRAM [ARGUMENT...]\n"
    "Runs a program with Shunt preloaded, if it uses the MPI that Shunt was built for.\n\n"
    "  -g, --gpu       show each rank one of its host's GPUs, in turn\n"
    "  -b, --bind      as --gpu, and keep the rank to that GPU's cores and NUMA node\n"
    "  -r, --report    report the job's calls at its end\n"
    "  -v, --verbose   say what each rank is given\n"
    "      --no-check  do not look at the program's libraries\n";

typedef struct {
    bool gives_gpu, binds, is_verbose, checks;
} request_t;

static void set_variable(const char *name, const char *value, bool replaces)
{
    if (setenv(name, value, replaces) != 0)
        die("cannot set %s: %s", name, strerror(errno));
}

/* A file that the variable names still gets it. */
static void ask_for_report(void)
{
    bool is_on;
    const char *value = getenv("SHUNT_REPORT");
    set_variable("SHUNT_REPORT", "on", !value || !*value || parse_bool(value, &is_on));
}

static request_t read_options(int argc, char **argv)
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
    request_t request = {.checks = true};
    for (int letter; (letter = options_next(argc, argv, options, help)) != OPTIONS_END;) {
        request.gives_gpu |= letter == 'g' || letter == 'b';
        request.binds |= letter == 'b';
        request.is_verbose |= letter == 'v';
        request.checks &= letter != 'N';
        if (letter == 'r')
            ask_for_report();
    }
    if (optind == argc)
        die_of_usage("run needs a program");
    return request;
}

/* The launcher may have listed the GPUs, by number or by UUID. Then its entry is passed on. */
static void show_only(int ordinal)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    text_t entry = {0};
    for (int i = 0; list && i < ordinal; i++) {
        list += strcspn(list, ",");
        list += *list == ',';
    }
    if (list)
        text_add(&entry, "%.*s", (int)strcspn(list, ","), list);
    else
        text_add(&entry, "%d", ordinal);
    set_variable("CUDA_VISIBLE_DEVICES", entry.chars, true);
}

static void give_gpu(bool binds, text_t *account)
{
    int local_rank = launcher_local_rank();
    if (local_rank < 0)
        die("--gpu and --bind need a rank's number on its host; start this under mpiexec or srun");
    int ordinal = local_rank % gpus_require();
    card_t card = gpus_describe(ordinal);
    show_only(ordinal);
    text_add(account, "local rank %d: GPU %s", local_rank, card.bus_id);
    if (binds)
        binding_apply(card.bus_id, account);
    text_add(account, "; ");
}

static bool is_runnable(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* The file that execvp() will run. */
static bool find_program(const char *name, text_t *path)
{
    const char *folders = strchr(name, '/') ? "" : getenv("PATH");
    while (folders) {
        int length = (int)strcspn(folders, ":");
        *path = (text_t){0};
        if (*name != '/')
            text_add(path, "%.*s/", length ? length : 1, length ? folders : ".");
        text_add(path, "%s", name);
        if (is_runnable(path->chars))
            return true;
        folders = folders[length] ? folders + length + 1 : NULL;
    }
    return false;
}

static int become(char **program)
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
    die_with(EXIT_NOT_STARTED);
    request_t request = read_options(argc, argv);
    char **program = argv + optind;
    text_t path, account = {0};
    if (request.checks && find_program(program[0], &path))
        linkage_check(path.chars);
    if (request.gives_gpu)
        give_gpu(request.binds, &account);
    preload_arrange();
    if (request.is_verbose)
        complain("%spreloading %s", account.chars, preload_path());
    return become(program);
}
