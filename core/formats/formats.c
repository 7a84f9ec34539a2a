/* Every weight format: one function that says where a block keeps its fields, and one table row
 * that says what they mean. The layouts are those of ggml and its gguf Python package. */
#include "formats.h"
#include "block.h"
#include "codebooks.h"

static void q4_0(const struct block *b)
{
    half(b, b->d, 0);
    plane(b, b->code, 32, 2, 4, 16, 0);
}

static void q4_1(const struct block *b)
{
    half(b, b->d, 0);
    half(b, b->dmin, 2);
    plane(b, b->code, 32, 4, 4, 16, 0);
}

static void q5_0(const struct block *b)
{
    half(b, b->d, 0);
    plane(b, b->code, 32, 6, 4, 16, 0);
    plane(b, b->code, 32, 2, 1, 1, 4);
}

static void q5_1(const struct block *b)
{
    half(b, b->d, 0);
    half(b, b->dmin, 2);
    plane(b, b->code, 32, 8, 4, 16, 0);
    plane(b, b->code, 32, 4, 1, 1, 4);
}

static void q8_0(const struct block *b)
{
    half(b, b->d, 0);
    signed_bytes(b, b->code, 32, 2);
}

static void q2_0(const struct block *b)
{
    half(b, b->d, 0);
    plane(b, b->code, 64, 2, 2, 1, 0);
}

static void q1_0(const struct block *b)
{
    half(b, b->d, 0);
    whole_bytes(b, b->code, 16, 2);
}

static void q2_k(const struct block *b)
{
    spaced(b, b->scale, 16, 0, 0, 8, 4, 0);
    spaced(b, b->min, 16, 0, 4, 8, 4, 0);
    plane(b, b->code, 256, 16, 2, 32, 0);
    half(b, b->d, 80);
    half(b, b->dmin, 82);
}

static void q3_k(const struct block *b)
{
    plane(b, b->code, 256, 32, 2, 32, 0);
    plane(b, b->code, 256, 0, 1, 32, 2);
    plane(b, b->scale, 16, 96, 4, 8, 0);
    plane(b, b->scale, 16, 104, 2, 4, 4);
    half(b, b->d, 108);
}

/* The first 16 bytes of q4_K and q5_K: eight scales and eight minima of 6 bits. */
static void k_header(const struct block *b)
{
    half(b, b->d, 0);
    half(b, b->dmin, 2);
    spaced(b, b->scale, 4, 4, 0, 8, 6, 0);
    spaced(b, b->min, 4, 8, 0, 8, 6, 0);
    spaced(b, b->scale + 4, 4, 12, 0, 8, 4, 0);
    spaced(b, b->min + 4, 4, 12, 4, 8, 4, 0);
    spaced(b, b->scale + 4, 4, 4, 6, 8, 2, 4);
    spaced(b, b->min + 4, 4, 8, 6, 8, 2, 4);
}

static void q4_k(const struct block *b)
{
    k_header(b);
    plane(b, b->code, 256, 16, 4, 32, 0);
}

static void q5_k(const struct block *b)
{
    k_header(b);
    plane(b, b->code, 256, 48, 4, 32, 0);
    plane(b, b->code, 256, 16, 1, 32, 4);
}

static void q6_k(const struct block *b)
{
    plane(b, b->code, 256, 0, 4, 64, 0);
    plane(b, b->code, 256, 128, 2, 32, 4);
    signed_bytes(b, b->scale, 16, 192);
    half(b, b->d, 208);
}

static void tq1_0(const struct block *b)
{
    whole_bytes(b, b->code, 52, 0);
    half(b, b->d, 52);
}

static void tq2_0(const struct block *b)
{
    plane(b, b->code, 256, 0, 2, 32, 0);
    half(b, b->d, 64);
}

static void mxfp4(const struct block *b)
{
    whole_bytes(b, b->scale, 1, 0);
    plane(b, b->code, 32, 1, 4, 16, 0);
}

static void nvfp4(const struct block *b)
{
    whole_bytes(b, b->scale, 4, 0);
    plane(b, b->code, 64, 4, 4, 8, 0);
}

static void iq4_xs(const struct block *b)
{
    half(b, b->d, 0);
    plane(b, b->scale, 8, 4, 4, 1, 0);
    plane(b, b->scale, 8, 2, 2, 1, 4);
    plane(b, b->code, 256, 8, 4, 16, 0);
}

static void iq2_xxs(const struct block *b)
{
    half(b, b->d, 0);
    for (size_t i = 0; i < 8; i++) {
        whole_bytes(b, b->code + 4 * i, 4, 2 + 8 * i);
        spaced(b, b->sign + 4 * i, 4, 6 + 8 * i, 0, 7, 7, 0);
    }
    spaced(b, b->scale, 8, 6, 28, 64, 4, 0);
}

static void iq2_xs(const struct block *b)
{
    half(b, b->d, 0);
    spaced(b, b->code, 32, 2, 0, 16, 8, 0);
    spaced(b, b->code_high, 32, 2, 8, 16, 1, 0);
    spaced(b, b->sign, 32, 2, 9, 16, 7, 0);
    plane(b, b->scale, 16, 66, 4, 1, 0);
}

static void iq2_s(const struct block *b)
{
    half(b, b->d, 0);
    whole_bytes(b, b->code, 32, 2);
    whole_bytes(b, b->sign, 32, 34);
    plane(b, b->code_high, 32, 66, 2, 1, 0);
    plane(b, b->scale, 16, 74, 4, 1, 0);
}

static void iq3_xxs(const struct block *b)
{
    half(b, b->d, 0);
    whole_bytes(b, b->code, 64, 2);
    for (size_t i = 0; i < 8; i++)
        spaced(b, b->sign + 4 * i, 4, 66 + 4 * i, 0, 7, 7, 0);
    spaced(b, b->scale, 8, 66, 28, 32, 4, 0);
}

static void iq3_s(const struct block *b)
{
    half(b, b->d, 0);
    whole_bytes(b, b->code, 64, 2);
    plane(b, b->code_high, 64, 66, 1, 1, 0);
    whole_bytes(b, b->sign, 32, 74);
    plane(b, b->scale, 8, 106, 4, 1, 0);
}

static void iq1_s(const struct block *b)
{
    half(b, b->d, 0);
    whole_bytes(b, b->code, 32, 2);
    for (size_t i = 0; i < 8; i++)
        spaced(b, b->code_high + 4 * i, 4, 34 + 2 * i, 0, 3, 3, 0);
    spaced(b, b->scale, 8, 34, 12, 16, 3, 0);
    spaced(b, b->nudge, 8, 34, 15, 16, 1, 0);
}

static void iq1_m(const struct block *b)
{
    whole_bytes(b, b->code, 32, 0);
    spaced(b, b->code_high, 32, 32, 0, 4, 3, 0);
    spaced(b, b->nudge, 32, 32, 3, 4, 1, 0);
    for (size_t i = 0; i < 4; i++)
        spaced(b, b->scale + 4 * i, 4, 48 + 2 * i, 0, 3, 3, 0);
    /* The nibbles of d top the four words of scales. */
    spaced(b, b->d, 2, 48, 12, 32, 4, 0);
    spaced(b, b->d, 2, 50, 12, 32, 4, 4);
}

#define FORMAT(TYPE, name, weights, bytes, ...)                                                 \
    {                                                                                           \
        .size = sizeof(struct qmat_format),                                                     \
        .info = &(const struct qmat_type_info){sizeof(struct qmat_type_info), QMAT_TYPE_##TYPE, \
                                               name, weights, bytes},                           \
        __VA_ARGS__                                                                             \
    }
#define FLOAT .family = QMAT_FAMILY_FLOAT
/* Older programs divide by the group of any family but FLOAT. */
#define FP8 .family = QMAT_FAMILY_FP8, .code_bits = 8, .group_weights = 32
#define LINEAR(bits, zero_) .family = QMAT_FAMILY_LINEAR, .code_bits = (bits), .zero = (zero_)
#define LOOKUP(book) .family = QMAT_FAMILY_LOOKUP, .code_bits = 4, .table = qmat_codebook_##book
#define GRID(book, bits, width)                                             \
    .family = QMAT_FAMILY_GRID, .code_bits = (bits), .grid_width = (width), \
    .table = qmat_codebook_##book
#define TERNARY .family = QMAT_FAMILY_TERNARY, .code_bits = 8, .zero = 1
/* d alone is the scale. */
#define ONE_SCALE(halves_) .halves = (halves_), .group_weights = 32, .scale_base = 1
#define SCALES(halves_, group, bits, step, base)                                               \
    .halves = (halves_), .group_weights = (group), .scale_bits = (bits), .scale_step = (step), \
    .scale_base = (base)
/* The fp4 table holds twice each value, to keep it whole. */
#define FP4_SCALES(KIND, group) SCALES(0, group, 8, 0.5F, 0), .scale_kind = QMAT_SCALE_##KIND

static const struct format_row {
    struct qmat_format format; /* first, so that a format leads back to its row */
    void (*layout)(const struct block *b);
} rows[] = {
    /* clang-format off */
    {FORMAT(F32,     "f32",     1,   4,   FLOAT), NULL},
    {FORMAT(F16,     "f16",     1,   2,   FLOAT), NULL},
    {FORMAT(BF16,    "bf16",    1,   2,   FLOAT), NULL},
    {FORMAT(Q4_0,    "q4_0",    32,  18,  LINEAR(4, 8),   ONE_SCALE(1)), q4_0},
    {FORMAT(Q4_1,    "q4_1",    32,  20,  LINEAR(4, 0),   ONE_SCALE(2)), q4_1},
    {FORMAT(Q5_0,    "q5_0",    32,  22,  LINEAR(5, 16),  ONE_SCALE(1)), q5_0},
    {FORMAT(Q5_1,    "q5_1",    32,  24,  LINEAR(5, 0),   ONE_SCALE(2)), q5_1},
    {FORMAT(Q8_0,    "q8_0",    32,  34,  LINEAR(8, 128), ONE_SCALE(1)), q8_0},
    {FORMAT(MXFP4,   "mxfp4",   32,  17,  LOOKUP(fp4),    FP4_SCALES(E8M0, 32)), mxfp4},
    {FORMAT(Q2_K,    "q2_K",    256, 84,  LINEAR(2, 0),   SCALES(2, 16, 4, 1, 0), .min_bits = 4), q2_k},
    {FORMAT(Q3_K,    "q3_K",    256, 110, LINEAR(3, 4),   SCALES(1, 16, 6, 1, -32)), q3_k},
    {FORMAT(Q4_K,    "q4_K",    256, 144, LINEAR(4, 0),   SCALES(2, 32, 6, 1, 0), .min_bits = 6), q4_k},
    {FORMAT(Q5_K,    "q5_K",    256, 176, LINEAR(5, 0),   SCALES(2, 32, 6, 1, 0), .min_bits = 6), q5_k},
    {FORMAT(Q6_K,    "q6_K",    256, 210, LINEAR(6, 32),  SCALES(1, 16, 8, 1, -128)), q6_k},
    {FORMAT(IQ1_S,   "iq1_s",   256, 50,  GRID(iq1, 11, 8),    SCALES(1, 32, 3, 0.25F, 0.125F), .nudge_weights = 32), iq1_s},
    {FORMAT(IQ1_M,   "iq1_m",   256, 56,  GRID(iq1, 11, 8),    SCALES(1, 16, 3, 0.25F, 0.125F), .nudge_weights = 8), iq1_m},
    {FORMAT(IQ2_XXS, "iq2_xxs", 256, 66,  GRID(iq2_xxs, 8, 8), SCALES(1, 32, 4, 0.25F, 0.125F), .sign_bits = 7), iq2_xxs},
    {FORMAT(IQ2_XS,  "iq2_xs",  256, 74,  GRID(iq2_xs, 9, 8),  SCALES(1, 16, 4, 0.25F, 0.125F), .sign_bits = 7), iq2_xs},
    {FORMAT(IQ2_S,   "iq2_s",   256, 82,  GRID(iq2_s, 10, 8),  SCALES(1, 16, 4, 0.25F, 0.125F), .sign_bits = 8), iq2_s},
    {FORMAT(IQ3_XXS, "iq3_xxs", 256, 98,  GRID(iq3_xxs, 8, 4), SCALES(1, 32, 4, 0.5F, 0.25F), .sign_bits = 7), iq3_xxs},
    {FORMAT(IQ3_S,   "iq3_s",   256, 110, GRID(iq3_s, 9, 4),   SCALES(1, 32, 4, 2, 1), .sign_bits = 8), iq3_s},
    {FORMAT(IQ4_NL,  "iq4_nl",  32,  18,  LOOKUP(iq4),    ONE_SCALE(1)), q4_0},
    {FORMAT(IQ4_XS,  "iq4_xs",  256, 136, LOOKUP(iq4),    SCALES(1, 32, 6, 1, -32)), iq4_xs},
    {FORMAT(TQ1_0,   "tq1_0",   256, 54,  TERNARY,        ONE_SCALE(1)), tq1_0},
    {FORMAT(TQ2_0,   "tq2_0",   256, 66,  LINEAR(2, 1),   ONE_SCALE(1)), tq2_0},
    {FORMAT(NVFP4,   "nvfp4",   64,  36,  LOOKUP(fp4),    FP4_SCALES(UE4M3, 16)), nvfp4},
    {FORMAT(Q1_0,    "q1_0",    128, 18,  GRID(q1, 8, 8), ONE_SCALE(1)), q1_0},
    {FORMAT(Q2_0,    "q2_0",    64,  18,  LINEAR(2, 1),   ONE_SCALE(1)), q2_0},
    {FORMAT(F8_E4M3, "f8_e4m3", 1,   1,   FP8), NULL},
    /* clang-format on */
};

const struct qmat_type_info *qmat_type_at(size_t index)
{
    return index < COUNT(rows) ? rows[index].format.info : NULL;
}

const struct qmat_format *qmat_format_get(enum qmat_type type)
{
    for (size_t i = 0; i < COUNT(rows); i++)
        if (rows[i].format.info->type == type)
            return &rows[i].format;
    return NULL;
}

const struct qmat_type_info *qmat_type_get(enum qmat_type type)
{
    const struct qmat_format *format = qmat_format_get(type);
    return format ? format->info : NULL;
}

enum qmat_status qmat_check_row(enum qmat_type type, uint64_t k)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    if (!info)
        return FAIL(QMAT_UNSUPPORTED, "type %d is not a weight type that qmat knows", (int) type);
    REQUIRE(k % info->block_weights == 0,
            "%" PRIu64 " weights are not a whole number of %s blocks of %" PRIu32, k, info->name,
            info->block_weights);
    return QMAT_OK;
}

/* Writes only to the blocks when joining, and only to the fields when splitting. */
static void walk(const struct qmat_format *format, const void *blocks, size_t count,
                 const struct qmat_fields *span, bool joining)
{
    const size_t weights = format->info->block_weights;
    const size_t codes = format->grid_width ? weights / format->grid_width : weights;
    const size_t groups = weights / format->group_weights;
    const size_t nudges = format->nudge_weights ? weights / format->nudge_weights : 0;
    struct qmat_fields *fields = (struct qmat_fields *) span;
    if (format->family == QMAT_FAMILY_FP8) {
        whole_bytes(&(struct block){joining, .bytes = (uint8_t *) blocks}, fields->code, count, 0);
        return;
    }

    for (size_t i = 0; i * weights < count; i++) {
        const struct block block = {
            .joining = joining,
            .bytes = (uint8_t *) blocks + i * format->info->block_bytes,
            .code = fields->code + i * codes,
            .code_high = fields->code_high + (format->grid_width ? i * codes : 0),
            .sign = fields->sign + i * weights / 8,
            .nudge = fields->nudge + i * nudges,
            .scale = fields->scale + i * groups,
            .min = fields->min + i * groups,
            .d = fields->half[i][0],
            .dmin = fields->half[i][1],
        };
        ((const struct format_row *) format)->layout(&block);
    }
}

void qmat_format_split(const struct qmat_format *format, const void *blocks, size_t count,
                       struct qmat_fields *fields)
{
    walk(format, blocks, count, fields, false);
    if (format->sign_bits == 7)
        for (size_t i = 0; i < count / 8; i++)
            fields->sign[i] |= (uint8_t) (__builtin_parity(fields->sign[i]) << 7);
}

void qmat_format_join(const struct qmat_format *format, const struct qmat_fields *fields,
                      size_t count, void *blocks)
{
    memset(blocks, 0, row_bytes(format->info, count));
    walk(format, blocks, count, fields, true);
}
