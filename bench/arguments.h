/* Command lines of `--name VALUE` options and operands, in any order. All ranks read the same. */
#ifndef BENCH_ARGUMENTS_H
#define BENCH_ARGUMENTS_H

enum { MAX_LIST = 32 };

typedef struct {
    int count;
    int values[MAX_LIST];
} list_t;

/* One of the last three members says where the value goes, and so what it is. */
typedef struct {
    const char *name;
    int least, most;
    int *number;
    list_t *list; /* Numbers between commas. */
    const char **text;
} option_t;

/* `options` end with a zeroed one. Moves the operands to the front of argv, and counts them. */
int arguments_parse(int argc, char **argv, const option_t *options, const char *usage);

/* Collective. Says once what is wrong with the command line, and exits with status 2. */
_Noreturn void arguments_reject(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
