/* Values as people write them. Letter case does not matter. A parser that fails stores nothing. */
#ifndef SHUNT_BASE_PARSE_H
#define SHUNT_BASE_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* on, yes, true, 1; off, no, false, 0. */
bool parse_bool(const char *text, bool *value);

bool parse_count(const char *text, size_t *value);

/* A whole number with an optional K, M, G or T, which may end in B or iB: all powers of 1024. */
bool parse_bytes(const char *text, size_t *value);

/* A whole number of ms, s, min or h, or of seconds if it has no unit, as nanoseconds. */
bool parse_duration(const char *text, uint64_t *value);

/* The index of `text` among `words`, which end with NULL. */
bool parse_word(const char *text, const char *const words[], int *value);

/* Tells which name a user has typed, or has most likely meant. */

enum { NAME_BYTES = 64 };

/* Letter case does not matter, and a hyphen or a space may stand for an underscore. */
bool spelling_matches(const char *typed, const char *name);

/* Start with only `typed` set, and let it consider each name. */
typedef struct {
    const char *typed;
    char nearest[NAME_BYTES];
    size_t distance;
} guess_t;

void guess_consider(guess_t *guess, const char *name);

#endif
