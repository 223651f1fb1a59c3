#include "config/setting_table.h"

#include <assert.h>

#include "base/parse.h"
#include "base/util.h"

#define FIELD(name) #name, offsetof(settings_t, name)

/* A name, once released, keeps its meaning: see "Versions" in docs/configuration.md. */
const setting_t setting_table[] = {
    {FIELD(disable), "off", &a_switch, SAME_ON_ALL_RANKS, "Hand every call to the MPI untouched"},
    {FIELD(report), "off", &a_report, MAY_DIFFER, "Report the job's calls at its end"},
    {FIELD(log_level), "warn", &a_level, MAY_DIFFER, "How much to say on standard error"},
    {FIELD(verify), "off", &a_switch, SAME_ON_ALL_RANKS,
     "Repeat each offloaded call through the MPI, and report differences"},
    {FIELD(routes), "auto", &a_route_order, SAME_ON_ALL_RANKS, "The routes to try"},
    {FIELD(min_size), "0", &a_size, SAME_ON_ALL_RANKS, "Smaller calls go to the MPI"},
    {FIELD(vote_min_size), "64K", &a_size, SAME_ON_ALL_RANKS,
     "Across hosts, smaller calls go to the MPI without a vote"},
    {FIELD(deterministic), "off", &a_switch, SAME_ON_ALL_RANKS,
     "Keep floating-point sums and products off the switch and NCCL"},
    {FIELD(wait_default_stream), "on", &a_switch, MAY_DIFFER,
     "Wait for the default stream before a call on device buffers"},
    {FIELD(mpi_cuda_aware), "auto", &a_choice, MAY_DIFFER, "Whether the MPI takes device buffers"},
    {FIELD(heap_size), "64M", &a_heap_size, MAY_DIFFER, "GPU memory for each process's heap"},
    {FIELD(mappings), "auto", &a_mapping_rule, MAY_DIFFER,
     "What becomes of mappings of other ranks' buffers"},
    {FIELD(cache_size), "auto", &a_size_or_auto, MAY_DIFFER,
     "The most of each other rank's memory that stays mapped"},
    {FIELD(staging_size), "512M", &a_size, MAY_DIFFER, "The most pinned host memory for each GPU"},
    {FIELD(mover), "auto", &a_mover, MAY_DIFFER, "How a kernel moves data"},
    {FIELD(blocks_per_multiprocessor), "2", &an_occupancy, MAY_DIFFER,
     "Blocks of a peer kernel on each multiprocessor"},
    {FIELD(lockstep_blocks), "32", &a_block_count, SAME_ON_ALL_RANKS,
     "The most blocks of a kernel that waits for other GPUs"},
    {FIELD(late_after), "5min", &a_time_limit, MAY_DIFFER,
     "How long a call waits for other ranks before it says so"},
    {FIELD(late_is_error), "off", &a_switch, MAY_DIFFER, "Fail such a call, rather than wait on"},
    {FIELD(barrier_timeout), "10min", &a_time_limit, MAY_DIFFER,
     "How long a GPU waits for another rank's"},
    {FIELD(nccl_timeout), "5min", &a_time_limit, MAY_DIFFER, "How long NCCL may take to set up"},
    {FIELD(nccl_communicators), "8", &a_count, MAY_DIFFER,
     "The most NCCL communicators in a process"},
    {FIELD(nccl_library), "libnccl.so.2", &a_path, MAY_DIFFER, "The NCCL to load"},
    {FIELD(cublaslt_library), "auto", &a_path, MAY_DIFFER, "The cuBLASLt to load"},
};

const size_t setting_count = COUNT_OF(setting_table);
static_assert(COUNT_OF(setting_table) <= MAX_SETTINGS, "each setting needs room for its origin");

const setting_t section_keys[SECTION_KEYS] = {
    [KEY_MIN_SIZE] = {"min_size", offsetof(section_t, min_size), .type = &a_size},
    [KEY_ROUTES] = {"routes", offsetof(section_t, routes), .type = &a_route_table},
};

entry_t general_entry(const settings_t *values, const setting_t *setting)
{
    return (entry_t){setting, NULL, (const char *)values + setting->offset,
                     values->origins[setting - setting_table]};
}

entry_t section_entry(const section_t *section, section_key_t key)
{
    const setting_t *setting = &section_keys[key];
    return (entry_t){setting, &section->scope, (const char *)section + setting->offset,
                     section->origins[key]};
}

void entry_print_value(text_t *text, const entry_t *entry)
{
    entry->setting->type->print(text, entry->field);
}

void entry_print_origin(text_t *text, const settings_t *values, const entry_t *entry)
{
    if (entry->origin.layer == LAYER_DEFAULT)
        text_add(text, "default");
    else if (entry->origin.layer == LAYER_VARIABLE)
        setting_print_variable(text, entry->setting, entry->scope);
    else
        text_add(text, "%s:%d", values->files[entry->origin.layer], entry->origin.line);
}

const setting_t *setting_named(const setting_t table[], size_t count, const char *typed)
{
    for (size_t i = 0; i < count; i++) {
        if (spelling_matches(typed, table[i].name))
            return &table[i];
    }
    return NULL;
}

void setting_print_variable(text_t *text, const setting_t *setting, const scope_t *scope)
{
    char *c = text->chars + text->length;
    text_add(text, "SHUNT_%s%s%s", scope ? collective_name(scope->collective) : "",
             scope ? "_" : "", setting->name);
    for (; *c; c++)
        *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
}
