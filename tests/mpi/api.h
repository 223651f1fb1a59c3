/* The extension API, found at run time like the rest of Shunt. */
#ifndef TESTS_API_H
#define TESTS_API_H

#include "harness.h"
#include "shunt.h"

/* API(shunt_malloc)(team, size, &memory) */
#define API(function) ((__typeof__(function) *)shunt_symbol(#function))

#endif
