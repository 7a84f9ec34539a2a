#include "tap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int points, failures;

bool tap_ok(bool passed, const char *format, ...)
{
    failures += !passed;
    printf("%s %d - ", passed ? "ok" : "not ok", ++points);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    return passed;
}

void tap_contains(const char *text, const char *words, const char *name)
{
    if (!tap_ok(text && strstr(text, words), "%s", name))
        printf("# expected \"%s\" in \"%s\"\n", words, text ? text : "(NULL)");
}

void tap_fails(enum qmat_status status, enum qmat_status expected, const char *words,
               const char *name)
{
    if (!tap_ok(status == expected && strstr(qmat_last_error(), words), "%s", name))
        printf("# expected status %d with \"%s\", but got %d with \"%s\"\n", expected, words,
               status, status ? qmat_last_error() : "");
}

void tap_bail_out(const char *format, ...)
{
    fputs("Bail out! ", stdout);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    exit(1);
}

void tap_must(enum qmat_status status, const char *call)
{
    if (status)
        tap_bail_out("%s: %s", call, qmat_last_error());
}

int tap_done(void)
{
    printf("1..%d\n", points);
    return failures ? 1 : 0;
}
