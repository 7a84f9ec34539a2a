/* Small things that the command, the benchmarks and the tests all need. */
#ifndef QMAT_TOOLS_UTIL_H
#define QMAT_TOOLS_UTIL_H

#include <qmat_plugin.h>

#include <stdarg.h>
#include <sys/param.h> /* MIN, MAX, howmany, roundup */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Ends the program with status 1 and qmat's message, unless `status` is QMAT_OK. */
void must_succeed(enum qmat_status status);

/* Zeroed memory for the caller to free(). Ends the program with status 1 if there is none. */
void *must_alloc(uint64_t count, size_t size) __attribute__((returns_nonnull));

/* Makes room for one more after the `count` items of an array that began as NULL. Likewise. */
void *must_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Formatted text for the caller to free(). Likewise. */
char *must_format(const char *format, ...) QMAT_PRINTF(1) __attribute__((returns_nonnull));
char *must_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

/* On a clock that never steps. */
double seconds_now(void);

/* The size of `count` elements, which are whole blocks of a weight type, i32 or i64. */
uint64_t type_bytes(enum qmat_type type, uint64_t count);

bool type_is_float(enum qmat_type type);

/* A float, or one of the quantized types that nodes are tested on. */
bool type_is_row_type(enum qmat_type type);

/* "fast", "default" or "exact". */
const char *precision_name(enum qmat_precision precision);

/* The nearest f16, with ties to even. */
uint16_t half_from_float(float value);

/* Rounds `count` values to f32, f16 or bf16. */
void floats_encode(enum qmat_type type, const float *values, size_t count, void *encoded);

#endif
