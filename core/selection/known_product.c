/* Computes a product of any shape, at little cost to the host. A few distinct rows and tokens
 * repeat through the operands, and the device does the repeating. Every element of the result is
 * compared.
 */
#include "known_product.h"
#include "core/common/error_bound.h"
#include "core/common/families.h"
#include "core/list/list.h"
#include "core/tuning/tuning.h"
#include "select.h"
#include "verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The periods are prime, so that they match no tile. Long rows take the shorter ones. */
#define MOST_ROWS 41
#define MOST_TOKENS 11
#define FEW_ROWS 7
#define FEW_TOKENS 3
#define SHORT_K 1024

/* The error of so few rows scatters about that of a whole vector. */
#define MARGIN 2

enum role {
    W,
    X,
    Y,
    IDS,
    ROLES,
};

/* An operand is its first `period` bytes, over and over. */
struct operand {
    uint8_t *first;
    uint64_t period, bytes;
    qmat_buffer *buffer;
};

struct run {
    const struct known_product *product;
    const struct qmat_type_info *type;
    uint64_t k, m, vectors;
    uint64_t rows, tokens; /* that are distinct */
    uint64_t band_rows;    /* 0 for rows of GGUF bytes */
    uint8_t *blocks;
    float *x, *w_row, *y;
    double expected[MOST_TOKENS][MOST_ROWS];
    double squares[MOST_TOKENS][MOST_ROWS]; /* of the terms: what expected^2 is on average */
    struct operand operand[ROLES];
    qmat_weights *weights;
    qmat_list *list;
};

/* The high byte of a half of either sign: about 2^-7, or else from 2^-15 to 2^-13. */
static uint8_t small_half(bool subnormal, uint32_t *seed)
{
    return (random_byte(seed) & 0x87) | (subnormal ? 0x02 : 0x20);
}

static uint8_t high_byte_of_float(enum qmat_type type, bool subnormal, uint32_t *seed)
{
    if (type == QMAT_TYPE_F8_E4M3)
        return (random_byte(seed) & 0x8f) | (subnormal ? 0 : 0x30);
    if (type == QMAT_TYPE_F16 && subnormal)
        return small_half(true, seed);
    return (random_byte(seed) & 0x81) | (type == QMAT_TYPE_F16 ? 0x3a : 0x3e);
}

/* Random bytes, but for the exponents, which are kept close together. Scales take both signs, so
 * that the weights have no common part for the sums to cancel. */
void qmat_known_blocks(const struct qmat_format *format, size_t count, bool subnormal,
                       uint32_t *seed, uint8_t *blocks)
{
    const struct qmat_type_info *type = format->info;
    const size_t bytes = row_bytes(type, count);
    for (size_t i = 0; i < bytes; i++)
        blocks[i] = random_byte(seed);
    if (stores_floats(format)) {
        for (size_t i = type->block_bytes - 1; i < bytes; i += type->block_bytes)
            blocks[i] = high_byte_of_float(type->type, subnormal, seed);
        return;
    }
    for (size_t first = 0; first < count; first += QMAT_SPAN) {
        uint8_t *span = blocks + row_bytes(type, first);
        const size_t length = MIN(count - first, QMAT_SPAN);
        struct qmat_fields fields = {0};
        qmat_format_split(format, span, length, &fields);
        for (size_t i = 0; i < COUNT(fields.half); i++)
            fields.half[i][0][1] = fields.half[i][1][1] = small_half(subnormal, seed);
        for (size_t i = 0; i < COUNT(fields.scale); i++) {
            if (format->scale_kind == QMAT_SCALE_E8M0)
                fields.scale[i] = (fields.scale[i] & 3) | 124;
            else if (format->scale_kind == QMAT_SCALE_UE4M3)
                fields.scale[i] = (fields.scale[i] & 15) | (subnormal ? 0 : 0x30);
        }
        qmat_format_join(format, &fields, length, span);
    }
}

/* Activations have either sign and a magnitude from 1/2 to 2. Those of f32 use all their bits, so
 * that precision exact cannot get by with halves. */
static enum qmat_status make_tokens(const struct run *run, uint32_t *seed)
{
    const enum qmat_type type = run->product->x_type;
    const size_t size = qmat_type_get(type)->block_bytes;
    const struct operand *x = &run->operand[X];
    for (size_t i = 0; i < x->period; i++)
        x->first[i] = random_byte(seed);
    for (uint8_t *high = x->first + size - 1; high < x->first + x->period; high += size)
        *high = type == QMAT_TYPE_F16 ? (*high & 0x87) | 0x38 : (*high & 0x80) | 0x3f;
    return qmat_decode(type, x->first, run->tokens * run->k, run->x);
}

static enum qmat_status compute_expected(struct run *run)
{
    for (size_t i = 0; i < run->rows; i++) {
        const uint8_t *row = run->blocks + i * row_bytes(run->type, run->k);
        TRY(qmat_decode(run->type->type, row, run->k, run->w_row));
        for (size_t j = 0; j < run->tokens; j++) {
            double sum = 0, squares = 0;
            for (size_t l = 0; l < run->k; l++) {
                const double term = (double) run->w_row[l] * run->x[j * run->k + l];
                sum += term;
                squares += term * term;
            }
            run->expected[j][i] = sum;
            run->squares[j][i] = squares;
        }
    }
    return QMAT_OK;
}

static uint64_t band_rows_of(const struct known_product *product)
{
    return product->kind == QMAT_OP_MUL_MAT_PLAIN ? 0 : product->holder->impl.band_rows;
}

static uint64_t band_bytes_of(const struct known_product *product)
{
    const struct qmat_impl *impl = &product->holder->impl;
    return band_rows_of(product) ? impl->band_bytes(impl, product->w[0])
                                 : row_bytes(qmat_type_get(impl->type), product->w[0]);
}

uint64_t qmat_known_matrix_bytes(const struct known_product *product)
{
    return howmany(product->w[1], MAX(band_rows_of(product), 1)) * band_bytes_of(product);
}

/* Which of the distinct rows is row `i` of a matrix. All matrices are the same. */
static size_t row_at(const struct run *run, uint64_t i)
{
    return (run->band_rows ? i % run->band_rows : i) % run->rows;
}

static enum qmat_status allocate(struct run *run)
{
    const struct known_product *product = run->product;
    const uint64_t row = row_bytes(run->type, run->k);
    const uint64_t token = row_bytes(qmat_type_get(product->x_type), run->k);
    const uint64_t experts = product->kind == QMAT_OP_MUL_MAT_ID ? product->w[2] : 1;
    const uint64_t sizes[ROLES][2] = {
        [W] = {run->band_rows ? band_bytes_of(product) : run->rows * row,
               qmat_known_matrix_bytes(product) * product->w[2] * product->w[3]},
        [X] = {run->tokens * token, run->vectors * token},
        [Y] = {run->m * sizeof(float), run->vectors * run->m * sizeof(float)},
        [IDS] = {MIN(experts, run->vectors) * sizeof(int32_t), run->vectors * sizeof(int32_t)},
    };
    for (size_t role = 0; role < ROLES; role++) {
        struct operand *operand = &run->operand[role];
        *operand =
            (struct operand){calloc(sizes[role][0], 1), sizes[role][0], sizes[role][1], NULL};
        if (!operand->first)
            return NO_MEMORY();
        TRY(qmat_buffer_create(product->device, operand->bytes, &operand->buffer));
    }
    run->blocks = malloc(MAX(run->rows, run->band_rows) * row);
    run->x = malloc(run->tokens * run->k * sizeof(float));
    run->w_row = malloc(run->k * sizeof(float));
    run->y = malloc(run->operand[Y].bytes);
    return run->blocks && run->x && run->w_row && run->y ? QMAT_OK : NO_MEMORY();
}

static enum qmat_status make_operands(struct run *run)
{
    const struct qmat_impl *impl = &run->product->holder->impl;
    const uint64_t row = row_bytes(run->type, run->k);
    uint32_t seed = 1;
    qmat_known_blocks(qmat_format_get(impl->type), run->rows * run->k, run->product->subnormal,
                      &seed, run->blocks);
    TRY(make_tokens(run, &seed));
    for (uint64_t i = run->rows; i < run->band_rows; i++)
        memcpy(run->blocks + i * row, run->blocks + row_at(run, i) * row, row);
    if (run->band_rows)
        impl->pack(impl, run->k, (uint32_t) MIN(run->band_rows, run->m), run->blocks,
                   run->operand[W].first);
    else
        memcpy(run->operand[W].first, run->blocks, run->operand[W].period);
    memset(run->operand[Y].first, 0xff, run->operand[Y].period);
    for (int32_t id = 0; id * sizeof id < run->operand[IDS].period; id++)
        memcpy(run->operand[IDS].first + id * sizeof id, &id, sizeof id);
    return QMAT_OK;
}

/* Fills a buffer up to `end` with copies of its first `filled` bytes. */
static enum qmat_status repeat(qmat_list *list, qmat_buffer *buffer, uint64_t filled, uint64_t end)
{
    for (; filled < end; filled *= 2)
        TRY(qmat_list_copy(list, buffer, filled, buffer, 0, MIN(filled, end - filled)));
    return QMAT_OK;
}

static enum qmat_status record_operands(const struct run *run)
{
    const uint64_t matrix = qmat_known_matrix_bytes(run->product);
    for (const struct operand *it = run->operand; it < run->operand + ROLES; it++) {
        TRY(qmat_list_write(run->list, it->buffer, 0, it->first, it->period));
        TRY(repeat(run->list, it->buffer, it->period, it == &run->operand[W] ? matrix : it->bytes));
    }
    return repeat(run->list, run->operand[W].buffer, matrix, run->operand[W].bytes);
}

/* Not through the host API, which would select an implementation and so come back here. */
static enum qmat_status record_product(struct run *run)
{
    const struct known_product *product = run->product;
    const uint64_t *w = product->w, *y = product->y;
    struct qmat_tensor tensors[ROLES] = {
        [W] = {.type = run->type->type, .shape = {w[0], w[1], w[2], w[3]}},
        [X] = {.type = product->x_type, .shape = {w[0], y[1], y[2], y[3]}},
        [Y] = {.type = QMAT_TYPE_F32, .shape = {y[0], y[1], y[2], y[3]}},
        [IDS] = {.type = QMAT_TYPE_I32, .shape = {y[1], y[2], y[3], 1}},
    };
    const bool packed = product->kind != QMAT_OP_MUL_MAT_PLAIN;
    struct qmat_operand operands[ROLES] = {
        [W] = {sizeof *operands, .type = run->type->type, .shape = {w[0], w[1], w[2], w[3]}}};
    struct access accesses[ROLES] = {
        [W] = {run->operand[W].buffer->memory, 0, run->operand[W].bytes, false}};
    for (size_t role = packed ? X : W; role < ROLES; role++) {
        tensors[role].size = sizeof *tensors;
        tensors[role].dims = QMAT_MAX_DIMS;
        tensors[role].buffer = run->operand[role].buffer;
        TRY(qmat_import_tensor("an operand", product->device, &tensors[role], 0, &operands[role],
                               &accesses[role]));
    }
    accesses[Y].writes = true;
    if (packed) {
        TRY(qmat_weights_allocate(product->device, product->holder, w, run->operand[W].buffer, 0,
                                  &run->weights));
        TRY(qmat_weights_mark_written(run->weights, 0, w[1] * w[2] * w[3]));
    }
    const struct qmat_op *op =
        QMAT_PARAMS(qmat_op, .kind = product->kind, .precision = product->precision,
                    .w = &operands[W], .x = &operands[X], .y = &operands[Y],
                    .ids = product->kind == QMAT_OP_MUL_MAT_ID ? &operands[IDS] : NULL,
                    .steering = &(struct qmat_steering){.tuned = product->tuned});
    const struct selected_op selected = {op, run->weights, product->offer};
    if (offer_is_partial(product->offer) && !qmat_accepts_slices(product->device, &selected))
        return QMAT_UNSUPPORTED;
    return qmat_list_record(run->list, &selected, accesses, ROLES);
}

static const char *kind_name(enum qmat_op_kind kind)
{
    return kind == QMAT_OP_MUL_MAT      ? "mul_mat"
           : kind == QMAT_OP_MUL_MAT_ID ? "mul_mat_id"
                                        : "mul_mat_plain";
}

/* Rows are judged a period at a time, so that one wrong element is not lost among many. */
static bool is_right(const struct run *run, uint64_t vector)
{
    static const char *const precisions[] = {"fast", "default", "exact"};
    const struct known_product *product = run->product;
    const double bound = MARGIN * mul_mat_error_bound(run->type->type, product->precision);
    const double *expected = run->expected[vector % run->tokens];
    const float *y = run->y + vector * run->m;
    double squares = 0;
    for (size_t i = 0; i < run->rows; i++)
        squares += run->squares[vector % run->tokens][i];
    const uint64_t band_rows = run->band_rows ? run->band_rows : run->m;
    for (uint64_t first = 0, count; first < run->m; first += count) {
        count = MIN(MIN(run->rows, band_rows - first % band_rows), run->m - first);
        double error = 0;
        size_t worst = 0;
        for (size_t i = 0; i < count; i++)
            error += (y[first + i] - expected[i]) * (y[first + i] - expected[i]);
        if (error <= bound * bound * squares)
            continue;
        for (size_t i = 1; i < count && !isnan(y[first + worst]); i++)
            worst = fabs(y[first + i] - expected[i]) <= fabs(y[first + worst] - expected[worst])
                        ? worst
                        : i;
        qmat_fail(QMAT_OK,
                  "the result was wrong: at m=%" PRIu64 " n=%" PRIu64 " k=%" PRIu64 ", row %" PRIu64
                  " of token %" PRIu64 " is %.7g, not %.7g (%s, precision %s)",
                  run->m, run->vectors, run->k, first + worst, vector, y[first + worst],
                  expected[worst], kind_name(product->kind), precisions[product->precision + 1]);
        return false;
    }
    return true;
}

static enum qmat_status compute(struct run *run, bool *right)
{
    TRY(allocate(run));
    TRY(make_operands(run));
    TRY(compute_expected(run));
    TRY(qmat_list_create(run->product->device, &run->list));
    TRY(record_operands(run));
    TRY(record_product(run));
    TRY(qmat_list_submit(run->list));
    TRY(qmat_list_wait(run->list, QMAT_FOREVER));
    TRY(qmat_buffer_read(run->operand[Y].buffer, 0, run->y, run->operand[Y].bytes));
    *right = true;
    for (uint64_t vector = 0; vector < run->vectors && *right; vector++)
        *right = is_right(run, vector);
    return QMAT_OK;
}

enum qmat_status qmat_run_known_product(const struct known_product *product, bool *right)
{
    if (qmat_known_matrix_bytes(product) == 0)
        return FAIL(QMAT_UNSUPPORTED, "it does not take rows of %" PRIu64, product->w[0]);
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return NO_MEMORY();
    const bool is_short = product->w[0] <= SHORT_K;
    run->product = product;
    run->type = qmat_type_get(product->offer->impl.type);
    run->k = product->w[0];
    run->m = product->w[1];
    run->vectors = product->y[1] * product->y[2] * product->y[3];
    run->band_rows = band_rows_of(product);
    run->rows = MIN(is_short ? MOST_ROWS : FEW_ROWS, run->m);
    run->tokens = MIN(is_short ? MOST_TOKENS : FEW_TOKENS, run->vectors);
    const enum qmat_status status = compute(run, right);

    qmat_list_destroy(run->list);
    qmat_weights_destroy(run->weights);
    for (size_t role = 0; role < ROLES; role++) {
        qmat_buffer_destroy(run->operand[role].buffer);
        free(run->operand[role].first);
    }
    free(run->blocks);
    free(run->x);
    free(run->w_row);
    free(run->y);
    free(run);
    return status;
}
