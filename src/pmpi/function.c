#include "pmpi/function.h"

#include "base/log.h"
#include "core/report.h"

_Static_assert((int)FUNCTION_COUNT <= (int)TALLY_FUNCTIONS, "each function needs a row in a tally");

#define BUFFERS(name, in, out, ...)                                                                \
    static const collective_info_t name = {.input = HOLDS_##in, .output = HOLDS_##out, __VA_ARGS__}

BUFFERS(reduces, VECTOR, VECTOR, .reduces = true);
BUFFERS(sends, MESSAGE, NOTHING, );
BUFFERS(receives, NOTHING, MESSAGE, );
BUFFERS(sends_and_receives, MESSAGE, MESSAGE, );
BUFFERS(replaces, NOTHING, VECTOR, );
BUFFERS(packs, VECTOR, PACKED, );
BUFFERS(unpacks, PACKED, VECTOR, );

const function_info_t functions[FUNCTION_COUNT] = {
#define FUNCTION(wrappers, Name, name, NAME, kind, form, buffers, ...) {kind, form, &(buffers)},
#include "pmpi/function_table.h"
#undef FUNCTION
};

const char *const function_names[FUNCTION_COUNT] = {
#define FUNCTION(wrappers, Name, name, ...) #name,
#include "pmpi/function_table.h"
#undef FUNCTION
    "start",
};

void function_count_call(function_t function, outcome_t outcome, size_t bytes)
{
    tally_add(function, outcome, bytes);
    if (log_wants(LOG_DEBUG))
        log_at(LOG_DEBUG, "%s of %zu bytes: %s%s%s", function_names[function], bytes,
               route_name(outcome.route), outcome.reason == REASON_NONE ? "" : ", ",
               reason_name(outcome.reason));
}
