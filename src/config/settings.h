/* Which routes a user wants tried, and how that is written. */
#ifndef SHUNT_CONFIG_SETTINGS_H
#define SHUNT_CONFIG_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/call.h"
#include "base/log.h"
#include "base/outcome.h"
#include "base/text.h"

/* Routes that offload, the preferred first; or ROUTE_MPI alone. With none, the rules choose. */
typedef struct {
    int count;
    route_id_t routes[ROUTE_STAGED];
} route_order_t;

static inline bool route_order_has(const route_order_t *order, route_id_t route)
{
    bool found = false;
    for (int i = 0; i < order->count; i++)
        found |= order->routes[i] == route;
    return found;
}

/* "nvls, peer", "mpi" or "auto". Like the parsers of parse.h, it stores nothing if it fails. */
bool route_order_parse(const char *text, route_order_t *order);
void route_order_print(text_t *text, const route_order_t *order);

enum { MAX_BANDS = 8 };

typedef struct {
    size_t from; /* In bytes, and up to the next band's. */
    route_order_t order;
} band_t;

/* An order for each band of sizes. The bands ascend, and the first is from 0. */
typedef struct {
    int count;
    band_t bands[MAX_BANDS];
} route_table_t;

/* "peer | from 1M: nvls, peer". */
bool route_table_parse(const char *text, route_table_t *table);
void route_table_print(text_t *text, const route_table_t *table);

static inline const route_order_t *route_table_at(const route_table_t *table, size_t bytes)
{
    int index = table->count - 1;
    while (bytes < table->bands[index].from)
        index--;
    return &table->bands[index].order;
}

/* What a user can set. One table in setting_table.c names each setting, its default and its type.
 */

typedef enum {
    MAPPINGS_AUTO,
    MAPPINGS_KEEP,
    MAPPINGS_ALL,
    MAPPINGS_CLOSE,
    MAPPINGS_NONE
} mappings_t;
typedef enum { CHOICE_NO, CHOICE_YES, CHOICE_AUTO } choice_t;

/* How a kernel moves data. docs/movers.md compares the ways. */
typedef enum {
    MOVER_AUTO,
    MOVER_BEST = MOVER_AUTO,
    MOVER_PLAIN, /* Ordinary loads and stores. */
    MOVER_BULK_REDUCTION,
    MOVER_BULK,      /* The bulk copy engine. */
    MOVER_CLUSTER_2, /* The same, with each load multicast to a cluster of this many blocks. */
    MOVER_CLUSTER_4,
    MOVER_CLUSTER_8,
    MOVER_COUNT
} mover_t;

/* The values of the `mover` setting, as a user writes them. */
extern const char *const mover_names[MOVER_COUNT];

#define SIZE_AUTO SIZE_MAX

typedef struct {
    bool wanted;
    char path[PATH_BYTES]; /* Of a JSON file; empty for a table on standard error. */
} report_target_t;

/* Each overrides those before it. */
typedef enum {
    LAYER_DEFAULT,
    LAYER_INSTALLED_FILE,
    LAYER_USER_FILE,
    LAYER_NAMED_FILE,
    LAYER_VARIABLE
} layer_t;

typedef struct {
    layer_t layer;
    int line; /* In a file. */
} origin_t;

/* The calls of one collective on teams of some sizes. */
typedef struct {
    collective_t collective;
    int min_ranks, max_ranks;
} scope_t;

typedef enum { KEY_MIN_SIZE, KEY_ROUTES, SECTION_KEYS } section_key_t;

/* What all layers say of one scope. A key whose origin is the default has not been set. */
typedef struct {
    scope_t scope;
    size_t min_size;
    route_table_t routes;
    origin_t origins[SECTION_KEYS];
} section_t;

enum { MAX_SETTINGS = 48, MAX_SECTIONS = 256 };

typedef struct {
    bool disable;
    report_target_t report;
    log_level_t log_level;
    bool verify;
    bool wait_default_stream;
    choice_t mpi_cuda_aware;
    route_order_t routes;
    size_t min_size;
    bool deterministic;
    uint64_t barrier_timeout; /* In nanoseconds. */
    uint64_t late_after;
    bool late_is_error;
    size_t vote_min_size;
    size_t heap_size;
    mappings_t mappings;
    size_t cache_size; /* Or SIZE_AUTO. */
    size_t staging_size;
    mover_t mover;
    char nccl_library[PATH_BYTES];
    uint64_t nccl_timeout;
    size_t nccl_communicators;
    size_t blocks_per_multiprocessor;  /* Of a peer kernel: 1 or 2. */
    size_t lockstep_blocks;            /* 1 to 32, the same on all ranks. */
    char cublaslt_library[PATH_BYTES]; /* "auto" tries the usual names. */

    origin_t origins[MAX_SETTINGS];         /* In the table's order. */
    char files[LAYER_VARIABLE][PATH_BYTES]; /* By layer; empty if none was read. */
    int section_count;
    section_t sections[MAX_SECTIONS];
} settings_t;

enum { MAX_REMARKS = 16 };

/* Warnings are held back until it is known whether log_level wants them. */
typedef struct {
    int count; /* Of all, including those for which there was no room. */
    char lines[MAX_REMARKS][512];
} remarks_t;

void remarks_log(const remarks_t *remarks);

/* Reads every layer. Logs each bad value or file, and then returns false. */
bool settings_read(settings_t *values, remarks_t *remarks);

/* Puts values in force that the caller has read, and that last. Due before settings() is used. */
void settings_adopt(const settings_t *values);

/* Reads this process's settings, if that has not been done, and logs what is wrong with them. */
bool settings_are_good(void);

extern const settings_t *_Atomic settings_in_force;
const settings_t *settings_load(void);

/* This process's settings, read on first use. A bad value ends the process. */
static inline const settings_t *settings(void)
{
    const settings_t *values = settings_in_force;
    return values ? values : settings_load();
}

/* What the settings come to for one collective on a team of one size. */

typedef struct {
    size_t min_size;
    route_table_t routes;
} policy_t;

/* For a collective that has no size in common, it does not depend on the size. */
policy_t policy_for(const settings_t *values, collective_t collective, int ranks);

/* The same order at every size. */
policy_t policy_of_order(route_order_t order);

/* Whether a team of any size may want the route for any call. */
bool policy_may_want(const settings_t *values, route_id_t route);

#endif
