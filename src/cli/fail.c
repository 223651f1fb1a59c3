#include "cli/fail.h"

#include "base/system.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static int fatal_status = EXIT_FAILURE;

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

void die_with(int status)
{
    fatal_status = status;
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
        PMPI_Abort(MPI_COMM_WORLD, fatal_status);
    exit(fatal_status);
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
