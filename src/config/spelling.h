/* Tells which name a user has typed, or has most likely meant. */
#ifndef SHUNT_CONFIG_SPELLING_H
#define SHUNT_CONFIG_SPELLING_H

#include <stdbool.h>
#include <stddef.h>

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
