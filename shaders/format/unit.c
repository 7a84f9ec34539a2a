/* Packs the fields of one unit into words, and back; decode.glsl is the GPU's reader. The same code
 * runs in both directions, and only ever ORs bits into a destination that starts as zeros. */
#include "unit.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

struct move {
    bool packing;
    const struct tiling *tiling;
    struct qmat_fields *fields;
    size_t index;
    struct unit *unit;
};

/* `count` fields of `width` bits, side by side from bit `at` on. */
INLINE void move_bits(const struct move *move, uint8_t *fields, size_t count, uint32_t width,
                      uint32_t *word, uint32_t at)
{
    for (size_t i = 0; i < count && width > 0; i++, at += width) {
        if (move->packing)
            *word |= (uint32_t) fields[i] << at;
        else
            fields[i] |= (uint8_t) (*word >> at & ((1U << width) - 1));
    }
}

/* Bits `shift` to `shift + width` of a quad's codes, at bit `at` of each byte of a word. */
INLINE void move_quad(const struct move *move, size_t quad, uint32_t shift, uint32_t width,
                      uint32_t *word, uint32_t at)
{
    const uint32_t mask = ((1U << width) - 1) * 0x01010101;
    uint8_t *codes = move->fields->code + move->index * UNIT_WEIGHTS + 4 * quad;
    uint32_t bytes;
    memcpy(&bytes, codes, sizeof bytes);
    if (move->packing) {
        *word |= (swap_middle_bytes(bytes) >> shift & mask) << at;
    } else {
        bytes |= swap_middle_bytes(*word >> at & mask) << shift;
        memcpy(codes, &bytes, sizeof bytes);
    }
}

/* One bit plane: the same bits of all 32 codes. */
INLINE void move_plane(const struct move *move, uint32_t *words, uint32_t width, uint32_t shift)
{
    for (uint32_t quad = 0; quad < 8 && width > 0; quad++)
        move_quad(move, quad, shift, width, &words[quad * width / 8], quad * width % 8);
}

/* 6-bit codes: three words hold three quads, and a fourth in the top two bits of their bytes. */
INLINE void move_sixes(const struct move *move, uint32_t *words)
{
    for (uint32_t i = 0; i < 6; i++) {
        move_quad(move, i / 3 * 4 + i % 3, 0, 6, &words[i], 0);
        move_quad(move, i / 3 * 4 + 3, i % 3 * 2, 2, &words[i], 6);
    }
}

INLINE void move_signs(const struct move *move, uint32_t *word)
{
    for (uint32_t octet = 0; octet < 4; octet++) {
        uint8_t *signs = &move->fields->sign[move->index * 4 + octet];
        for (uint32_t i = 0; i < move->tiling->format->sign_bits; i++) {
            const uint32_t at = 8 * byte_of_weight(i % 4) + i / 4 * 4 + octet;
            if (move->packing)
                *word |= (uint32_t) (*signs >> i & 1) << at;
            else
                *signs |= (uint8_t) ((*word >> at & 1) << i);
        }
    }
}

INLINE void move_codes(const struct move *move)
{
    const struct tiling *tiling = move->tiling;
    const struct qmat_format *format = tiling->format;
    uint32_t *words = move->unit->words;

    if (format->family == QMAT_FAMILY_LINEAR && format->code_bits == 6) {
        move_sixes(move, words);
    } else if (format->family == QMAT_FAMILY_LINEAR) {
        move_plane(move, words, tiling->low_bits, 0);
        move_plane(move, words + tiling->low_bits, format->code_bits - tiling->low_bits,
                   tiling->low_bits);
    } else if (format->family == QMAT_FAMILY_LOOKUP) {
        for (size_t i = 0; i < 4; i++)
            move_bits(move, move->fields->code + move->index * UNIT_WEIGHTS + 8 * i, 8, 4,
                      &words[i], 0);
    } else if (format->family == QMAT_FAMILY_GRID) {
        const size_t codes = UNIT_WEIGHTS / format->grid_width;
        const size_t first = move->index * codes;
        for (size_t i = 0; i < codes / 4; i++)
            move_bits(move, move->fields->code + first + 4 * i, 4, 8, &words[i], 0);
        move_bits(move, move->fields->code_high + first, codes, format->code_bits - 8,
                  &move->unit->extra, 0);
        move_signs(move, &words[codes / 4]);
    }
}

INLINE void move_unit(const struct move *move)
{
    const struct tiling *tiling = move->tiling;
    const struct qmat_format *format = tiling->format;
    struct qmat_fields *fields = move->fields;
    uint32_t *extra = &move->unit->extra;
    const size_t nudges = tiling->scales_at - tiling->nudges_at;
    const size_t groups = format->group_weights == 16 ? 2 : 1;

    move_codes(move);
    move_bits(move, fields->nudge + move->index * nudges, nudges, 1, extra, tiling->nudges_at);
    move_bits(move, fields->scale + move->index * groups, groups, format->scale_bits, extra,
              tiling->scales_at);
    move_bits(move, fields->min + move->index * groups, groups, format->min_bits, extra,
              tiling->mins_at);
    if (tiling->block_units == 1)
        for (uint32_t i = 0; i < format->halves; i++)
            move_bits(move, fields->half[move->index][i], 2, 8, extra, 16 * i);
}

void unit_from_fields(const struct tiling *tiling, const struct qmat_fields *fields, size_t index,
                      struct unit *unit)
{
    *unit = (struct unit){0};
    move_unit(&(struct move){true, tiling, (struct qmat_fields *) fields, index, unit});
    if (tiling->format->sign_bits == 7) {
        unit->words[tiling->row_words - 1] |= unit->extra << 28;
        unit->extra >>= 4;
    }
}

void unit_to_fields(const struct tiling *tiling, const struct unit *unit, size_t index,
                    struct qmat_fields *fields)
{
    struct unit whole = *unit;
    if (tiling->format->sign_bits == 7)
        whole.extra = unit->extra << 4 | unit->words[tiling->row_words - 1] >> 28;
    move_unit(&(struct move){false, tiling, fields, index, &whole});
}
