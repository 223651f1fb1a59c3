#include "config/config_file.h"

#include <errno.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/util.h"
#include "config/config_lines.h"
#include "config/setting_table.h"

#define MAX_FILE_BYTES MIB

typedef struct {
    reading_t *reading;
    char *rest;
    const char *spared_value; /* Of the current line, if inih has not been shown it. */
    enum { IN_GENERAL, IN_COLLECTIVE, IN_UNKNOWN } section;
    scope_t scope;
    bool is_too_new;
} parser_t;

static void remark_on_section(reading_t *reading, const char *name)
{
    guess_t guess = {.typed = name};
    guess_consider(&guess, "general");
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++)
        guess_consider(&guess, collective_name(collective));
    reading_remark(reading, "unknown section [%.64s] is ignored; did you mean [%s]?", name,
                   guess.nearest);
}

/* inih tells of a section only with its keys, without its line, and cut to 49 characters. */
static void enter_section(parser_t *parser, char *heading)
{
    char *name = text_trim(heading), *ranks = name + strcspn(name, " \t");
    if (*ranks)
        *ranks++ = '\0';
    ranks = text_trim(ranks);
    parser->section = IN_UNKNOWN;
    if (spelling_matches(name, "general") && !*ranks)
        parser->section = IN_GENERAL;
    else if (spelling_matches(name, "general"))
        reading_error(parser->reading, "[general] is for all teams; expected no \"%.64s\"", ranks);
    else if (!scope_parse_collective(name, &parser->scope.collective))
        remark_on_section(parser->reading, name);
    else if (scope_parse_ranks(ranks, &parser->scope))
        parser->section = IN_COLLECTIVE;
    else
        reading_error(parser->reading,
                      "[%s] is followed by \"%.64s\"; expected ranks=4, ranks=2-8 or ranks=16+",
                      name, ranks);
}

static void refuse_line(reading_t *reading)
{
    reading_error(reading, "expected \"key = value\", \"[section]\" or a comment");
}

/* Each line that inih is not to see becomes an empty one, so that its count of lines holds. */
static char *feed_line(char *buffer, int room, void *context)
{
    parser_t *parser = context;
    char *line = parser->is_too_new ? NULL : config_next_line(&parser->rest);
    if (!line)
        return NULL;
    parser->reading->origin.line++;
    size_t length = strlen(line);
    *buffer = '\0';
    if (*line == '[' && line[length - 1] == ']') {
        line[length - 1] = '\0';
        enter_section(parser, line + 1);
        return buffer;
    }
    parser->spared_value = config_spare_value(line, (size_t)room - 1);
    length = parser->spared_value ? strcspn(line, "=:") + 1 : length;
    if (*line == '[' || length >= (size_t)room - 1)
        refuse_line(parser->reading);
    else
        snprintf(buffer, (size_t)room, "%.*s", (int)length, line);
    return buffer;
}

static void check_version(parser_t *parser, const char *value)
{
    size_t version;
    if (!parse_count(value, &version) || version < 1) {
        reading_error(parser->reading, "version is \"%.200s\"; expected %d", value, CONFIG_VERSION);
    } else if (version > CONFIG_VERSION) {
        reading_error(parser->reading,
                      "version %zu is for a newer Shunt; this one reads versions up to %d", version,
                      CONFIG_VERSION);
        parser->is_too_new = true;
    }
}

static void remark_on_key(reading_t *reading, const char *name)
{
    guess_t guess = {.typed = name};
    guess_consider(&guess, "version");
    for (size_t i = 0; i < setting_count; i++)
        guess_consider(&guess, setting_table[i].name);
    if (guess.distance == 0)
        reading_remark(reading, "%s is ignored in a collective's section; put it under [general]",
                       guess.nearest);
    else
        reading_remark(reading, "unknown key \"%.64s\" is ignored; did you mean %s?", name,
                       guess.nearest);
}

static int take_pair(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    parser_t *parser = context;
    if (!name || !value || !*name)
        return false;
    value = parser->spared_value ? parser->spared_value : value;
    bool is_general = parser->section == IN_GENERAL;
    const setting_t *setting = is_general ? setting_named(setting_table, setting_count, name)
                                          : setting_named(section_keys, SECTION_KEYS, name);
    if (spelling_matches(name, "version"))
        check_version(parser, value);
    else if (parser->section != IN_UNKNOWN && setting)
        reading_assign(parser->reading, setting, is_general ? NULL : &parser->scope, value);
    else if (parser->section != IN_UNKNOWN)
        remark_on_key(parser->reading, name);
    return true;
}

void config_read_text(reading_t *reading, char *text)
{
    parser_t parser = {reading, .rest = config_first_line(text)};
    reading->origin.line = 0;
    int bad_line = ini_parse_stream(feed_line, &parser, take_pair, &parser);
    reading->origin.line = bad_line > 0 ? bad_line : 0;
    if (bad_line > 0)
        refuse_line(reading);
    else if (bad_line < 0)
        reading_error(reading, "out of memory");
}

/* By reading, not by asking for its size: it may be a pipe. */
static void read_stream(reading_t *reading, FILE *file)
{
    char *text = malloc(MAX_FILE_BYTES + 1);
    size_t bytes = text ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
    if (!text || ferror(file)) {
        reading_error(reading, "cannot read the config file: %s", strerror(errno));
    } else if (bytes > MAX_FILE_BYTES) {
        reading_error(reading, "the file is too large; expected a config file of at most 1 MiB");
    } else if (memchr(text, '\0', bytes)) {
        reading_error(reading, "the file is UTF-16 or not text; expected it saved as UTF-8");
    } else {
        text[bytes] = '\0';
        config_read_text(reading, text);
    }
    free(text);
}

void config_read_file(reading_t *reading, layer_t layer, const char *path)
{
    if (layer != LAYER_NAMED_FILE && access(path, F_OK) != 0)
        return;
    reading->origin = (origin_t){layer, 0};
    snprintf(reading->values->files[layer], PATH_BYTES, "%s", path);
    FILE *file = fopen(path, "re");
    if (!file) {
        reading_error(reading, "cannot open the config file%s: %s",
                      layer == LAYER_NAMED_FILE ? " that SHUNT_CONFIG names" : "", strerror(errno));
        return;
    }
    read_stream(reading, file);
    if (fclose(file) != 0)
        log_at(LOG_INFO, "fclose: %m");
}
