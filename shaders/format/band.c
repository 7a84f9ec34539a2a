/* Packs rows of GGUF blocks into a band of tiles, and back. */
#include "unit.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Keeps 2^(HALF_HEADROOM - exponent) and its inverse normal floats. */
#define MIN_EXPONENT (HALF_HEADROOM - 126)

/* The row being packed or unpacked. When unpacking, the band is only read. */
struct cursor {
    bool packing;
    struct tiling tiling;
    uint8_t *band;
    size_t k, units;
    size_t row;
};

static void move(const struct cursor *cursor, uint8_t *in_band, void *outside, size_t bytes)
{
    if (cursor->packing)
        memcpy(in_band, outside, bytes);
    else
        memcpy(outside, in_band, bytes);
}

/* Units are numbered continuously across the panels of a band. */
static size_t band_unit(const struct cursor *cursor, size_t unit)
{
    return cursor->row / PANEL_ROWS * cursor->units + unit;
}

static size_t pair_of(const struct cursor *cursor)
{
    return cursor->row % PANEL_ROWS / 2;
}

/* The offset in its tile of a byte of the record in lane `lane`. A record is cut into 16-byte
 * pieces, and then at most one each of 8, 4 and 2 bytes. So the size of a byte's piece is the
 * highest bit in which its index differs from the record's size, up to 16. */
static size_t offset_in_tile(size_t record_bytes, size_t lane, size_t byte)
{
    const size_t differs = byte ^ record_bytes;
    const size_t piece = differs >= 16 ? 16 : (size_t) 1 << (63 - __builtin_clzll(differs));
    const size_t within = byte & (piece - 1);
    return 32 * (byte - within) + lane * piece + within;
}

static void move_record(const struct cursor *cursor, size_t index, uint32_t *words, uint32_t *extra)
{
    const struct tiling *tiling = &cursor->tiling;
    const size_t bytes = tiling->record_bytes;
    const size_t lane = 4 * pair_of(cursor) + band_unit(cursor, index) % 4;
    const size_t row_in_pair = cursor->row % 2;
    uint8_t *tile = cursor->band + band_unit(cursor, index) / 4 * 32 * bytes;

    for (size_t i = 0; i < tiling->row_words; i++)
        move(cursor, tile + offset_in_tile(bytes, lane, 8 * i + 4 * row_in_pair), &words[i], 4);
    const size_t extra_at = 8 * (size_t) tiling->row_words + row_in_pair * tiling->extra_bytes;
    for (size_t i = 0; i < tiling->extra_bytes; i++)
        move(cursor, tile + offset_in_tile(bytes, lane, extra_at + i), (uint8_t *) extra + i, 1);
}

static void move_ternary_codes(const struct cursor *cursor, uint8_t *in_band, uint8_t *codes)
{
    for (uint32_t i = 0; i < 4 * TERNARY_WORDS; i++)
        move(cursor, in_band + i - i % 4 + byte_of_weight(i % 4), codes + i, 1);
}

/* The fields that belong to a whole block (d, dmin and ternary digits), for each block of a
 * span. */
static void move_block_entries(const struct cursor *cursor, size_t first_unit, size_t units,
                               struct qmat_fields *fields)
{
    const struct tiling *tiling = &cursor->tiling;
    const size_t row_in_pair = cursor->row % 2;
    uint8_t *entries = cursor->band + cursor->units * 32 * tiling->record_bytes;
    for (size_t i = 0; tiling->block_entry_bytes && i < units / tiling->block_units; i++) {
        const size_t block = band_unit(cursor, first_unit) / tiling->block_units + i;
        uint8_t *entry = entries + (8 * block + pair_of(cursor)) * tiling->block_entry_bytes;
        for (size_t which = 0; which < tiling->format->halves; which++)
            move(cursor, entry + 4 * which + 2 * row_in_pair, fields->half[i][which], 2);
        if (tiling->format->family == QMAT_FAMILY_TERNARY)
            move_ternary_codes(cursor, entry + 4 + row_in_pair * 4 * TERNARY_WORDS, fields->code);
    }
}

static void move_floats(const struct cursor *cursor, uint8_t *row)
{
    const size_t element = cursor->tiling.format->info->block_bytes;
    for (size_t i = 0; i < cursor->units; i++) {
        uint32_t words[UNIT_WEIGHTS] = {0};
        const size_t bytes = MIN(cursor->k - i * UNIT_WEIGHTS, UNIT_WEIGHTS) * element;
        if (cursor->packing)
            memcpy(words, row + i * UNIT_WEIGHTS * element, bytes);
        move_record(cursor, i, words, &(uint32_t){0});
        if (!cursor->packing)
            memcpy(row + i * UNIT_WEIGHTS * element, words, bytes);
    }
}

static size_t bytes_of(const struct cursor *cursor, size_t weights)
{
    const struct qmat_type_info *type = cursor->tiling.format->info;
    return weights / type->block_weights * type->block_bytes;
}

/* Infinity and NaN reach the row's results whatever its exponent is, so the exponent ignores
 * them. */
static float max_finite(float amax, float magnitude)
{
    return magnitude > amax && magnitude < INFINITY ? magnitude : amax;
}

/* No weight of a span is larger than this many times its scale, plus its offset. */
static float largest_value(const struct qmat_format *format)
{
    if (format->family == QMAT_FAMILY_TERNARY)
        return 1;
    if (format->family == QMAT_FAMILY_LINEAR)
        return (float) MAX(format->zero, (1 << format->code_bits) - 1 - format->zero);
    return INT8_MAX;
}

static float float_amax(const struct cursor *cursor, const uint8_t *row)
{
    float amax = 0;
    for (size_t first = 0; first < cursor->k; first += QMAT_SPAN) {
        float weights[QMAT_SPAN];
        const size_t count = MIN(cursor->k - first, QMAT_SPAN);
        qmat_decode(cursor->tiling.format->info->type, row + bytes_of(cursor, first), count,
                    weights);
        for (size_t i = 0; i < count; i++)
            amax = max_finite(amax, fabsf(weights[i]));
    }
    return amax;
}

/* Returns a bound on the magnitudes in the row. */
static float pack_quantized(const struct cursor *cursor, const uint8_t *row)
{
    const struct qmat_format *format = cursor->tiling.format;
    float scale_amax = 0;
    float offset_amax = 0;
    for (size_t first = 0; first < cursor->units; first += QMAT_SPAN / UNIT_WEIGHTS) {
        const size_t units = MIN(cursor->units - first, QMAT_SPAN / UNIT_WEIGHTS);
        const size_t count = units * UNIT_WEIGHTS;
        struct qmat_fields fields;
        qmat_format_split(format, row + bytes_of(cursor, first * UNIT_WEIGHTS), count, &fields);
        for (size_t i = 0; i < units && cursor->tiling.record_bytes; i++) {
            struct unit unit;
            unit_from_fields(&cursor->tiling, &fields, i, &unit);
            move_record(cursor, first + i, unit.words, &unit.extra);
        }
        move_block_entries(cursor, first, units, &fields);

        float scales[QMAT_SPAN / 16];
        float offsets[QMAT_SPAN / 16];
        qmat_format_scales(format, &fields, count, scales, offsets);
        for (size_t i = 0; i < count / format->group_weights; i++) {
            scale_amax = max_finite(scale_amax, fabsf(scales[i]));
            offset_amax = max_finite(offset_amax, fabsf(offsets[i]));
        }
    }
    const float largest = scale_amax * largest_value(format);
    return MIN(largest + offset_amax, FLT_MAX);
}

static void unpack_quantized(const struct cursor *cursor, uint8_t *row)
{
    for (size_t first = 0; first < cursor->units; first += QMAT_SPAN / UNIT_WEIGHTS) {
        const size_t units = MIN(cursor->units - first, QMAT_SPAN / UNIT_WEIGHTS);
        struct qmat_fields fields = {0};
        for (size_t i = 0; i < units && cursor->tiling.record_bytes; i++) {
            struct unit unit = {0};
            move_record(cursor, first + i, unit.words, &unit.extra);
            unit_to_fields(&cursor->tiling, &unit, i, &fields);
        }
        move_block_entries(cursor, first, units, &fields);
        qmat_format_join(cursor->tiling.format, &fields, units * UNIT_WEIGHTS,
                         row + bytes_of(cursor, first * UNIT_WEIGHTS));
    }
}

/* The row's exponent: every magnitude is below 2 to this power, unless it saturates at INT8_MAX. An
 * all-zero row gets the exponent that scales by 1, so that any d stays finite. */
static int8_t exponent_above(float amax)
{
    return (int8_t) (amax == 0 ? HALF_HEADROOM
                               : MIN(MAX(ilogbf(amax) + 1, MIN_EXPONENT), INT8_MAX));
}

void tiled_pack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *blocks,
                void *band)
{
    struct cursor cursor = {true, tiling_of(impl->type), band, k, howmany(k, UNIT_WEIGHTS), 0};
    int8_t *exponents = (int8_t *) band + tiled_band_bytes(impl, k) - BAND_ROWS;
    for (; cursor.row < rows; cursor.row++) {
        uint8_t *row = (uint8_t *) blocks + cursor.row * bytes_of(&cursor, k);
        if (stores_floats(cursor.tiling.format)) {
            move_floats(&cursor, row);
            exponents[cursor.row] = exponent_above(float_amax(&cursor, row));
        } else {
            exponents[cursor.row] = exponent_above(pack_quantized(&cursor, row));
        }
    }
}

void tiled_unpack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *band,
                  void *blocks)
{
    struct cursor cursor = {false, tiling_of(impl->type),    (uint8_t *) band,
                            k,     howmany(k, UNIT_WEIGHTS), 0};
    for (; cursor.row < rows; cursor.row++) {
        uint8_t *row = (uint8_t *) blocks + cursor.row * bytes_of(&cursor, k);
        if (stores_floats(cursor.tiling.format))
            move_floats(&cursor, row);
        else
            unpack_quantized(&cursor, row);
    }
}
