/*
 * Reads values and names as people type them. Letter case does not matter, and a parser that fails
 * stores nothing.
 */
#ifndef SHUNT_BASE_PARSE_H
#define SHUNT_BASE_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
