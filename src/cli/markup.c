#include "cli/markup.h"

#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

/*
 * Returns the length of the UTF-8 character at `text`, or 0 if it is invalid or XML forbids it.
 * mbrtowc() would need a UTF-8 locale, which not every compute node has.
 */
static size_t character_length(const unsigned char *text)
{
    static const unsigned least_code[] = {0, ' ', 0x80, 0x800, 0x10000};
    size_t length = *text < 0x80 ? 1 : *text < 0xE0 ? 2 : *text < 0xF0 ? 3 : 4;
    unsigned code = *text ^ (length == 1 ? 0 : 0xFF00U >> length & 0xFF);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3FU);
    }
    bool is_forbidden = (*text & 0xC0) == 0x80 || (code >= 0xD800 && code <= 0xDFFF) ||
                        code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
    return is_forbidden || code < least_code[length] ? 0 : length;
}

static void write_escaped(FILE *out, const char *text, const char *specials,
                          const char *const replacements[])
{
    while (*text) {
        size_t length = character_length((const unsigned char *)text);
        const char *special = strchr(specials, *text);
        if (special)
            fputs(replacements[special - specials], out);
        else if (length > 0)
            fwrite(text, 1, length, out);
        else
            fputs("\xEF\xBF\xBD", out);
        text += length > 0 ? length : 1;
    }
}

void write_json_text(FILE *out, const char *text)
{
    write_escaped(out, text, "\"\\\n\t", (const char *[]){"\\\"", "\\\\", "\\n", "\\t"});
}

void write_comment_text(FILE *out, const char *text)
{
    write_escaped(out, text, "\n\t", (const char *[]){" ", " "});
}

static void write_xml_text(FILE *out, const char *text)
{
    write_escaped(out, text, "&<>\n\t", (const char *[]){"&amp;", "&lt;", "&gt;", " ", " "});
}

void svg_begin(FILE *out, int width, int height, const char *ink, const char *background)
{
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='%s'>\n",
            width, height, width, height, ink);
    if (background)
        fprintf(out, "<rect width='100%%' height='100%%' fill='%s'/>\n", background);
}

void svg_end(FILE *out)
{
    fputs("</svg>\n", out);
}

void svg_begin_group(FILE *out, int x, int y)
{
    fprintf(out, "<g transform='translate(%d %d)'>\n", x, y);
}

void svg_end_group(FILE *out)
{
    fputs("</g>\n", out);
}

void svg_text(FILE *out, double x, double y, const char *attributes, const char *format, ...)
{
    char text[4096]; /* A longer text would not fit any picture. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(out, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    write_xml_text(out, text);
    fputs("</text>\n", out);
}

void svg_path(FILE *out, const char *attributes, const char *data_format, ...)
{
    fprintf(out, "<path fill='none' %s d='", attributes);
    va_list arguments;
    va_start(arguments, data_format);
    vfprintf(out, data_format, arguments);
    va_end(arguments);
    fputs("'/>\n", out);
}

void svg_circle(FILE *out, double x, double y, double radius, const char *colour)
{
    fprintf(out, "<circle cx='%.1f' cy='%.1f' r='%g' fill='%s'/>\n", x, y, radius, colour);
}

void svg_bar(FILE *out, double x, double y, double width, double height, const char *colour,
             const char *tooltip)
{
    fprintf(out, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' rx='2' fill='%s'><title>", x,
            y, width, height, colour);
    write_xml_text(out, tooltip);
    fputs("</title></rect>\n", out);
}
