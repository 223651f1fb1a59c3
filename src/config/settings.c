/* Reads the layers of settings one over the other, and puts the result in force. */
#include "config/settings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "base/text.h"
#include "base/wait.h"
#include "config/reader.h"

static void read_files(reader_t *reader)
{
    const char *folder = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    const char *named = getenv("SHUNT_CONFIG");
    text_t users = {0};
    if (folder && *folder)
        text_add(&users, "%s/shunt/shunt.conf", folder);
    else if (home && *home)
        text_add(&users, "%s/.config/shunt/shunt.conf", home);
    read_config_file(reader, LAYER_INSTALLED_FILE, SYSCONFDIR "/shunt.conf");
    if (users.length > 0)
        read_config_file(reader, LAYER_USER_FILE, users.chars);
    if (named && *named)
        read_config_file(reader, LAYER_NAMED_FILE, named);
}

bool settings_read(settings_t *values, held_warnings_t *warnings)
{
    reader_t reader = {values, warnings, {LAYER_DEFAULT, 0}, 0};
    memset(values, 0, offsetof(settings_t, sections));
    warnings->count = 0;
    for (size_t i = 0; i < setting_count; i++)
        reader_assign(&reader, &setting_table[i], NULL, setting_table[i].preset);
    read_files(&reader);
    read_variables(&reader);
    return reader.errors == 0;
}

const settings_t *_Atomic settings_in_force;

void settings_adopt(const settings_t *values)
{
    log_set_level(values->log_level);
    watchdog_set_limit(values->late_after);
    settings_in_force = values;
}

static void load(void)
{
    static settings_t values;
    static held_warnings_t warnings;
    if (settings_read(&values, &warnings))
        settings_adopt(&values);
    /* One rank warns for its host, whose ranks nearly always have the same files and variables. */
    if (launcher_local_rank() <= 0)
        held_warnings_log(&warnings);
}

bool settings_are_good(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!settings_in_force && pthread_once(&once, load) != 0)
        log_at(LOG_ERROR, "cannot read the settings: pthread_once failed");
    return settings_in_force != NULL;
}

const settings_t *settings_load(void)
{
    if (!settings_are_good())
        exit(EXIT_FAILURE);
    return settings_in_force;
}
