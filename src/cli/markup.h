/*
 * Writes SVG pictures, and users' text within SVG, JSON or a comment. Whatever bytes a text holds,
 * it stays text: invalid UTF-8 and control characters become U+FFFD. ferror() shows a failure.
 */
#ifndef SHUNT_CLI_MARKUP_H
#define SHUNT_CLI_MARKUP_H

#include <stdio.h>

void write_json_text(FILE *out, const char *text);
void write_comment_text(FILE *out, const char *text);

/* `ink` is the colour of text. With a NULL `background` the picture is transparent. */
void svg_begin(FILE *out, int width, int height, const char *ink, const char *background);
void svg_end(FILE *out);

/* Between these two calls, the origin is at (x, y). */
void svg_begin_group(FILE *out, int x, int y);
void svg_end_group(FILE *out);

/* Attributes, colours and path data are written as they are, so they must not come from a user. */
void svg_text(FILE *out, double x, double y, const char *attributes, const char *format, ...)
    __attribute__((format(printf, 5, 6)));
void svg_path(FILE *out, const char *attributes, const char *data_format, ...)
    __attribute__((format(printf, 3, 4)));
void svg_circle(FILE *out, double x, double y, double radius, const char *colour);
void svg_bar(FILE *out, double x, double y, double width, double height, const char *colour,
             const char *tooltip);

#define SVG_CENTRED "text-anchor='middle' "
#define SVG_RIGHT_ALIGNED "text-anchor='end' "

#endif
