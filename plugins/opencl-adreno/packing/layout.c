/* Sizes and offsets of the packed layout, and its codebooks. */
#include "planes.h"

static uint32_t code_bits_in_unit(const struct qmat_format *format)
{
    switch (format->family) {
    case QMAT_FAMILY_FLOAT:
    case QMAT_FAMILY_FP8:
        return UNIT_WEIGHTS * 8 * format->info->block_bytes;
    case QMAT_FAMILY_GRID:
        return UNIT_WEIGHTS / format->grid_width * format->code_bits;
    case QMAT_FAMILY_TERNARY:
        return 0;
    default:
        return UNIT_WEIGHTS * format->code_bits;
    }
}

struct layout layout_of(enum qmat_type type)
{
    const struct qmat_format *format = qmat_format_get(type);
    const uint32_t groups = format->group_weights ? UNIT_WEIGHTS / format->group_weights : 0;
    const uint32_t nudges = format->nudge_weights ? UNIT_WEIGHTS / format->nudge_weights : 0;
    struct layout layout = {.format = format, .signs_at = code_bits_in_unit(format)};
    layout.block_units = MAX(format->info->block_weights / UNIT_WEIGHTS, 1);
    layout.nudges_at = layout.signs_at + UNIT_WEIGHTS / 8 * format->sign_bits;
    layout.scales_at = layout.nudges_at + nudges;
    layout.mins_at = layout.scales_at + groups * format->scale_bits;

    /* Rounding to whole bytes makes fewer tails straddle two words. */
    const uint32_t bits = roundup(layout.mins_at + groups * format->min_bits, 8);
    layout.record_words = bits / 32;
    layout.tail_bits = bits % 32;
    return layout;
}

struct planes planes_of(const struct layout *layout, uint64_t k)
{
    const uint32_t units = (uint32_t) howmany(k, UNIT_WEIGHTS);
    const uint32_t blocks = units / layout->block_units;
    struct planes planes = {.tails_at = units * layout->record_words};
    if (layout->format->family == QMAT_FAMILY_TERNARY)
        planes.tails_at = blocks * TERNARY_WORDS;
    planes.halves_at = planes.tails_at + howmany(units * layout->tail_bits, 32);
    planes.words = planes.halves_at + howmany(blocks * layout->format->halves, 2);
    return planes;
}

uint64_t planes_band_bytes(const struct qmat_impl *impl, uint64_t k)
{
    const struct layout layout = layout_of(impl->type);
    return sizeof(uint32_t) * BAND_ROWS * planes_of(&layout, k).words;
}

size_t codebook_bytes(const struct qmat_format *format)
{
    if (format->family == QMAT_FAMILY_LOOKUP)
        return 256 * sizeof(uint32_t);
    return format->family == QMAT_FAMILY_GRID ? (size_t) format->grid_width << format->code_bits
                                              : 0;
}

/* A word holds four values of a grid, or the two that a pair of 4-bit codes looks up. */
void codebook_fill(const void *format, void *codebook)
{
    const struct qmat_format *self = format;
    uint8_t *bytes = codebook;
    for (size_t i = 0; i < codebook_bytes(self); i++) {
        if (self->family == QMAT_FAMILY_GRID)
            bytes[i] = (uint8_t) (self->table[i] + CODEBOOK_ZERO);
        else if (i % 4 < 2)
            bytes[i] = (uint8_t) (self->table[i / 4 >> i % 4 * 4 & 15] + CODEBOOK_ZERO);
        else
            bytes[i] = 0;
    }
}

int largest_value(const struct qmat_format *format)
{
    if (format->family == QMAT_FAMILY_TERNARY)
        return 1;
    if (format->family == QMAT_FAMILY_LINEAR)
        return MAX(format->zero, (1 << format->code_bits) - 1 - format->zero);
    return CODEBOOK_ZERO;
}
