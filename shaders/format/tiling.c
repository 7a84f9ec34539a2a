/* The layout of each format in the tiled packing, and its codebook. */
#include "tiling.h"

#include <string.h>

#define TABLE_ZERO 128

static void lay_out_codes(struct tiling *tiling)
{
    const struct qmat_format *format = tiling->format;
    tiling->code_bits = tiling->low_bits = tiling->row_words = format->code_bits;
    tiling->zero = (uint32_t) format->zero;
    switch (format->family) {
    case QMAT_FAMILY_FLOAT:
    case QMAT_FAMILY_FP8:
        tiling->code_bits = tiling->low_bits = tiling->row_words = 8 * format->info->block_bytes;
        break;
    case QMAT_FAMILY_LINEAR:
        tiling->low_bits = 1U << (31 - __builtin_clz(format->code_bits));
        break;
    case QMAT_FAMILY_LOOKUP:
        tiling->zero = TABLE_ZERO;
        tiling->codebook_entries = 256;
        tiling->codebook_entry_bytes = 4;
        break;
    case QMAT_FAMILY_GRID:
        tiling->zero = TABLE_ZERO;
        tiling->low_bits = 8;
        tiling->row_words = UNIT_WEIGHTS / format->grid_width / 4 + (format->sign_bits != 0);
        tiling->nudges_at = UNIT_WEIGHTS / format->grid_width * (format->code_bits - 8);
        tiling->codebook_entries = 1U << format->code_bits;
        tiling->codebook_entry_bytes = format->grid_width;
        break;
    case QMAT_FAMILY_TERNARY:
        tiling->code_bits = tiling->low_bits = tiling->row_words = 2;
        break;
    }
}

struct tiling tiling_of(enum qmat_type type)
{
    const struct qmat_format *format = qmat_format_get(type);
    struct tiling tiling = {.format = format,
                            .block_units = MAX(format->info->block_weights / UNIT_WEIGHTS, 1)};
    lay_out_codes(&tiling);

    const uint32_t groups = format->group_weights ? UNIT_WEIGHTS / format->group_weights : 0;
    const uint32_t nudges = format->nudge_weights ? UNIT_WEIGHTS / format->nudge_weights : 0;
    tiling.scales_at = tiling.nudges_at + nudges;
    tiling.mins_at = tiling.scales_at + groups * format->scale_bits;
    uint32_t extra_bits = tiling.mins_at + groups * format->min_bits;
    if (tiling.block_units == 1)
        extra_bits += 16 * format->halves;
    else
        tiling.block_entry_bytes = 4 * format->halves;
    tiling.extra_bytes = howmany(extra_bits - (format->sign_bits == 7 ? 4 : 0), 8);

    if (format->family == QMAT_FAMILY_TERNARY)
        tiling.block_entry_bytes += 2 * 4 * TERNARY_WORDS;
    else
        tiling.record_bytes = 2 * (4 * tiling.row_words + tiling.extra_bytes);
    return tiling;
}

uint64_t tiled_band_bytes(const struct qmat_impl *impl, uint64_t k)
{
    const struct tiling tiling = tiling_of(impl->type);
    const uint64_t units = howmany(k, UNIT_WEIGHTS);
    const uint64_t pair_bytes =
        units * tiling.record_bytes + units / tiling.block_units * tiling.block_entry_bytes;
    /* The row exponents come last. Rounding up keeps every band's tiles aligned to cache lines. */
    return roundup(BAND_ROWS / 2 * pair_bytes + BAND_ROWS, 128);
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

void tiled_constants(const struct tiling *tiling, uint32_t *constant)
{
    const struct qmat_format *format = tiling->format;
    constant[FAMILY] = stores_floats(format) ? QMAT_FAMILY_FLOAT : format->family;
    constant[IS_BF16] = format->info->type == QMAT_TYPE_BF16;
    constant[CODE_BITS] = tiling->code_bits;
    constant[ZERO] = tiling->zero;
    constant[GRID_WIDTH] = format->grid_width;
    constant[SIGN_BITS] = format->sign_bits;
    constant[NUDGE_WEIGHTS] = format->nudge_weights;
    constant[GROUP_WEIGHTS] = format->group_weights ? format->group_weights : UNIT_WEIGHTS;
    constant[SCALE_KIND] = format->scale_kind;
    constant[SCALE_BITS] = format->scale_bits;
    constant[SCALE_STEP] = bits_of(format->scale_step);
    constant[SCALE_BASE] = bits_of(format->scale_base);
    constant[HALVES] = format->halves;
    constant[MIN_BITS] = format->min_bits;
    constant[LOW_BITS] = tiling->low_bits;
    constant[ROW_WORDS] = tiling->row_words;
    constant[EXTRA_BYTES] = tiling->extra_bytes;
    constant[NUDGES_AT] = tiling->nudges_at;
    constant[SCALES_AT] = tiling->scales_at;
    constant[MINS_AT] = tiling->mins_at;
    constant[BLOCK_UNITS] = tiling->block_units;
    constant[BLOCK_ENTRY_BYTES] = tiling->block_entry_bytes;
    constant[CODEBOOK_ENTRIES] = tiling->codebook_entries;
}

void tiled_codebook(const void *source, void *table)
{
    const struct qmat_format *format = source;
    const struct tiling tiling = tiling_of(format->info->type);
    uint8_t *bytes = table;
    for (size_t i = 0; i < codebook_bytes(&tiling); i++) {
        if (format->family == QMAT_FAMILY_GRID)
            bytes[i / 4 * 4 + byte_of_weight(i % 4)] = (uint8_t) (format->table[i] + TABLE_ZERO);
        else
            bytes[i] = i % 2 ? 0 : (uint8_t) (format->table[i / 4 >> i % 4 * 2 & 15] + TABLE_ZERO);
    }
}
