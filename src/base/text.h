/* Builds a line of text piece by piece, in a fixed buffer. What does not fit is cut off. */
#ifndef SHUNT_BASE_TEXT_H
#define SHUNT_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PATH_BYTES = 4096 };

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

/* Cuts white space off both ends, in place. */
char *text_trim(char *chars);

#endif
