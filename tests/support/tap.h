/* The Test Anything Protocol, for tests in C. Call these from one thread. */
#ifndef TESTS_TAP_H
#define TESTS_TAP_H

#include <qmat_plugin.h>

/* One test point. */
bool tap_ok(bool passed, const char *format, ...) QMAT_PRINTF(2);

/* A point that passes if `text`, which may be NULL, contains `words`. */
void tap_contains(const char *text, const char *words, const char *name);

/* A point that passes if a call has just failed with `expected`, and its message has `words`. */
void tap_fails(enum qmat_status status, enum qmat_status expected, const char *words,
               const char *name);

void tap_bail_out(const char *format, ...) QMAT_PRINTF(1) __attribute__((noreturn));

/* For the steps that lead up to a point: a failure ends the whole test. */
#define MUST(call) tap_must(call, #call)
void tap_must(enum qmat_status status, const char *call);

/* Prints the plan, and gives the exit status. */
int tap_done(void);

#endif
