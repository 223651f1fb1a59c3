#include "config/config_lines.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/text.h"

char *config_first_line(char *text)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    const size_t length = strlen(byte_order_mark);
    return strncmp(text, byte_order_mark, length) == 0 ? text + length : text;
}

static char *separator_of(char *line)
{
    return *line == '[' ? NULL : strpbrk(line, "=:");
}

/* The quote that closes a value, or NULL if it opens with none. */
static char *closing_quote(char *value)
{
    value += strspn(value, " \t");
    return *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
}

static bool starts_comment(const char *line, const char *c)
{
    return (*c == '#' || *c == ';') && (c == line || isspace((unsigned char)c[-1]) || c[-1] == ']');
}

static void cut_comment(char *line)
{
    const char *separator = separator_of(line);
    for (char *c = line; *c; c++) {
        char *quote = c == separator ? closing_quote(c + 1) : NULL;
        if (quote)
            c = quote;
        if (quote ? c[1] == '#' || c[1] == ';' : starts_comment(line, c)) {
            c[quote != NULL] = '\0';
            return;
        }
    }
}

/* They come with text that is pasted from a web page. A line with quotes is taken at its word. */
static void blank_no_break_spaces(char *line)
{
    static const char no_break_space[] = "\xC2\xA0";
    if (strpbrk(line, "\"'"))
        return;
    while ((line = strstr(line, no_break_space)))
        memset(line, ' ', strlen(no_break_space));
}

char *config_next_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    *rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    blank_no_break_spaces(line);
    line = text_trim(line);
    cut_comment(line);
    return text_trim(line);
}

const char *config_spare_value(char *line, size_t room)
{
    char *separator = separator_of(line);
    char *quote = separator ? closing_quote(separator + 1) : NULL;
    bool is_quoted = quote && !quote[1];
    if (!separator || (!is_quoted && strlen(line) < room))
        return NULL;
    char *value = text_trim(separator + 1);
    if (is_quoted) {
        *quote = '\0';
        return value + 1;
    }
    return value;
}
