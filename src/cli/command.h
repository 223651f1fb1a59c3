/* What all subcommands of `shunt` share: errors, the settings, options and output files. */
#ifndef SHUNT_CLI_COMMAND_H
#define SHUNT_CLI_COMMAND_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* A subcommand gets the arguments from its own name on, and returns the exit status. */
int run_main(int argc, char **argv);
int info_main(int argc, char **argv);
int selftest_main(int argc, char **argv);
int bench_main(int argc, char **argv);
int tune_main(int argc, char **argv);

/* Prints the effective settings in a config file's syntax, each with where it came from. */
void print_settings(bool shows_defaults);

/* ---- Errors and start-up: command.c ---- */

/* env(1) uses the last three too. Few programs do, so a script can tell who has failed. */
enum { EXIT_USAGE = 2, EXIT_NOT_STARTED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Prints one line on standard error. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints one line and exits with `die_status`. Once MPI has started, it aborts the whole job. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern int die_status;

_Noreturn void die_of_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These two are calloc() and setenv(), but they exit on failure. */
void *allocate(size_t count, size_t size);
void set_variable(const char *name, const char *value, bool replaces);

/* Reads the settings for the command's own use. If one is bad, it says so and returns false. */
bool load_settings(bool shows_warnings);

/* ---- Options: options.c. Any mistake ends the command with EXIT_USAGE. ---- */

enum { OPTIONS_END = -1, MAX_SELECTED = 32, MAX_SIZES = 128 };

/*
 * Returns the next option's letter, with its value in optarg. Options end at the first word that is
 * not one, which is then argv[optind]. For the letter h it prints `help` and exits.
 */
int options_next(int argc, char **argv, const struct option options[], const char *help);

/* Rejects any word after the options. */
void options_expect_end(int argc, char **argv);

/* The names that a user has picked from a list, in the user's order. */
typedef struct {
    int count;
    int indices[MAX_SELECTED];
} selection_t;

selection_t select_all(int count);
unsigned selection_mask(const selection_t *selection);

/* These look up one name, or several between commas, among name_of(0) to name_of(count - 1). */
int option_name(const char *option, const char *text, const char *(*name_of)(int), int count);
selection_t option_names(const char *option, const char *text, const char *(*name_of)(int),
                         int count);

typedef struct {
    int count;
    size_t bytes[MAX_SIZES]; /* In ascending order. */
} sizes_t;

size_t option_size(const char *option, const char *text);

/* Reads "1K,64K" or "1K-128M". A range grows by `factor` and includes both its ends. */
sizes_t option_sizes(const char *option, const char *text, size_t factor);

/* ---- Output files: output.c. A file appears whole or not at all. ---- */

typedef void writer_t(FILE *out, const void *subject);

/* The path "-" stands for standard output. */
bool output_is_standard(const char *path);

/* Checks before a long measurement that output_save() is likely to work, and complains if not. */
bool output_is_possible(const char *path, bool may_replace);

/* On failure it complains, leaves the file as it was, and prints the text so that none is lost. */
bool output_save(const char *path, bool may_replace, writer_t *write, const void *subject);

#endif
