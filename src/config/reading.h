/* Stores what a file or a variable says into settings, and tells the user what is wrong with it. */
#ifndef SHUNT_CONFIG_READING_H
#define SHUNT_CONFIG_READING_H

#include "config/setting_table.h"

typedef struct {
    settings_t *values;
    remarks_t *remarks;
    origin_t origin; /* Of what is being read. A line of 0 is the file as a whole. */
    int errors;
} reading_t;

/* Both say where first. An error stops the job once all has been read. */
void reading_error(reading_t *reading, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void reading_remark(reading_t *reading, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* `setting` is a general one if `scope` is NULL, and otherwise one of section_keys. */
void reading_assign(reading_t *reading, const setting_t *setting, const scope_t *scope,
                    const char *value);

#endif
