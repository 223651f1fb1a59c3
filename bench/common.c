#include "common.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

int rank, ranks;
static CUdevice device;

void fail(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "rank %d: %s\n", rank, text);
    exit(EXIT_FAILURE);
}

void check_cuda(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        fail("%s: CUDA error %d", call, result);
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        fail("out of host memory");
    return memory;
}

static void use_gpu(int number)
{
    int count = 1;
    CUcontext context = NULL;
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    CUDA(cuDeviceGet(&device, number % count));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
}

void bench_start(int *argc, char ***argv)
{
    /* Open MPI sets up its GPU transports in MPI_Init, and only if there is a context by then. */
    const char *early_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    if (early_rank)
        use_gpu((int)strtol(early_rank, NULL, 10));
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!early_rank)
        use_gpu(rank);
}

void bench_end(void)
{
    MPI_Finalize();
    CUDA(cuDevicePrimaryCtxRelease(device));
}

/* ---- The command line ---- */

static _Noreturn void leave(int status)
{
    MPI_Finalize();
    exit(status);
}

void arguments_reject(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (rank == 0)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
    leave(EXIT_USAGE);
}

/* Returns what follows the number, or NULL if there is none in the option's range. */
static const char *read_number(const option_t *option, const char *text, int *number)
{
    char *rest = NULL;
    long value = strtol(text, &rest, 10);
    if (!isdigit((unsigned char)*text) || value < option->least || value > option->most)
        return NULL;
    *number = (int)value;
    return rest;
}

static void set_number(const option_t *option, const char *text)
{
    const char *rest = read_number(option, text, option->number);
    if (!rest || *rest)
        arguments_reject("%s needs a number from %d to %d, not '%s'", option->name, option->least,
                         option->most, text);
}

static void set_list(const option_t *option, const char *text)
{
    list_t *list = option->list;
    const char *rest = read_number(option, text, &list->values[0]);
    for (list->count = 1; rest && *rest == ',' && list->count < MAX_LIST; list->count++)
        rest = read_number(option, rest + 1, &list->values[list->count]);
    if (!rest || *rest)
        arguments_reject("%s needs up to %d numbers from %d to %d between commas, not '%s'",
                         option->name, MAX_LIST, option->least, option->most, text);
}

static int find_word(const option_t *option, const char *text, size_t length)
{
    for (int i = 0; i <= option->most; i++) {
        if (strlen(option->words[i]) == length && strncmp(option->words[i], text, length) == 0)
            return i;
    }
    arguments_reject("%s has no '%.*s'; see --help", option->name, (int)length, text);
}

static void set_words(const option_t *option, const char *text)
{
    list_t *list = option->list;
    list->count = 0;
    do {
        if (list->count == MAX_LIST)
            arguments_reject("%s takes up to %d names", option->name, MAX_LIST);
        size_t length = strcspn(text, ",");
        list->values[list->count++] = find_word(option, text, length);
        text += length;
    } while (*text++ == ',');
}

static void set_option(const option_t *option, const char *value)
{
    if (!value)
        arguments_reject("%s needs a value", option->name);
    if (option->number)
        set_number(option, value);
    else if (option->words)
        set_words(option, value);
    else if (option->list)
        set_list(option, value);
    else
        *option->text = value;
}

static const option_t *find_option(const option_t *options, const char *name, const char *usage)
{
    for (const option_t *option = options; option->name; option++) {
        if (strcmp(option->name, name) == 0)
            return option;
    }
    if (strcmp(name, "--help") != 0)
        arguments_reject("there is no option '%s'\n%s", name, usage);
    if (rank == 0)
        puts(usage);
    leave(EXIT_SUCCESS);
}

int arguments_parse(int argc, char **argv, const option_t *options, const char *usage)
{
    int operands = 0;
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] == '-') {
            set_option(find_option(options, argv[i], usage), argv[i + 1]);
            i++;
        } else {
            argv[operands++] = argv[i];
        }
    }
    return operands;
}
