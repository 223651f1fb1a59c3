#include "cli/command.h"

#include "base/system.h"
#include "config/settings.h"
#include "pmpi/family.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

int die_status = EXIT_FAILURE;

/* The line goes out in one write, so that the lines of several ranks do not mix. */
__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char text[8192], line[sizeof text + 16];
    vsnprintf(text, sizeof text, format, arguments);
    snprintf(line, sizeof line, "shunt: %s\n", text);
    fflush(stdout);
    fputs(line, stderr);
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
    if (MPI_IS_LOADED && PMPI_Initialized(&has_begun) == MPI_SUCCESS && has_begun &&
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

bool load_settings(bool shows_warnings)
{
    static settings_t values;
    static held_warnings_t warnings;
    bool is_good = settings_read(&values, &warnings);
    if (shows_warnings)
        held_warnings_log(&warnings);
    if (is_good)
        settings_adopt(&values);
    return is_good;
}
