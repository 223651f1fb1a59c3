/* shunt info: shows what this host offers, or what the settings are. */
#include "base/system.h"
#include "cli/command.h"
#include "cli/machine.h"
#include "cli/preload.h"
#include "config/setting_table.h"
#include "pmpi/awareness.h"

#include <ctype.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: shunt info [OPTION]\n"
    "Shows this host's GPUs, links, MPI and NCCL, and which routes they allow.\n\n"
    "  -s, --settings  check the settings, and show each with where it came from\n"
    "  -d, --defaults  print a config file that has every setting with its default\n";

/* A file's name may have line ends, which would end the comment. */
static void print_comment(const char *text)
{
    printf("# ");
    for (; *text; text++)
        putchar(strchr("\r\n", *text) ? '?' : *text);
    putchar('\n');
}

/* Whether the value has no comment in it, and no space at either end. */
static bool survives_unquoted(const char *value)
{
    for (const char *c = value; *c; c++) {
        const bool follows_space = c == value || isspace((unsigned char)c[-1]);
        if ((follows_space && strchr("#;", *c)) ||
            ((c == value || !c[1]) && isspace((unsigned char)*c)))
            return false;
    }
    return true;
}

/* Returns NULL if no line can hold the value, since a config file has no escapes. */
static const char *quote_for(const char *value)
{
    if (strpbrk(value, "\r\n"))
        return NULL;
    if (!strpbrk(value, "#;\"'") && !strstr(value, "\u00a0") && survives_unquoted(value))
        return "";
    if (!strchr(value, '"'))
        return "\"";
    if (!strchr(value, '\''))
        return "'";
    return survives_unquoted(value) ? "" : NULL;
}

static void print_entry(const entry_t *entry)
{
    text_t value = {0}, line = {0}, origin = {0};
    entry_print_value(&value, entry);
    const char *quote = quote_for(value.chars);
    if (quote)
        text_add(&line, "%s = %s%s%s", entry->setting->name, quote, value.chars, quote);
    else
        text_add(&line, "# %s has a value that a file cannot hold", entry->setting->name);
    entry_print_origin(&origin, settings(), entry);
    printf("%-40s ", line.chars);
    print_comment(origin.chars);
}

/*
 * Returns whether the section's key applies to a team of any size. Which section applies changes
 * only where a section's range of ranks begins or ends, so only those sizes are tested.
 */
static bool is_effective(const section_t *section, section_key_t key)
{
    const settings_t *values = settings();
    const scope_t *scope = &section->scope;
    bool wins = false;
    for (int i = 0; i < values->section_count; i++) {
        const scope_t *other = &values->sections[i].scope;
        int beyond = other->max_ranks < INT_MAX ? other->max_ranks + 1 : 1;
        wins |= policy_entry(values, scope->collective, other->min_ranks, key).scope == scope ||
                policy_entry(values, scope->collective, beyond, key).scope == scope;
    }
    return wins;
}

static void print_section(const section_t *section, const char *before_heading)
{
    text_t heading = {0};
    for (section_key_t key = 0; key < SECTION_KEYS; key++) {
        if (!is_effective(section, key))
            continue;
        if (heading.length == 0) {
            scope_print(&heading, &section->scope);
            printf("%s[%s]\n", before_heading, heading.chars);
        }
        entry_t entry = section_entry(section, key);
        print_entry(&entry);
    }
}

void print_settings(bool shows_defaults)
{
    for (size_t i = 0; i < setting_count; i++) {
        entry_t entry = general_entry(settings(), &setting_table[i]);
        if (shows_defaults || entry.origin.layer != LAYER_DEFAULT)
            print_entry(&entry);
    }
    for (int i = 0; i < settings()->section_count; i++)
        print_section(&settings()->sections[i], shows_defaults ? "\n" : "");
}

static void print_effective_config(void)
{
    for (layer_t layer = LAYER_INSTALLED_FILE; layer < LAYER_VARIABLE; layer++) {
        text_t comment = {0};
        text_add(&comment, "Read %s", settings()->files[layer]);
        if (*settings()->files[layer])
            print_comment(comment.chars);
    }
    printf("[general]\n");
    print_settings(true);
}

static void print_default_config(void)
{
    printf("# Shunt's settings, each with its default. To change one, remove the # before it.\n"
           "# Each also has a variable, such as SHUNT_HEAP_SIZE, which wins.\n"
           "# 'shunt info --settings' checks this file, and shunt.conf(5) explains it.\n\n"
           "version = %d\n\n[general]\n",
           CONFIG_VERSION);
    for (size_t i = 0; i < setting_count; i++) {
        const setting_t *setting = &setting_table[i];
        printf("\n## %s%s.\n## Takes %s.\n#%s = %s\n", setting->summary,
               setting->reach == SAME_ON_ALL_RANKS ? "; the same on all ranks" : "",
               setting->type->expected, setting->name, setting->preset);
    }
    printf("\n## A collective can have its own min_size and routes, also by the number of ranks.\n"
           "## These are examples, and 'shunt tune' measures what suits a machine.\n"
           "#[allreduce]\n#min_size = 64K\n#routes = nvls, peer, nccl\n\n"
           "#[allgather ranks=8]\n#routes = peer, nccl | from 1M: nvls, peer, nccl\n");
}

static void print_route(route_id_t route, int gpus)
{
    availability_t availability = machine_check_route(route, gpus);
    printf("%-10s %s: %s\n", route_name(route), availability.cure ? "not available" : "available",
           availability.detail.chars);
    if (availability.cure)
        printf("%-10s cure: %s\n", "", availability.cure);
}

static void print_fallbacks(void)
{
    if (mpi_is_cuda_aware())
        printf("staged     not needed: the MPI is CUDA-aware\n"
               "mpi        available: for host and device buffers\n");
    else
        printf("staged     available: for device buffers that no other route takes\n"
               "mpi        available: for host buffers; the MPI is not CUDA-aware\n");
    if (settings()->disable)
        printf("\nShunt is disabled by a setting, and takes no route but mpi.\n");
}

/* Only a running MPI tells whether it is CUDA-aware. MPI_Init comes last, since it may abort. */
static int describe_host(bool has_mpi)
{
    bool prints = launcher_local_rank() <= 0;
    if (!load_settings(prints))
        return EXIT_FAILURE;
    int gpus = prints ? machine_print() : devices_count();
    if (prints)
        printf("\n");
    for (route_id_t route = 0; prints && route < ROUTE_STAGED; route++)
        print_route(route, gpus);
    if (!has_mpi)
        return EXIT_SUCCESS;
    fflush(stdout);
    if (MPI_Init(NULL, NULL) != MPI_SUCCESS)
        die("MPI_Init failed");
    if (prints)
        print_fallbacks();
    return MPI_Finalize() == MPI_SUCCESS ? EXIT_SUCCESS : EXIT_FAILURE;
}

int info_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"settings", .val = 's'}, {"defaults", .val = 'd'}, {"help", .val = 'h'}, {0}};
    int topic = options_next(argc, argv, options, help);
    if (topic != OPTIONS_END && options_next(argc, argv, options, help) != OPTIONS_END)
        die_of_usage("info takes one option at most");
    options_expect_end(argc, argv);
    if (topic == OPTIONS_END)
        return describe_host(preload_mpi(argv));
    if (topic == 's' && !load_settings(true))
        return EXIT_FAILURE;
    if (launcher_local_rank() > 0)
        return EXIT_SUCCESS;
    if (topic == 'd')
        print_default_config();
    else
        print_effective_config();
    return EXIT_SUCCESS;
}
