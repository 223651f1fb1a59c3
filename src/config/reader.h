/* Reads config files and variables into a settings_t, and tells the user what is wrong in them. */
#ifndef SHUNT_CONFIG_READER_H
#define SHUNT_CONFIG_READER_H

#include "config/setting_table.h"

typedef struct {
    settings_t *values;
    held_warnings_t *warnings;
    origin_t origin; /* The place that is being read. */
    int errors;      /* Reading goes on after an error, so that the user learns of them all. */
} reader_t;

/* Both put the file and the line in front of the message. */
void reader_error(reader_t *reader, const char *format, ...) __attribute__((format(printf, 2, 3)));
void reader_warn(reader_t *reader, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `setting` is a row of setting_table if `scope` is NULL, and otherwise a row of section_keys. */
void reader_assign(reader_t *reader, const setting_t *setting, const scope_t *scope,
                   const char *value);

/* Reads the SHUNT_ variables of the environment. An empty one counts as unset. */
void read_variables(reader_t *reader);

/* ---- Config files: config_file.c ---- */

/* Reads a config file. A missing file is an error only in LAYER_NAMED_FILE. */
void read_config_file(reader_t *reader, layer_t layer, const char *path);

/* Reads the contents of a config file, and overwrites them as it goes. */
void read_config_text(reader_t *reader, char *text);

#endif
