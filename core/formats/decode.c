/* From fields to numbers: the reference that every kernel is held to. */
#include "formats.h"

#include <string.h>

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Without branches, so that a row of f16 weights becomes vector code. */
static inline float from_half(uint32_t half)
{
    const uint32_t magnitude = half & 0x7fff;
    const float tiny = (float) (int32_t) magnitude * 0x1p-24F;
    uint32_t tiny_bits;
    memcpy(&tiny_bits, &tiny, sizeof tiny);
    const uint32_t is_tiny = -(uint32_t) (magnitude < 0x400);
    const uint32_t is_special = -(uint32_t) (magnitude >= 0x7c00);
    const uint32_t normal = (magnitude << 13) + (112U << 23) + (is_special & 112U << 23);
    return from_bits((tiny_bits & is_tiny) | (normal & ~is_tiny) | (half & 0x8000) << 16);
}

static uint32_t load16(const uint8_t *bytes)
{
    return bytes[0] | (uint32_t) bytes[1] << 8;
}

static void grid_values(const struct qmat_format *format, const struct qmat_fields *fields,
                        size_t count, int8_t *values)
{
    const size_t width = format->grid_width;
    for (size_t i = 0; i < count / width; i++) {
        const size_t high = format->code_bits > 8 ? fields->code_high[i] : 0;
        const int8_t *entry = format->table + (high << 8 | fields->code[i]) * width;
        for (size_t j = 0; j < width; j += 4)
            memcpy(values + i * width + j, entry + j, 4);
    }
    for (size_t i = 0; i < count / 8; i++) {
        const unsigned signs = format->sign_bits ? fields->sign[i] : 0;
        const int nudge =
            format->nudge_weights ? 1 - 2 * fields->nudge[i * 8 / format->nudge_weights] : 0;
        int8_t *eight = values + i * 8;
        for (unsigned j = 0; j < 8; j++)
            eight[j] = (int8_t) ((signs >> j & 1 ? -eight[j] : eight[j]) + nudge);
    }
}

/* A byte is a fraction of 256 whose leading digits to base 3 are the values. Runs of 32, 16 and 4
 * bytes give their first digits, then their second, and so on. */
static void ternary_values(const uint8_t *codes, int8_t *values)
{
    static const struct {
        size_t bytes, digits;
    } runs[] = {{32, 5}, {16, 5}, {4, 4}};

    for (size_t r = 0; r < COUNT(runs); codes += runs[r++].bytes)
        for (unsigned digit = 0, power = 1; digit < runs[r].digits; digit++, power *= 3)
            for (size_t i = 0; i < runs[r].bytes; i++)
                *values++ = (int8_t) (((uint8_t) (codes[i] * power) * 3 >> 8) - 1);
}

void qmat_format_values(const struct qmat_format *format, const struct qmat_fields *fields,
                        size_t count, int8_t *restrict values)
{
    const int zero = format->zero;
    switch (format->family) {
    case QMAT_FAMILY_LINEAR:
        for (size_t first = 0; first < count; first += 32)
            for (size_t i = 0; i < 32; i++)
                values[first + i] = (int8_t) (fields->code[first + i] - zero);
        break;
    case QMAT_FAMILY_LOOKUP:
        for (size_t i = 0; i < count; i++)
            values[i] = format->table[fields->code[i]];
        break;
    case QMAT_FAMILY_GRID:
        grid_values(format, fields, count, values);
        break;
    case QMAT_FAMILY_TERNARY:
        ternary_values(fields->code, values);
        break;
    case QMAT_FAMILY_FLOAT:
    case QMAT_FAMILY_FP8:
        break;
    }
}

static float scale_factor(const struct qmat_format *format, uint32_t field)
{
    switch (format->scale_kind) {
    case QMAT_SCALE_E8M0:
        /* In two factors, as neither 2^-127 nor 2^128 is a normal float. */
        return from_bits((field / 2 + 64) << 23) * format->scale_step *
               from_bits(((field + 1) / 2 + 63) << 23);
    case QMAT_SCALE_UE4M3:
        /* Seven bits lower, it is an f16 whose bias is 8 too large. 0x7f would be NaN. */
        return field == 0x7f ? 0 : from_half((field & 0x7f) << 7) * 0x1p8F * format->scale_step;
    case QMAT_SCALE_INTEGER:
        break;
    }
    return (float) field * format->scale_step + format->scale_base;
}

void qmat_format_scales(const struct qmat_format *format, const struct qmat_fields *fields,
                        size_t count, float *scales, float *offsets)
{
    const size_t groups = format->info->block_weights / format->group_weights;
    for (size_t block = 0; block * format->info->block_weights < count; block++) {
        const float d = format->halves > 0 ? from_half(load16(fields->half[block][0])) : 1;
        const float dmin = format->halves > 1 ? from_half(load16(fields->half[block][1])) : 0;
        for (size_t i = block * groups; i < (block + 1) * groups; i++) {
            scales[i] = d * scale_factor(format, format->scale_bits ? fields->scale[i] : 0);
            offsets[i] = format->min_bits ? -dmin * (float) fields->min[i] : dmin;
        }
    }
}

static void decode_span(const struct qmat_format *format, const uint8_t *blocks, size_t count,
                        float *restrict weights)
{
    struct qmat_fields fields;
    int8_t values[QMAT_SPAN] = {0};
    float scales[QMAT_SPAN / 16] = {0};
    float offsets[QMAT_SPAN / 16] = {0};
    qmat_format_split(format, blocks, count, &fields);
    qmat_format_values(format, &fields, count, values);
    qmat_format_scales(format, &fields, count, scales, offsets);

    const unsigned group_shift = (unsigned) __builtin_ctz(format->group_weights);
    for (size_t first = 0; first < count; first += 16) {
        const float scale = scales[first >> group_shift];
        const float offset = offsets[first >> group_shift];
        for (size_t i = 0; i < 16; i++)
            weights[first + i] = scale * (float) values[first + i] + offset;
    }
}

static inline __attribute__((always_inline)) void
decode_16_bit(bool half, const uint8_t *restrict bytes, size_t count, float *restrict weights)
{
    size_t i = 0;
    for (; i + 16 <= count; i += 16) {
        uint16_t bits[16];
        memcpy(bits, bytes + 2 * i, sizeof bits);
        for (size_t j = 0; j < 16; j++)
            weights[i + j] = half ? from_half(bits[j]) : from_bits((uint32_t) bits[j] << 16);
    }
    for (; i < count; i++) {
        const uint32_t bits = load16(bytes + 2 * i);
        weights[i] = half ? from_half(bits) : from_bits(bits << 16);
    }
}

/* OCP's E4M3. Seven bits higher it is an f16 whose bias is 8 too large, but for its one NaN: adding
 * 1 to that carries into the f16's top exponent bit. */
static inline float from_e4m3(uint32_t byte)
{
    const uint32_t magnitude = byte & 0x7f;
    return from_half((magnitude | ((magnitude + 1) & 0x80)) << 7 | (byte & 0x80) << 8) * 0x1p8F;
}

static void decode_e4m3(const uint8_t *restrict bytes, size_t count, float *restrict weights)
{
    size_t i = 0;
    for (; i + 16 <= count; i += 16)
        for (size_t j = 0; j < 16; j++)
            weights[i + j] = from_e4m3(bytes[i + j]);
    for (; i < count; i++)
        weights[i] = from_e4m3(bytes[i]);
}

enum qmat_status qmat_decode(enum qmat_type type, const void *blocks, size_t count, float *weights)
{
    TRY(qmat_check_row(type, count));
    if (count == 0)
        return QMAT_OK;
    REQUIRE(blocks && weights, "the blocks or the weights are NULL");

    const struct qmat_format *format = qmat_format_get(type);
    const uint8_t *bytes = blocks;
    if (type == QMAT_TYPE_F32) {
        memcpy(weights, blocks, count * sizeof *weights);
    } else if (type == QMAT_TYPE_F16) {
        decode_16_bit(true, bytes, count, weights);
    } else if (type == QMAT_TYPE_BF16) {
        decode_16_bit(false, bytes, count, weights);
    } else if (type == QMAT_TYPE_F8_E4M3) {
        decode_e4m3(bytes, count, weights);
    } else {
        const size_t span_bytes = row_bytes(format->info, QMAT_SPAN);
        for (size_t i = 0; i < count; i += QMAT_SPAN, bytes += span_bytes)
            decode_span(format, bytes, MIN(count - i, QMAT_SPAN), weights + i);
    }
    return QMAT_OK;
}
