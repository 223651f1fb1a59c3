/* shunt_status_t is the outcome of anything that can fail. The details are logged where it does. */
#ifndef SHUNT_BASE_STATUS_H
#define SHUNT_BASE_STATUS_H

#include "shunt.h"

#endif
