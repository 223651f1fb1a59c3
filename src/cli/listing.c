#include "cli/listing.h"

#include "config/setting_table.h"
#include "config/settings.h"

#include <stdio.h>
#include <string.h>

bool listing_load(bool warns)
{
    static settings_t values;
    static remarks_t remarks;
    bool is_good = settings_read(&values, &remarks);
    if (warns)
        remarks_log(&remarks);
    if (is_good)
        settings_adopt(&values);
    return is_good;
}

static void print_entry(const entry_t *entry)
{
    text_t value = {0}, line = {0}, origin = {0};
    entry_print_value(&value, entry);
    const char *quote = !strpbrk(value.chars, "#;") ? "" : strchr(value.chars, '"') ? "'" : "\"";
    text_add(&line, "%s = %s%s%s", entry->setting->name, quote, value.chars, quote);
    entry_print_origin(&origin, settings(), entry);
    printf("%-40s # %s\n", line.chars, origin.chars);
}

/* Whether the key decides for a team of some size. The winner changes only at a scope's ends. */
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

static void print_entries(bool shows_defaults)
{
    for (size_t i = 0; i < setting_count; i++) {
        entry_t entry = general_entry(settings(), &setting_table[i]);
        if (shows_defaults || entry.origin.layer != LAYER_DEFAULT)
            print_entry(&entry);
    }
    for (int i = 0; i < settings()->section_count; i++)
        print_section(&settings()->sections[i], shows_defaults ? "\n" : "");
}

void listing_print(void)
{
    for (layer_t layer = LAYER_INSTALLED_FILE; layer < LAYER_VARIABLE; layer++) {
        if (*settings()->files[layer])
            printf("# Read %s\n", settings()->files[layer]);
    }
    printf("[general]\n");
    print_entries(true);
}

void listing_print_changes(void)
{
    print_entries(false);
}

void listing_print_defaults(void)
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
