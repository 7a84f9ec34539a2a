#include "text.h"

#include "tools/harness/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#define PROGRESS_COLUMNS 79 /* a line that wraps cannot be erased */

static bool is_printable(wchar_t character)
{
    bool reorders_text = (character >= 0x202a && character <= 0x202e) ||
                         (character >= 0x2066 && character <= 0x2069);
    return iswprint((wint_t) character) && !reorders_text;
}

char *escape(const char *bytes, size_t length)
{
    char *escaped = must_alloc(length * 4 + 1, 1);
    char *to = escaped;
    while (length) {
        wchar_t character = 0;
        size_t taken = mbrtowc(&character, bytes, length, &(mbstate_t){0});
        if (taken <= length && is_printable(character)) {
            to = mempcpy(to, bytes, taken);
        } else {
            taken = 1;
            to += sprintf(to, "\\x%02x", (unsigned char) *bytes);
        }
        bytes += taken;
        length -= taken;
    }
    return escaped;
}

__attribute__((format(printf, 1, 0))) static char *format_escaped(const char *format,
                                                                  va_list arguments)
{
    char *text = must_vformat(format, arguments);
    char *escaped = escape(text, strlen(text));
    free(text);
    return escaped;
}

static void clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = format_escaped(format, arguments);
    va_end(arguments);
    clear_progress();
    puts(line);
    fflush(stdout);
    free(line);
}

void vcomplain(const char *format, va_list arguments)
{
    char *line = format_escaped(format, arguments);
    clear_progress();
    fprintf(stderr, "qmat: %s\n", line);
    free(line);
}

int complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vcomplain(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

void progress(const char *format, ...)
{
    if (!isatty(STDERR_FILENO))
        return;
    va_list arguments;
    va_start(arguments, format);
    char *line = format_escaped(format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%.*s\033[K", PROGRESS_COLUMNS, line);
    free(line);
}

static void put_cell(const char *cell)
{
    char *text = escape(cell, strlen(cell));
    bool quoted = strpbrk(text, ",\"");
    if (quoted)
        putchar('"');
    if (*text && strchr("=+-@", *text)) /* or a spreadsheet would run it as a formula */
        putchar('\'');
    for (const char *at = text; *at; at++) {
        if (*at == '"')
            putchar('"');
        putchar(*at);
    }
    if (quoted)
        putchar('"');
    free(text);
}

void say_csv(const char *const *cells, size_t count)
{
    clear_progress();
    for (size_t i = 0; i < count; i++) {
        put_cell(cells[i]);
        putchar(i + 1 < count ? ',' : '\n');
    }
    fflush(stdout);
}
