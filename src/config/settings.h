/* The user's settings, as the library sees them. docs/configuration.md explains each. */
#ifndef SHUNT_CONFIG_SETTINGS_H
#define SHUNT_CONFIG_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/call.h"
#include "base/log.h"
#include "base/outcome.h"
#include "base/text.h"

/* The routes to try, best first, or ROUTE_MPI alone. An empty list means "auto". */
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

/* Reads "nvls, peer", "mpi" or "auto". It stores nothing if it fails. */
bool route_order_parse(const char *text, route_order_t *order);
void route_order_print(text_t *text, const route_order_t *order);

enum { MAX_BANDS = 8 };

typedef struct {
    size_t from; /* The smallest size in bytes. The band ends where the next begins. */
    route_order_t order;
} band_t;

/* The routes for each range of sizes. The bands ascend, and the first starts at 0. */
typedef struct {
    int count;
    band_t bands[MAX_BANDS];
} route_table_t;

/* Reads "peer | from 1M: nvls, peer". It stores nothing if it fails. */
bool route_table_parse(const char *text, route_table_t *table);
void route_table_print(text_t *text, const route_table_t *table);

static inline const route_order_t *route_table_at(const route_table_t *table, size_t bytes)
{
    int index = table->count - 1;
    while (bytes < table->bands[index].from)
        index--;
    return &table->bands[index].order;
}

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
    MOVER_PLAIN,     /* Ordinary loads and stores. */
    MOVER_BULK,      /* The bulk copy engine. */
    MOVER_CLUSTER_2, /* The same, with each load multicast to a cluster of this many blocks. */
    MOVER_CLUSTER_4,
    MOVER_CLUSTER_8,
    MOVER_COUNT
} mover_t;

/* The values of the `mover` setting, as a user writes them. */
extern const char *const mover_names[MOVER_COUNT];

#define SIZE_AUTO SIZE_MAX

enum { MAX_EAGER_BYTES = 8192 };

typedef struct {
    bool wanted;
    char path[PATH_BYTES]; /* Of a JSON file; empty for a table on standard error. */
} report_target_t;

/* The sources of settings. Each overrides those before it. */
typedef enum {
    LAYER_DEFAULT,
    LAYER_INSTALLED_FILE,
    LAYER_USER_FILE,
    LAYER_NAMED_FILE,
    LAYER_VARIABLE
} layer_t;

typedef struct {
    layer_t layer;
    int line; /* 0 for a default, a variable, or a file as a whole. */
} origin_t;

/* The calls that a section covers: those of one collective, on teams within a range of sizes. */
typedef struct {
    collective_t collective;
    int min_ranks, max_ranks;
} scope_t;

typedef enum { KEY_MIN_SIZE, KEY_ROUTES, SECTION_KEYS } section_key_t;

/*
 * The keys of one scope, from all layers. A key that none has set has LAYER_DEFAULT as its origin.
 */
typedef struct {
    scope_t scope;
    size_t min_size;
    route_table_t routes;
    origin_t origins[SECTION_KEYS];
} section_t;

enum { MAX_SETTINGS = 48, MAX_SECTIONS = 256 };

/* setting_table.c gives each field its default and its type. Times are in nanoseconds. */
typedef struct {
    bool disable;
    report_target_t report;
    log_level_t log_level;
    bool verify;
    bool wait_default_stream;
    bool advertise_cuda;
    choice_t mpi_cuda_aware;
    route_order_t routes;
    size_t min_size;
    bool deterministic;
    uint64_t barrier_timeout;
    uint64_t late_after;
    bool late_is_error;
    size_t vote_min_size;
    size_t eager_size; /* At most MAX_EAGER_BYTES. */
    size_t heap_size;
    mappings_t mappings;
    size_t cache_size; /* May be SIZE_AUTO. */
    size_t staging_size;
    mover_t mover;
    char nccl_library[PATH_BYTES];
    uint64_t nccl_timeout;
    size_t nccl_communicators;
    size_t blocks_per_multiprocessor;  /* Of a peer kernel: 1 or 2. */
    size_t lockstep_blocks;            /* 1 to 32, the same on all ranks. */
    char cublaslt_library[PATH_BYTES]; /* "auto" tries the usual names. */

    origin_t origins[MAX_SETTINGS];         /* In the order of setting_table. */
    char files[LAYER_VARIABLE][PATH_BYTES]; /* By layer; empty if none was read. */
    int section_count;
    section_t sections[MAX_SECTIONS]; /* Stays last, so that unused ones are never touched. */
} settings_t;

enum { MAX_HELD_WARNINGS = 16, HELD_WARNING_BYTES = 512 };

/* Warnings about the settings, which are held back until log_level has been read. */
typedef struct {
    int count; /* May exceed MAX_HELD_WARNINGS. */
    char lines[MAX_HELD_WARNINGS][HELD_WARNING_BYTES];
} held_warnings_t;

void held_warnings_log(const held_warnings_t *warnings);

/* Reads every layer. If values or files are bad, it logs each and returns false. */
bool settings_read(settings_t *values, held_warnings_t *warnings);

/* Makes settings() return `values` from now on. They are not copied, and must stay valid. */
void settings_adopt(const settings_t *values);

/* Reads this process's settings, if that has not been done, and logs what is wrong with them. */
bool settings_are_good(void);

extern const settings_t *_Atomic settings_in_force;
const settings_t *settings_load(void);

/* Returns this process's settings, which it reads on first use. A bad value ends the process. */
static inline const settings_t *settings(void)
{
    const settings_t *values = settings_in_force;
    return values ? values : settings_load();
}

/* The settings that apply to one collective on a team of one size. */
typedef struct {
    size_t min_size;
    route_table_t routes;
} policy_t;

/* If the collective's size can differ between ranks, the policy is the same for all sizes. */
policy_t policy_for(const settings_t *values, collective_t collective, int ranks);

/* Returns a policy that tries the same routes at every size. */
policy_t policy_of_order(route_order_t order);

/* Returns whether the settings allow the route for any call at all. */
bool policy_may_want(const settings_t *values, route_id_t route);

#endif
