/* Which routes a rank would like for a call. The vote then finds one that all ranks allow. */
#ifndef SHUNT_CORE_RULES_H
#define SHUNT_CORE_RULES_H

#include "base/call.h"
#include "base/settings.h"

typedef struct {
    bool spans_hosts;
    bool is_symmetric; /* Both of this rank's buffers are from shunt_malloc(). */
} circumstances_t;

/* SHUNT_ROUTES if it is set, and otherwise by the table of rules. */
route_order_t rules_choose(const call_t *call, circumstances_t circumstances);

#endif
