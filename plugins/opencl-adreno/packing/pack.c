/* Packs rows of GGUF blocks into a band, and back. The same move_*() functions do both, as
 * `packing` says. They OR bits into the destination, which must start as zeros. */
#include "planes.h"

#include <string.h>

#define MAX_RECORD_WORDS 10 /* codes of 8 bits, and two groups with scales and minima of 8 */

/* One row of a band. When unpacking, the band is only read. */
struct row {
    bool packing;
    struct layout layout;
    struct planes planes;
    uint32_t *words; /* BAND_ROWS apart */
};

/* Copies `*field` to or from up to 32 bits of a bit string whose words are `step` apart. */
static inline void move_bits(bool packing, uint32_t *words, size_t step, size_t at, uint32_t width,
                             uint32_t *field)
{
    uint32_t *word = words + at / 32 * step;
    const uint64_t mask = (UINT64_C(1) << width) - 1;
    const bool straddles = at % 32 + width > 32;
    if (packing) {
        const uint64_t bits = (*field & mask) << at % 32;
        *word |= (uint32_t) bits;
        if (straddles)
            word[step] |= (uint32_t) (bits >> 32);
    } else {
        const uint64_t bits = *word | (straddles ? (uint64_t) word[step] << 32 : 0);
        *field = (uint32_t) (bits >> at % 32 & mask);
    }
}

/* Copies `count` fields of `width` bits to or from a record, `pitch` bits apart from bit `at`. */
static inline void move_fields(bool packing, uint32_t *record, size_t at, size_t pitch,
                               uint32_t width, uint8_t *fields, size_t count)
{
    for (size_t i = 0; i < count && width > 0; i++) {
        uint32_t field = fields[i];
        move_bits(packing, record, 1, at + i * pitch, width, &field);
        fields[i] = (uint8_t) field;
    }
}

static void move_record(bool packing, const struct layout *layout, struct qmat_fields *fields,
                        size_t unit, uint32_t *record)
{
    const struct qmat_format *format = layout->format;
    const uint32_t bits = format->code_bits;
    const size_t codes = layout->signs_at / bits;
    const size_t nudges = layout->scales_at - layout->nudges_at;
    const size_t groups = UNIT_WEIGHTS / format->group_weights;

    move_fields(packing, record, 0, bits, MIN(bits, 8), fields->code + unit * codes, codes);
    if (bits > 8)
        move_fields(packing, record, 8, bits, bits - 8, fields->code_high + unit * codes, codes);
    move_fields(packing, record, layout->signs_at, format->sign_bits, format->sign_bits,
                fields->sign + unit * UNIT_WEIGHTS / 8, UNIT_WEIGHTS / 8);
    move_fields(packing, record, layout->nudges_at, 1, 1, fields->nudge + unit * nudges, nudges);
    move_fields(packing, record, layout->scales_at, format->scale_bits, format->scale_bits,
                fields->scale + unit * groups, groups);
    move_fields(packing, record, layout->mins_at, format->min_bits, format->min_bits,
                fields->min + unit * groups, groups);
}

/* Copies up to four bytes, at any alignment, to or from bit `at` of the row. */
static inline void move_piece(const struct row *row, size_t at, void *piece, size_t bytes)
{
    uint32_t field = 0;
    if (row->packing)
        memcpy(&field, piece, bytes);
    move_bits(row->packing, row->words, BAND_ROWS, at, 8 * (uint32_t) bytes, &field);
    if (!row->packing)
        memcpy(piece, &field, bytes);
}

static void move_bytes(const struct row *row, size_t at, void *bytes, size_t count)
{
    size_t done = 0;
    for (; done + 4 <= count; done += 4)
        move_piece(row, at + 8 * done, (uint8_t *) bytes + done, 4);
    if (done < count)
        move_piece(row, at + 8 * done, (uint8_t *) bytes + done, count - done);
}

/* Copies unit `unit` of the fields to or from unit `number` of the row. */
static void move_unit(const struct row *row, struct qmat_fields *fields, size_t unit, size_t number)
{
    const struct layout *layout = &row->layout;
    const size_t words = layout->record_words;
    uint32_t record[MAX_RECORD_WORDS] = {0};
    if (row->packing)
        move_record(true, layout, fields, unit, record);
    move_bytes(row, 32 * number * words, record, 4 * words);
    move_bytes(row, 32 * (size_t) row->planes.tails_at + number * layout->tail_bits, record + words,
               layout->tail_bits / 8);
    if (!row->packing)
        move_record(false, layout, fields, unit, record);
}

static void move_span(const struct row *row, struct qmat_fields *fields, size_t first, size_t units)
{
    const struct qmat_format *format = row->layout.format;
    const size_t first_block = first / row->layout.block_units;
    for (size_t unit = 0; unit < units; unit++)
        move_unit(row, fields, unit, first + unit);
    for (size_t i = 0; i < units / row->layout.block_units; i++)
        move_bytes(row,
                   32 * (size_t) row->planes.halves_at + 16 * (first_block + i) * format->halves,
                   fields->half[i], 2 * (size_t) format->halves);
    if (format->family == QMAT_FAMILY_TERNARY)
        move_bytes(row, 32 * first_block * TERNARY_WORDS, fields->code,
                   sizeof(uint32_t) * TERNARY_WORDS);
}

static size_t bytes_of(const struct row *row, size_t weights)
{
    const struct qmat_type_info *type = row->layout.format->info;
    return weights / type->block_weights * type->block_bytes;
}

static void move_quantized(const struct row *row, size_t k, uint8_t *blocks)
{
    for (size_t first = 0; first < k; first += QMAT_SPAN) {
        const size_t count = MIN(k - first, QMAT_SPAN);
        struct qmat_fields fields = {0};
        if (row->packing)
            qmat_format_split(row->layout.format, blocks + bytes_of(row, first), count, &fields);
        move_span(row, &fields, first / UNIT_WEIGHTS, count / UNIT_WEIGHTS);
        if (!row->packing)
            qmat_format_join(row->layout.format, &fields, count, blocks + bytes_of(row, first));
    }
}

static void move_band(bool packing, enum qmat_type type, size_t k, uint32_t rows, uint8_t *blocks,
                      uint32_t *band)
{
    struct row row = {.packing = packing, .layout = layout_of(type), .words = band};
    row.planes = planes_of(&row.layout, k);
    for (; row.words < band + rows; row.words++, blocks += bytes_of(&row, k)) {
        if (stores_floats(row.layout.format))
            move_bytes(&row, 0, blocks, bytes_of(&row, k));
        else
            move_quantized(&row, k, blocks);
    }
}

void planes_pack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *blocks,
                 void *band)
{
    move_band(true, impl->type, k, rows, (void *) blocks, band);
}

void planes_unpack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *band,
                   void *blocks)
{
    move_band(false, impl->type, k, rows, blocks, (void *) band);
}
