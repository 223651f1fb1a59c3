#include "config/reading.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "config/setting_table.h"

/* A file that is not a config file at all would otherwise fill the screen, on every rank. */
enum { MAX_ERRORS_SHOWN = 10 };

__attribute__((format(printf, 3, 0))) static void compose(text_t *text, const reading_t *reading,
                                                          const char *format, va_list arguments)
{
    origin_t origin = reading->origin;
    char message[512];
    vsnprintf(message, sizeof message, format, arguments);
    if (origin.line > 0)
        text_add(text, "%s:%d: ", reading->values->files[origin.layer], origin.line);
    else if (origin.layer != LAYER_VARIABLE)
        text_add(text, "%s: ", reading->values->files[origin.layer]);
    text_add(text, "%s", message);
    /* What is quoted from a file must not be able to steer the terminal. */
    for (char *c = text->chars; *c; c++)
        *c = (char)((unsigned char)*c < ' ' ? '?' : *c);
}

void reading_error(reading_t *reading, const char *format, ...)
{
    if (reading->errors++ >= MAX_ERRORS_SHOWN)
        return;
    text_t text = {0};
    va_list arguments;
    va_start(arguments, format);
    compose(&text, reading, format, arguments);
    va_end(arguments);
    log_at(LOG_ERROR, "%s", text.chars);
}

void reading_remark(reading_t *reading, const char *format, ...)
{
    int index = reading->remarks->count++;
    if (index >= MAX_REMARKS)
        return;
    text_t text = {0};
    va_list arguments;
    va_start(arguments, format);
    compose(&text, reading, format, arguments);
    va_end(arguments);
    char *line = reading->remarks->lines[index];
    const int room = (int)sizeof *reading->remarks->lines;
    snprintf(line, (size_t)room, "%.*s", room - 1, text.chars);
}

void remarks_log(const remarks_t *remarks)
{
    for (int i = 0; i < remarks->count && i < MAX_REMARKS; i++)
        log_at(LOG_WARN, "%s", remarks->lines[i]);
    if (remarks->count > MAX_REMARKS)
        log_at(LOG_WARN, "there are %d more warnings about settings", remarks->count - MAX_REMARKS);
}

static void store(reading_t *reading, const entry_t *entry, origin_t *origin, const char *value)
{
    const setting_t *setting = entry->setting;
    if (origin->line > 0 && origin->layer == reading->origin.layer)
        reading_remark(reading, "%s is set on line %d too; this one counts", setting->name,
                       origin->line);
    *origin = reading->origin;
    if (setting->type->parse(value, (void *)entry->field))
        return;
    text_t name = {0};
    if (origin->layer == LAYER_VARIABLE)
        setting_print_variable(&name, setting, entry->scope);
    else
        text_add(&name, "%s", setting->name);
    reading_error(reading, "%s is \"%.200s\"; expected %s", name.chars, value,
                  setting->type->expected);
}

static section_t *section_for(reading_t *reading, const scope_t *scope)
{
    settings_t *values = reading->values;
    for (int i = 0; i < values->section_count; i++) {
        if (memcmp(&values->sections[i].scope, scope, sizeof *scope) == 0)
            return &values->sections[i];
    }
    if (values->section_count == MAX_SECTIONS) {
        reading_error(reading, "there are more than %d different sections", MAX_SECTIONS);
        return NULL;
    }
    values->sections[values->section_count] = (section_t){*scope, .routes.count = 1};
    return &values->sections[values->section_count++];
}

static void assign_in_section(reading_t *reading, section_key_t key, const scope_t *scope,
                              const char *value)
{
    section_t *section = section_for(reading, scope);
    if (!section)
        return;
    entry_t entry = section_entry(section, key);
    store(reading, &entry, &section->origins[key], value);
    bool uses_size = key == KEY_MIN_SIZE ? section->min_size > 0 : section->routes.count > 1;
    if (uses_size && !collective_has_common_size(scope->collective))
        reading_error(reading, "%s has no size that all ranks share; expected %s",
                      collective_name(scope->collective),
                      key == KEY_MIN_SIZE ? "no min_size for it" : "one list of routes for it");
}

void reading_assign(reading_t *reading, const setting_t *setting, const scope_t *scope,
                    const char *value)
{
    if (scope) {
        assign_in_section(reading, (section_key_t)(setting - section_keys), scope, value);
        return;
    }
    entry_t entry = general_entry(reading->values, setting);
    store(reading, &entry, &reading->values->origins[setting - setting_table], value);
}
