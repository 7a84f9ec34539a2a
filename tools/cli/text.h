/* What the command writes. Names come from files, plugins and drivers, so all of it is escaped. */
#ifndef QMAT_TOOLS_TEXT_H
#define QMAT_TOOLS_TEXT_H

#include <qmat_plugin.h>

#include <stdarg.h>

/* A copy for the caller to free(), with \xNN for each byte that is not part of a printable UTF-8
 * character. Escaping it again changes nothing. */
char *escape(const char *bytes, size_t length);

/* One escaped line on standard output, flushed. */
void say(const char *format, ...) QMAT_PRINTF(1);

/* The same on standard error, after the program's name. Returns EXIT_FAILURE. Any thread. */
int complain(const char *format, ...) QMAT_PRINTF(1);
void vcomplain(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* Shows a line until the next output, if standard error is a terminal. */
void progress(const char *format, ...) QMAT_PRINTF(1);

/* One row of CSV on standard output, flushed. */
void say_csv(const char *const *cells, size_t count);

#endif
