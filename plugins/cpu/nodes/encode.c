/* The choice of scales and the rounding are those of ggml's reference quantizers, so that a cache
 * holds the same bytes whichever library wrote it. That needs each product rounded on its own, and
 * so this file is compiled without contraction. */
#include "encode.h"

#include <math.h>
#include <string.h>

#define BLOCK 32

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops `shift` bits, rounding to nearest even. */
static uint32_t round_off(uint32_t bits, unsigned shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static uint16_t to_f16(float value)
{
    const uint32_t sign = bits_of(value) >> 16 & 0x8000;
    const float magnitude = fabsf(value);
    if (isnan(value))
        return (uint16_t) (sign | 0x7e00);
    if (magnitude >= 65520)
        return (uint16_t) (sign | 0x7c00);
    if (magnitude < 0x1p-14F)
        return (uint16_t) (sign | (uint32_t) rintf(magnitude * 0x1p24F));
    return (uint16_t) (sign | round_off(bits_of(magnitude) - (112U << 23), 13));
}

static uint16_t to_bf16(float value)
{
    return (uint16_t) (isnan(value) ? bits_of(value) >> 16 | 0x40 : round_off(bits_of(value), 16));
}

static void put_half(uint8_t *bytes, float value)
{
    memcpy(bytes, &(uint16_t){to_f16(value)}, sizeof(uint16_t));
}

static float reciprocal(float scale)
{
    return scale != 0 ? 1 / scale : 0;
}

/* NaN gives 0. */
static uint8_t clamp_code(float code, unsigned bits)
{
    return (uint8_t) fminf(fmaxf(code, 0), (float) ((1U << bits) - 1));
}

/* The first value of the largest magnitude; or NaN, which then spoils the block's scale. */
static float extreme_of(const float *x)
{
    float extreme = 0;
    for (size_t i = 0; i < BLOCK; i++)
        if (fabsf(x[i]) > fabsf(extreme) || isnan(x[i]))
            extreme = x[i];
    return extreme;
}

static void quantize_q8_0(const float *x, struct qmat_fields *fields)
{
    const float scale = fabsf(extreme_of(x)) / 127;
    for (size_t i = 0; i < BLOCK; i++)
        fields->code[i] = clamp_code(roundf(x[i] * reciprocal(scale)) + 128, 8);
    put_half(fields->half[0][0], scale);
}

/* The extreme value gets code 0, the one that is furthest from the zero point. */
static void quantize_symmetric(const struct qmat_format *format, const float *x,
                               struct qmat_fields *fields)
{
    const float zero = (float) format->zero;
    const float scale = extreme_of(x) / -zero;
    for (size_t i = 0; i < BLOCK; i++)
        fields->code[i] = clamp_code(x[i] * reciprocal(scale) + (zero + 0.5F), format->code_bits);
    put_half(fields->half[0][0], scale);
}

static void quantize_affine(const struct qmat_format *format, const float *x,
                            struct qmat_fields *fields)
{
    float low = x[0], high = x[0];
    for (size_t i = 1; i < BLOCK; i++) {
        low = x[i] < low || isnan(x[i]) ? x[i] : low;
        high = fmaxf(high, x[i]);
    }
    const float scale = (high - low) / (float) ((1U << format->code_bits) - 1);
    for (size_t i = 0; i < BLOCK; i++)
        fields->code[i] = clamp_code((x[i] - low) * reciprocal(scale) + 0.5F, format->code_bits);
    put_half(fields->half[0][0], scale);
    put_half(fields->half[0][1], low);
}

/* The extreme value gets the table's first entry, and the others their nearest. The scale is then
 * refitted by least squares, with each value weighted by its square. */
static void quantize_lookup(const struct qmat_format *format, const float *x,
                            struct qmat_fields *fields)
{
    const int8_t *table = format->table;
    const float extreme = extreme_of(x);
    const float inverse = fabsf(extreme) < 1e-15F ? 0 : 1 / (extreme / (float) table[0]);
    float numerator = 0, denominator = 0;
    for (size_t i = 0; i < BLOCK; i++) {
        uint8_t code = 0;
        while (code < 15 && inverse * x[i] >= 0.5F * (float) (table[code] + table[code + 1]))
            code++;
        fields->code[i] = code;
        const float weighted = x[i] * x[i] * (float) table[code];
        numerator += weighted * x[i];
        denominator += weighted * (float) table[code];
    }
    put_half(fields->half[0][0], inverse == 0 ? 0 : numerator / denominator);
}

bool cpu_can_encode(enum qmat_type type)
{
    const struct qmat_format *format = qmat_format_get(type);
    return format && (format->family == QMAT_FAMILY_FLOAT ||
                      (format->info->block_weights == BLOCK && format->halves > 0));
}

void cpu_encode(enum qmat_type type, const float *values, size_t count, void *bytes)
{
    if (type == QMAT_TYPE_F32) {
        memcpy(bytes, values, count * sizeof *values);
        return;
    }
    if (type == QMAT_TYPE_F16 || type == QMAT_TYPE_BF16) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *) bytes)[i] =
                type == QMAT_TYPE_F16 ? to_f16(values[i]) : to_bf16(values[i]);
        return;
    }
    const struct qmat_format *format = qmat_format_get(type);
    for (size_t block = 0; block < count / BLOCK; block++) {
        const float *x = values + block * BLOCK;
        struct qmat_fields fields = {0};
        if (type == QMAT_TYPE_Q8_0)
            quantize_q8_0(x, &fields);
        else if (format->family == QMAT_FAMILY_LOOKUP)
            quantize_lookup(format, x, &fields);
        else if (format->halves == 2)
            quantize_affine(format, x, &fields);
        else
            quantize_symmetric(format, x, &fields);
        qmat_format_join(format, &fields, BLOCK,
                         (char *) bytes + block * format->info->block_bytes);
    }
}
