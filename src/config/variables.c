#include "config/variables.h"

#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/util.h"
#include "config/setting_table.h"

static const char prefix[] = "SHUNT_";

/* Reads the value if `guess` is about this setting's variable. */
static bool offer(reading_t *reading, guess_t *guess, const setting_t *setting,
                  const scope_t *scope, const char *value)
{
    text_t variable = {0};
    setting_print_variable(&variable, setting, scope);
    guess_consider(guess, variable.chars);
    if (strcmp(variable.chars, guess->typed) != 0)
        return false;
    reading_assign(reading, setting, scope, value);
    return true;
}

static bool offer_to_all(reading_t *reading, guess_t *guess, const char *value)
{
    bool is_taken = false;
    for (size_t i = 0; i < setting_count && !is_taken; i++)
        is_taken = offer(reading, guess, &setting_table[i], NULL, value);
    for (int i = 0; i < COLLECTIVE_COUNT * SECTION_KEYS && !is_taken; i++) {
        scope_t scope = scope_of_all(i / SECTION_KEYS);
        is_taken = offer(reading, guess, &section_keys[i % SECTION_KEYS], &scope, value);
    }
    return is_taken;
}

/* Module systems and build tools name a package's prefix with the last three. */
static bool is_no_setting(const char *name)
{
    static const char *const names[] = {"SHUNT_CONFIG", "SHUNT_ROOT", "SHUNT_HOME", "SHUNT_DIR"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        found |= strcmp(name, names[i]) == 0;
    return found;
}

static void read_variable(reading_t *reading, const char *assignment)
{
    text_t copy = {0};
    text_add(&copy, "%s", assignment);
    char *rest = copy.chars, *name = strsep(&rest, "=");
    const char *value = rest ? text_trim(rest) : "";
    guess_t guess = {.typed = name};
    guess_consider(&guess, "SHUNT_CONFIG");
    if (*value && !is_no_setting(name) && !offer_to_all(reading, &guess, value))
        reading_remark(reading, "unknown variable %.64s is ignored; did you mean %s?", name,
                       guess.nearest);
}

void variables_read(reading_t *reading)
{
    reading->origin = (origin_t){LAYER_VARIABLE, 0};
    for (char **variable = environ; variable && *variable; variable++) {
        if (strncmp(*variable, prefix, strlen(prefix)) == 0)
            read_variable(reading, *variable);
    }
}
