/* A config file. docs/configuration.md describes the format. */
#ifndef SHUNT_CONFIG_CONFIG_FILE_H
#define SHUNT_CONFIG_CONFIG_FILE_H

#include "config/reading.h"

/* Reads the file as `layer`. Only the named file has to exist. */
void config_read_file(reading_t *reading, layer_t layer, const char *path);

/* Reads a file's contents, and cuts them up as it does. */
void config_read_text(reading_t *reading, char *text);

#endif
