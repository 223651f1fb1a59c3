/*
 * Prepares the lines of a config file for inih, as people save them. Left to itself inih would take
 * an indented line for the rest of the one before, keep a trailing # comment, end a quoted value at
 * a semicolon, and split a long line; and which of these can be changed depends on who built it.
 */
#ifndef SHUNT_CONFIG_CONFIG_LINES_H
#define SHUNT_CONFIG_CONFIG_LINES_H

#include <stddef.h>

/* Where the first line starts. */
char *config_first_line(char *text);

/* Cuts the next line off *rest, without its indent, comment and end. NULL after the last. */
char *config_next_line(char **rest);

/*
 * Cuts the value off a line, if it is in quotes or the line needs more than `room` bytes, and
 * returns it without the quotes. NULL if inih can have the whole line.
 */
const char *config_spare_value(char *line, size_t room);

#endif
