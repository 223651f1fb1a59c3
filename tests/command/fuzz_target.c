/*
 * Gives any bytes to every value parser and to the reader of config files, and aborts if one breaks
 * its promises. The unit tests run it on seeded input; CONTRIBUTING.md shows how libFuzzer can.
 */
#include "fuzz_target.h"

#include "config/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t fuzz_values_accepted;

static void require(bool holds, const char *promise, const char *text)
{
    if (holds)
        return;
    fprintf(stderr, "not true of \"%s\": %s\n", text, promise);
    abort();
}

static void check_value(const value_type_t *type, const char *text)
{
    union {
        report_target_t report;
        route_table_t table;
    } first = {0}, second = {0};
    if (!value_parse(type, text, &first))
        return;
    text_t printed = {0}, again = {0};
    value_print(type, &printed, &first);
    require(value_parse(type, printed.chars, &second), "what is printed can be read", text);
    value_print(type, &again, &second);
    require(strcmp(printed.chars, again.chars) == 0, "it is then the same", text);
    fuzz_values_accepted += type->kind != VALUE_PATH && type->kind != VALUE_REPORT;
}

static void check_scope(const char *text)
{
    scope_t scope;
    if (scope_parse(BCAST, text, &scope))
        require(scope.min_ranks >= 1 && scope.min_ranks <= scope.max_ranks, "a scope has ranks",
                text);
}

static void check_policy(const policy_t *policy, collective_t collective)
{
    const route_table_t *table = &policy->routes;
    require(table->count >= 1 && table->bands[0].from == 0, "every size has routes", "a file");
    for (int i = 1; i < table->count; i++)
        require(table->bands[i].from > table->bands[i - 1].from, "bands ascend", "a file");
    if (!collective_has_common_size(collective))
        require(table->count == 1 && policy->min_size == 0, "no size rules Alltoallv", "a file");
}

static void check_file(char *text)
{
    static settings_t values;
    static held_warnings_t warnings;
    memset(&values, 0, offsetof(settings_t, sections));
    warnings.count = 0;
    reader_t reader = {&values, &warnings, {LAYER_NAMED_FILE, 0}, 0};
    read_config_text(&reader, text);
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT && !reader.errors;
         collective++) {
        policy_t policy = policy_for(&values, collective, 4);
        check_policy(&policy, collective);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    if (!text)
        abort();
    log_set_level(LOG_NONE);
    for (size_t i = 0; i < setting_count; i++)
        check_value(setting_table[i].type, text);
    check_value(section_keys[KEY_ROUTES].type, text);
    check_scope(text);
    check_file(text);
    free(text);
    return 0;
}
