#include "util.h"

#include <err.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void must_succeed(enum qmat_status status)
{
    if (status != QMAT_OK)
        errx(EXIT_FAILURE, "%s", qmat_last_error());
}

void *must_alloc(uint64_t count, size_t size)
{
    void *memory = count <= SIZE_MAX ? calloc(MAX(count, 1), MAX(size, 1)) : NULL;
    if (!memory)
        errx(EXIT_FAILURE, "out of host memory: %.0f MB wanted",
             (double) count * (double) size / 1e6);
    return memory;
}

void *must_grow(void *items, size_t count, size_t size)
{
    /* The capacity doubles, so it is used up when the count is 0 or a power of two. */
    if (items && (count & (count - 1)))
        return items;
    void *grown = reallocarray(items, MAX(2 * count, 1), size);
    if (!grown)
        errx(EXIT_FAILURE, "out of host memory");
    return grown;
}

char *must_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        errx(EXIT_FAILURE, "out of host memory");
    return text;
}

char *must_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = must_vformat(format, arguments);
    va_end(arguments);
    return text;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

uint64_t type_bytes(enum qmat_type type, uint64_t count)
{
    if (type == QMAT_TYPE_I32)
        return count * sizeof(int32_t);
    if (type == QMAT_TYPE_I64)
        return count * sizeof(int64_t);
    const struct qmat_type_info *info = qmat_type_get(type);
    return count / info->block_weights * info->block_bytes;
}

bool type_is_float(enum qmat_type type)
{
    return qmat_format_get(type)->family == QMAT_FAMILY_FLOAT;
}

bool type_is_row_type(enum qmat_type type)
{
    return type_is_float(type) || type == QMAT_TYPE_Q8_0 || type == QMAT_TYPE_Q4_0 ||
           type == QMAT_TYPE_Q4_1 || type == QMAT_TYPE_Q5_0 || type == QMAT_TYPE_Q5_1 ||
           type == QMAT_TYPE_IQ4_NL;
}

const char *precision_name(enum qmat_precision precision)
{
    if (precision == QMAT_PRECISION_FAST)
        return "fast";
    return precision == QMAT_PRECISION_EXACT ? "exact" : "default";
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t shift_to_nearest_even(uint32_t bits, unsigned shift)
{
    return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

uint16_t half_from_float(float value)
{
    uint32_t sign = (bits_of(value) >> 16) & 0x8000;
    float magnitude = fabsf(value);
    if (isnan(value))
        return 0x7e00;
    if (magnitude >= 65520)
        return (uint16_t) (sign | 0x7c00);
    if (magnitude < 0x1p-14F)
        return (uint16_t) (sign | (uint32_t) lrintf(magnitude * 0x1p24F));
    uint32_t rebiased = bits_of(magnitude) - ((127U - 15) << 23);
    return (uint16_t) (sign | shift_to_nearest_even(rebiased, 13));
}

static uint16_t bfloat_from_float(float value)
{
    return isnan(value) ? 0x7fc0 : (uint16_t) shift_to_nearest_even(bits_of(value), 16);
}

/* It has no infinity, and saturates as ggml does. */
static uint8_t e4m3_from_float(float value)
{
    const uint32_t sign = (bits_of(value) >> 24) & 0x80;
    const float magnitude = fminf(fabsf(value), 448);
    if (isnan(value))
        return 0x7f;
    if (magnitude < 0x1p-6F)
        return (uint8_t) (sign | (uint32_t) lrintf(magnitude * 0x1p9F));
    return (uint8_t) (sign | shift_to_nearest_even(bits_of(magnitude) - ((127U - 7) << 23), 20));
}

void floats_encode(enum qmat_type type, const float *values, size_t count, void *encoded)
{
    if (type == QMAT_TYPE_F32) {
        memcpy(encoded, values, count * sizeof *values);
        return;
    }
    if (type == QMAT_TYPE_F8_E4M3) {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *) encoded)[i] = e4m3_from_float(values[i]);
        return;
    }
    uint16_t *narrow = encoded;
    for (size_t i = 0; i < count; i++)
        narrow[i] =
            type == QMAT_TYPE_F16 ? half_from_float(values[i]) : bfloat_from_float(values[i]);
}
