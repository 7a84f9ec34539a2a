#include "blocks.h"

#include "core/common/families.h"
#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct span {
    const struct qmat_format *format;
    uint64_t number;
    size_t count;
    struct qmat_fields fields;
};

static void edit_spans(enum qmat_type type, uint64_t count, void *blocks,
                       void (*edit)(struct span *span, const void *data), const void *data)
{
    for (uint64_t first = 0; first < count; first += QMAT_SPAN) {
        struct span span = {
            .format = qmat_format_get(type),
            .number = first / QMAT_SPAN,
            .count = MIN(QMAT_SPAN, count - first),
        };
        uint8_t *bytes = (uint8_t *) blocks + type_bytes(type, first);
        qmat_format_split(span.format, bytes, span.count, &span.fields);
        edit(&span, data);
        qmat_format_join(span.format, &span.fields, span.count, bytes);
    }
}

static size_t codes_in_span(const struct qmat_format *format)
{
    return format->family == QMAT_FAMILY_GRID ? QMAT_SPAN / format->grid_width : QMAT_SPAN;
}

static void set_code(struct span *span, size_t index, uint64_t code)
{
    code &= (1U << span->format->code_bits) - 1;
    span->fields.code[index] = (uint8_t) code;
    if (span->format->family == QMAT_FAMILY_GRID)
        span->fields.code_high[index] = (uint8_t) (code >> 8);
}

void blocks_every_byte(enum qmat_type type, uint64_t count, void *blocks)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    uint8_t *to = blocks;
    for (uint64_t block = 0; block < count / info->block_weights; block++) {
        /* An odd step goes through all 256 values, in another order for each byte of a block. */
        uint64_t state = block / 256;
        for (uint32_t byte = 0; byte < info->block_bytes; byte++) {
            uint64_t bits = random_next(&state);
            *to++ = (uint8_t) (block * (bits | 1) + (bits >> 8));
        }
    }
}

static void make_decodable(struct span *span, const void *original_blocks)
{
    const struct qmat_format *format = span->format;
    struct qmat_fields original = {0};
    uint64_t offset = type_bytes(format->info->type, span->number * QMAT_SPAN);
    qmat_format_split(format, (const uint8_t *) original_blocks + offset, span->count, &original);
    memcpy(span->fields.half, original.half, sizeof original.half);
    if (format->scale_kind == QMAT_SCALE_E8M0)
        memcpy(span->fields.scale, original.scale, sizeof original.scale);
    if (format->family != QMAT_FAMILY_GRID)
        return;
    /* The extra step from span to span brings an index to other places in the block. */
    size_t codes = codes_in_span(format);
    uint64_t first = span->number * codes;
    for (size_t i = 0; i < codes; i++)
        set_code(span, i, first + i + (first >> format->code_bits));
}

void blocks_every_code(enum qmat_type type, uint64_t count, void *blocks)
{
    if (type == QMAT_TYPE_F8_E4M3) {
        blocks_every_byte(type, count, blocks);
        for (uint8_t *code = blocks; code < (uint8_t *) blocks + count; code++)
            *code &= (*code & 0x7f) == 0x7f ? 0x80 : 0xff; /* but for NaN */
    }
    if (stores_floats(qmat_format_get(type)))
        return;
    uint64_t bytes = type_bytes(type, count);
    void *original = memcpy(must_alloc(bytes, 1), blocks, bytes);
    blocks_every_byte(type, count, blocks);
    edit_spans(type, count, blocks, make_decodable, original);
    free(original);
}

static void set_all_codes(struct span *span, uint64_t code)
{
    for (size_t i = 0; i < codes_in_span(span->format); i++)
        set_code(span, i, code);
}

static void set_all_d(struct span *span, float d)
{
    uint16_t bits = half_from_float(d);
    for (size_t block = 0; block < COUNT_OF(span->fields.half); block++) {
        span->fields.half[block][0][0] = (uint8_t) bits;
        span->fields.half[block][0][1] = (uint8_t) (bits >> 8);
    }
}

/* Infinite unless all values are the same and positive. */
static float constant_weight(const struct span *span)
{
    int8_t values[QMAT_SPAN];
    float scales[QMAT_SPAN / 16];
    float offsets[QMAT_SPAN / 16];
    qmat_format_values(span->format, &span->fields, QMAT_SPAN, values);
    qmat_format_scales(span->format, &span->fields, QMAT_SPAN, scales, offsets);
    bool constant = memcmp(values, values + 1, QMAT_SPAN - 1) == 0;
    return constant && values[0] > 0 && scales[0] > 0 ? scales[0] * (float) values[0] : INFINITY;
}

/* Tries every value of one field, and leaves the one that brings the weights nearest to 1. */
static void choose_field(struct span *span, uint32_t bits,
                         void (*set)(struct span *span, uint64_t value))
{
    uint64_t best = 0;
    float least = INFINITY;
    for (uint64_t value = 0; value < 1U << bits; value++) {
        set(span, value);
        float distance = fabsf(log2f(constant_weight(span)));
        if (distance < least) {
            least = distance;
            best = value;
        }
    }
    set(span, best);
}

static void set_all_scales(struct span *span, uint64_t scale)
{
    memset(span->fields.scale, (int) scale, sizeof span->fields.scale);
}

static void copy_fields(struct span *span, const void *fields)
{
    span->fields = *(const struct qmat_fields *) fields;
}

static void fill_floats(enum qmat_type type, uint64_t count, void *blocks,
                        float (*value_at)(uint64_t index))
{
    for (uint64_t i = 0; i < count; i++)
        floats_encode(type, &(float){value_at(i)}, 1, (uint8_t *) blocks + type_bytes(type, i));
}

static float one(uint64_t index)
{
    (void) index;
    return 1;
}

void blocks_ones(enum qmat_type type, uint64_t count, void *blocks)
{
    if (stores_floats(qmat_format_get(type))) {
        fill_floats(type, count, blocks, one);
        return;
    }
    struct span span = {.format = qmat_format_get(type)};
    set_all_d(&span, 1);
    /* The codes are chosen under some scale that is positive and finite. */
    const uint64_t positive_scale[] = {
        [QMAT_SCALE_INTEGER] = (1U << span.format->scale_bits) - 1,
        [QMAT_SCALE_E8M0] = 128,
        [QMAT_SCALE_UE4M3] = 64,
    };
    set_all_scales(&span, positive_scale[span.format->scale_kind]);
    choose_field(&span, span.format->code_bits, set_all_codes);
    choose_field(&span, span.format->scale_bits, set_all_scales);
    set_all_d(&span, 1 / constant_weight(&span));
    edit_spans(type, count, blocks, copy_fields, &span.fields);
}

/* Where no offset favours one side, each run of 32 weights takes its own. With one side for all,
 * rows of long blocks would be nearly alike, and their relative error would be down to chance. */
static void make_one_sided(struct span *span, const void *data)
{
    (void) data;
    uint64_t state = span->number;
    size_t codes = codes_in_span(span->format);
    bool highest = false;
    for (size_t i = 0; i < codes; i++) {
        if (span->format->halves < 2 && i % (codes * 32 / QMAT_SPAN) == 0)
            highest = random_next(&state) % 2;
        if (random_next(&state) % 16)
            set_code(span, i, highest ? UINT64_MAX : 0);
    }
    for (size_t block = 0; block < COUNT_OF(span->fields.half); block++) {
        uint8_t *bytes = span->fields.half[block][1];
        float dmin = 0;
        qmat_decode(QMAT_TYPE_F16, bytes, 1, &dmin);
        uint16_t bits = half_from_float(dmin / 64);
        bytes[0] = (uint8_t) bits;
        bytes[1] = (uint8_t) (bits >> 8);
    }
}

static float mostly_zero(uint64_t index)
{
    return random_next(&index) % 16 ? 0 : (float) random_between(&index, 0, 0.1);
}

void blocks_one_sided(enum qmat_type type, uint64_t count, void *blocks)
{
    if (stores_floats(qmat_format_get(type)))
        fill_floats(type, count, blocks, mostly_zero);
    else
        edit_spans(type, count, blocks, make_one_sided, NULL);
}

void blocks_huge(enum qmat_type type, uint64_t count, void *blocks)
{
    generate_blocks(type, count, 1e15, 0, blocks);
}

void blocks_tiny(enum qmat_type type, uint64_t count, void *blocks)
{
    generate_blocks(type, count, 1e-15, 0, blocks);
}

void blocks_small_and_varied(enum qmat_type type, uint64_t count, void *blocks)
{
    uint64_t state = 0;
    for (uint64_t first = 0; first < count; first += QMAT_SPAN) {
        double rms = GENERATE_DEFAULT_RMS * pow(10, random_between(&state, -2, 0));
        generate_blocks(type, MIN(QMAT_SPAN, count - first), rms, first,
                        (uint8_t *) blocks + type_bytes(type, first));
    }
}
