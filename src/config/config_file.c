/*
 * The syntax of a config file, which docs/configuration.md describes.
 *
 * inih skips comments, finds each key and rejects other lines. Headings and values are read here,
 * because a stock inih reports a heading only with its keys, cuts lines at 200 bytes, and knows
 * neither quotes nor a # after a value. Its options depend on who built it, so none is used.
 */
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "config/reader.h"

#define MAX_FILE_BYTES MIB

typedef struct {
    reader_t *reader;
    char *line, *rest; /* The current line at its full length, and the text after it. */
    enum { IN_GENERAL, IN_COLLECTIVE, IN_UNKNOWN } section;
    scope_t scope;
} parser_t;

static void reject_line(reader_t *reader)
{
    reader_error(reader, "expected \"key = value\", \"[section]\" or a comment");
}

/* A trailing comment starts after white space, or right after a heading. */
static size_t length_before_comment(const char *text)
{
    size_t i = *text != '\0';
    for (; text[i]; i++) {
        bool may_start =
            isspace((unsigned char)text[i - 1]) || (*text == '[' && text[i - 1] == ']');
        if (may_start && strchr("#;", text[i]))
            break;
    }
    return i;
}

/* Returns the value of a "key = value" line, without its quotes and its comment. */
static const char *cut_value(char *line)
{
    char *separator = line + strcspn(line, "=:");
    char *value = separator + 1 + strspn(separator + 1, " \t");
    char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    if (quote && strspn(quote + 1, " \t") == strcspn(quote + 1, "#;")) {
        *quote = '\0';
        return value + 1;
    }
    separator[length_before_comment(separator)] = '\0';
    return text_trim(separator + 1);
}

static void enter_collective(parser_t *parser, const char *name, const char *ranks)
{
    const char *short_name = strncasecmp(name, "MPI_", 4) == 0 ? name + 4 : name;
    guess_t guess = {.typed = name};
    guess_consider(&guess, "general");
    collective_t collective = 0;
    while (collective < COLLECTIVE_COUNT &&
           !spelling_matches(short_name, collective_name(collective)))
        guess_consider(&guess, collective_name(collective++));
    if (collective == COLLECTIVE_COUNT)
        reader_warn(parser->reader, "unknown section [%.64s] is ignored; did you mean [%s]?", name,
                    guess.nearest);
    else if (scope_parse(collective, ranks, &parser->scope))
        parser->section = IN_COLLECTIVE;
    else
        reader_error(parser->reader,
                     "[%s] is followed by \"%.64s\"; expected ranks=4, ranks=2-8 or ranks=16+",
                     name, ranks);
}

static void read_heading(parser_t *parser, char *line)
{
    line[length_before_comment(line)] = '\0';
    char *last = strchr(text_trim(line), '\0') - 1;
    if (*last != ']') {
        reject_line(parser->reader);
        return;
    }
    *last = '\0';
    char *rest = text_trim(line + 1);
    const char *name = strsep(&rest, " \t"), *ranks = rest ? text_trim(rest) : "";
    parser->section = IN_UNKNOWN;
    if (!spelling_matches(name, "general"))
        enter_collective(parser, name, ranks);
    else if (*ranks)
        reader_error(parser->reader, "[general] is for all teams; expected no \"%.64s\"", ranks);
    else
        parser->section = IN_GENERAL;
}

/* Text that is pasted from a web page has these. A line with quotes may mean them, and is left. */
static void replace_no_break_spaces(char *line)
{
    if (strpbrk(line, "\"'"))
        return;
    while ((line = strstr(line, "\u00a0")))
        memset(line, ' ', strlen("\u00a0"));
}

/*
 * inih's source of lines. It drops the indent, which inih would take for a continued value. In
 * place of a heading it gives an empty line, so that inih's line numbers stay right.
 */
static char *next_line(char *buffer, int size, void *context)
{
    parser_t *parser = context;
    char *line = parser->rest, *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    parser->rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    parser->reader->origin.line++;
    *end = '\0';
    replace_no_break_spaces(line);
    parser->line = line = text_trim(line);
    /* If the buffer were full, newer versions of inih would skip the next line as its overflow. */
    snprintf(buffer, (size_t)size, "%.*s", size - 2, *line == '[' ? "" : line);
    if (*line == '[')
        read_heading(parser, line);
    return buffer;
}

static void check_version(parser_t *parser, const char *value)
{
    size_t version;
    if (!parse_count(value, &version) || version < 1) {
        reader_error(parser->reader, "version is \"%.200s\"; expected %d", value, CONFIG_VERSION);
    } else if (version > CONFIG_VERSION) {
        reader_error(parser->reader,
                     "version %zu is for a newer Shunt; this one reads versions up to %d", version,
                     CONFIG_VERSION);
        *parser->rest = '\0'; /* The rest has another syntax, so errors in it would mislead. */
    }
}

static void warn_of_key(reader_t *reader, const char *name)
{
    guess_t guess = {.typed = name};
    guess_consider(&guess, "version");
    for (size_t i = 0; i < setting_count; i++)
        guess_consider(&guess, setting_table[i].name);
    if (guess.distance == 0)
        reader_warn(reader, "%s is ignored in a collective's section; put it under [general]",
                    guess.nearest);
    else
        reader_warn(reader, "unknown key \"%.64s\" is ignored; did you mean %s?", name,
                    guess.nearest);
}

/* inih calls this for each key. If it returns false, inih counts the line as malformed. */
static int read_key(void *context, const char *section, const char *name, const char *partial_value)
{
    (void)section;
    parser_t *parser = context;
    if (!name || !partial_value || !*name || name[length_before_comment(name)])
        return false;
    const char *value = cut_value(parser->line);
    const scope_t *scope = parser->section == IN_GENERAL ? NULL : &parser->scope;
    const setting_t *setting = scope ? setting_named(section_keys, SECTION_KEYS, name)
                                     : setting_named(setting_table, setting_count, name);
    if (spelling_matches(name, "version"))
        check_version(parser, value);
    else if (parser->section != IN_UNKNOWN && setting)
        reader_assign(parser->reader, setting, scope, value);
    else if (parser->section != IN_UNKNOWN)
        warn_of_key(parser->reader, name);
    return true;
}

void read_config_text(reader_t *reader, char *text)
{
    static const char byte_order_mark[] = "\ufeff";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    parser_t parser = {reader, .rest = text};
    reader->origin.line = 0;
    int bad_line = ini_parse_stream(next_line, &parser, read_key, &parser);
    reader->origin.line = bad_line > 0 ? bad_line : 0;
    if (bad_line > 0)
        reject_line(reader);
    else if (bad_line < 0)
        reader_error(reader, "out of memory");
}

void read_config_file(reader_t *reader, layer_t layer, const char *path)
{
    if (layer != LAYER_NAMED_FILE && access(path, F_OK) != 0)
        return;
    reader->origin = (origin_t){layer, 0};
    snprintf(reader->values->files[layer], PATH_BYTES, "%s", path);
    FILE *file = fopen(path, "re");
    if (!file) {
        reader_error(reader, "cannot open the config file%s: %s",
                     layer == LAYER_NAMED_FILE ? " that SHUNT_CONFIG names" : "", strerror(errno));
        return;
    }
    /* The file may be a pipe, so only reading it tells its size. */
    char *text = calloc(MAX_FILE_BYTES + 1, 1);
    size_t bytes = text ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
    if (!text || ferror(file))
        reader_error(reader, "cannot read the config file: %s", strerror(errno));
    else if (bytes > MAX_FILE_BYTES)
        reader_error(reader, "the file is too large; expected a config file of at most 1 MiB");
    else if (strlen(text) < bytes)
        reader_error(reader, "the file is UTF-16 or not text; expected it saved as UTF-8");
    else
        read_config_text(reader, text);
    free(text);
    if (fclose(file) != 0)
        log_at(LOG_INFO, "fclose: %m");
}
