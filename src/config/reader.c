#include "config/reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

/* Without a limit, a file that is no config file at all would fill the screen on every rank. */
enum { MAX_ERRORS_SHOWN = 10 };

__attribute__((format(printf, 2, 0))) static text_t
format_message(const reader_t *reader, const char *format, va_list arguments)
{
    text_t text = {0};
    origin_t origin = reader->origin;
    if (origin.line > 0)
        text_add(&text, "%s:%d: ", reader->values->files[origin.layer], origin.line);
    else if (origin.layer != LAYER_VARIABLE)
        text_add(&text, "%s: ", reader->values->files[origin.layer]);
    text_vadd(&text, format, arguments);
    /* A message quotes the file, whose control characters must not reach the terminal. */
    for (char *c = text.chars; *c; c++)
        *c = (char)((unsigned char)*c < ' ' ? '?' : *c);
    return text;
}

void reader_error(reader_t *reader, const char *format, ...)
{
    if (reader->errors++ >= MAX_ERRORS_SHOWN)
        return;
    va_list arguments;
    va_start(arguments, format);
    log_at(LOG_ERROR, "%s", format_message(reader, format, arguments).chars);
    va_end(arguments);
}

void reader_warn(reader_t *reader, const char *format, ...)
{
    int index = reader->warnings->count++;
    if (index >= MAX_HELD_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    snprintf(reader->warnings->lines[index], HELD_WARNING_BYTES, "%.*s", HELD_WARNING_BYTES - 1,
             format_message(reader, format, arguments).chars);
    va_end(arguments);
}

void held_warnings_log(const held_warnings_t *warnings)
{
    for (int i = 0; i < warnings->count && i < MAX_HELD_WARNINGS; i++)
        log_at(LOG_WARN, "%s", warnings->lines[i]);
    if (warnings->count > MAX_HELD_WARNINGS)
        log_at(LOG_WARN, "there are %d more warnings about settings",
               warnings->count - MAX_HELD_WARNINGS);
}

static void store(reader_t *reader, entry_t entry, origin_t *origin, const char *value)
{
    const setting_t *setting = entry.setting;
    if (origin->line > 0 && origin->layer == reader->origin.layer)
        reader_warn(reader, "%s is set on line %d too; this one counts", setting->name,
                    origin->line);
    *origin = reader->origin;
    if (value_parse(setting->type, value, (void *)entry.field))
        return;
    text_t variable = setting_variable(setting, entry.scope);
    reader_error(reader, "%s is \"%.200s\"; expected %s",
                 origin->layer == LAYER_VARIABLE ? variable.chars : setting->name, value,
                 setting->type->expected);
}

static section_t *find_or_add_section(settings_t *values, const scope_t *scope)
{
    for (int i = 0; i < values->section_count; i++) {
        if (memcmp(&values->sections[i].scope, scope, sizeof *scope) == 0)
            return &values->sections[i];
    }
    if (values->section_count == MAX_SECTIONS)
        return NULL;
    values->sections[values->section_count] = (section_t){*scope, .routes.count = 1};
    return &values->sections[values->section_count++];
}

void reader_assign(reader_t *reader, const setting_t *setting, const scope_t *scope,
                   const char *value)
{
    settings_t *values = reader->values;
    if (!scope) {
        store(reader, general_entry(values, setting), &values->origins[setting - setting_table],
              value);
        return;
    }
    section_t *section = find_or_add_section(values, scope);
    if (!section) {
        reader_error(reader, "there are more than %d different sections", MAX_SECTIONS);
        return;
    }
    section_key_t key = (section_key_t)(setting - section_keys);
    store(reader, section_entry(section, key), &section->origins[key], value);
    bool uses_size = key == KEY_MIN_SIZE ? section->min_size > 0 : section->routes.count > 1;
    if (uses_size && !collective_has_common_size(scope->collective))
        reader_error(reader, "%s has no size that all ranks share; expected %s",
                     collective_name(scope->collective),
                     key == KEY_MIN_SIZE ? "no min_size for it" : "one list of routes for it");
}

/* Assigns the value if guess->typed is this setting's variable. */
static bool try_variable(reader_t *reader, guess_t *guess, const setting_t *setting,
                         const scope_t *scope, const char *value)
{
    text_t variable = setting_variable(setting, scope);
    guess_consider(guess, variable.chars);
    if (strcmp(variable.chars, guess->typed) != 0)
        return false;
    reader_assign(reader, setting, scope, value);
    return true;
}

static void read_variable(reader_t *reader, const char *name, const char *value)
{
    /* These are no settings. Module systems and build tools set the last three to the prefix. */
    static const char *const others[] = {"SHUNT_CONFIG", "SHUNT_ROOT", "SHUNT_HOME", "SHUNT_DIR"};
    guess_t guess = {.typed = name};
    guess_consider(&guess, "SHUNT_CONFIG");
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        is_known |= strcmp(name, others[i]) == 0;
    for (size_t i = 0; i < setting_count && !is_known; i++)
        is_known = try_variable(reader, &guess, &setting_table[i], NULL, value);
    for (int i = 0; i < COLLECTIVE_COUNT * SECTION_KEYS && !is_known; i++) {
        scope_t scope = {i / SECTION_KEYS, 1, INT_MAX};
        is_known = try_variable(reader, &guess, &section_keys[i % SECTION_KEYS], &scope, value);
    }
    if (!is_known)
        reader_warn(reader, "unknown variable %.64s is ignored; did you mean %s?", name,
                    guess.nearest);
}

void read_variables(reader_t *reader)
{
    reader->origin = (origin_t){LAYER_VARIABLE, 0};
    for (char **variable = environ; variable && *variable; variable++) {
        if (strncmp(*variable, "SHUNT_", strlen("SHUNT_")) != 0)
            continue;
        text_t copy = {0};
        text_add(&copy, "%s", *variable);
        char *rest = copy.chars;
        const char *name = strsep(&rest, "="), *value = rest ? text_trim(rest) : "";
        if (*value)
            read_variable(reader, name, value);
    }
}
