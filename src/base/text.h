/* Writes text for people, and reads what they type. */
#ifndef SHUNT_BASE_TEXT_H
#define SHUNT_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PATH_BYTES = 4096 };

/* ---- Building a line piece by piece: text.c. What does not fit is cut off. ---- */

/* A zeroed text_t is empty. It holds a path and some words about it. */
typedef struct {
    size_t length;
    char chars[PATH_BYTES + 256];
} text_t;

void text_add(text_t *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vadd(text_t *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Adds a size in the largest unit that divides it, such as 64K. parse_bytes() reads it back. */
void text_add_size(text_t *text, size_t bytes);

/* Adds a time such as 10min. parse_duration() reads it back. */
void text_add_time(text_t *text, uint64_t ns);

/* Adds "rank 2" or "ranks 0, 4-6". */
void text_add_ranks(text_t *text, const bool is_listed[], int ranks);

/* ---- Reading: parse.c. Letter case does not matter, and a failure stores nothing. ---- */

/* Cuts white space off both ends, in place. */
char *text_trim(char *chars);

/* Reads on, yes, true or 1, and off, no, false or 0. */
bool parse_bool(const char *text, bool *value);

bool parse_count(const char *text, size_t *value);

/* Reads a whole number with an optional unit such as K, MB or GiB. All are powers of 1024. */
bool parse_bytes(const char *text, size_t *value);

/* Reads a whole number of ms, s (the default), min or h, and stores it in nanoseconds. */
bool parse_duration(const char *text, uint64_t *value);

enum { NAME_BYTES = 64 };

/* Returns whether the user has typed this name. A hyphen or a space counts as an underscore. */
bool spelling_matches(const char *typed, const char *name);

/* Finds the name for a "did you mean": set `typed`, and call guess_consider() with each name. */
typedef struct {
    const char *typed;
    char nearest[NAME_BYTES];
    size_t distance;
} guess_t;

void guess_consider(guess_t *guess, const char *name);

#endif
