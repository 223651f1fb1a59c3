/* The SHUNT_ variables of the environment. An empty one counts as unset. */
#ifndef SHUNT_CONFIG_VARIABLES_H
#define SHUNT_CONFIG_VARIABLES_H

#include "config/reading.h"

void variables_read(reading_t *reading);

#endif
