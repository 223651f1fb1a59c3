/* The outcome of anything that can fail. The details are logged once, where the failure arises. */
#ifndef SHUNT_BASE_STATUS_H
#define SHUNT_BASE_STATUS_H

typedef enum {
    SHUNT_OK,
    SHUNT_ERROR_ARGUMENT,
    SHUNT_ERROR_NO_MEMORY,
    SHUNT_ERROR_SYSTEM,
    SHUNT_ERROR_DRIVER,
    SHUNT_ERROR_BOOTSTRAP,
    SHUNT_ERROR_OTHER_RANK,
} shunt_status_t;

#endif
