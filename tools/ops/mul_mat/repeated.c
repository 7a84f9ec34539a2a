#include "repeated.h"

#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Primes, so that an index that wraps at a power of two, or misses by some tiles, finds other
 * data. */
#define PERIOD_ROWS 131
#define PERIOD_TOKENS 13
#define EXPERT_STEP 37

/* Large enough for the core to pack on many threads. */
#define UPLOAD_BYTES (96 << 20)

/* The weights of a case, at one precision. `period` holds the rows that they repeat. */
struct repeated_layer {
    struct check *check;
    uint64_t k, m, experts; /* 0 experts for mul_mat */
    struct matrices period;
    enum qmat_precision precision;
    qmat_weights *weights;
};

/* One op on those weights. `period` is the small problem that it repeats. */
struct repeated_product {
    const struct repeated_layer *layer;
    uint64_t n;
    uint64_t group; /* tokens that are uploaded and read back together: one period, or n if less */
    struct problem period;
    qmat_buffer *x, *y, *ids;
    qmat_list *list;
};

uint64_t repeated_bytes(const void *params, enum qmat_type type)
{
    const struct product_case *spec = params;
    return type_bytes(type, spec->k[0]) * spec->m[0] * MAX(spec->experts, 1) +
           (spec->k[0] + spec->m[0]) * spec->n[0] * sizeof(float);
}

static qmat_weights *create_weights(const struct repeated_layer *layer, uint64_t m)
{
    const struct matrices w = {layer->period.type, {layer->k, m, MAX(layer->experts, 1), 1}, NULL};
    return check_upload(layer->check, &w, layer->experts ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT,
                        layer->precision);
}

/* Packing takes most of the time, so the weights of a stricter precision are kept if the same
 * kernels would serve this one. */
static bool can_keep_weights(const struct repeated_layer *layer)
{
    qmat_weights *sample = layer->weights ? create_weights(layer, 1) : NULL;
    const struct qmat_weights_info *wanted = qmat_weights_get_info(sample);
    const struct qmat_weights_info *kept = qmat_weights_get_info(layer->weights);
    bool same = wanted && strcmp(wanted->plugin, kept->plugin) == 0 &&
                strcmp(wanted->kernels, kept->kernels) == 0;
    qmat_weights_destroy(sample);
    return same;
}

static bool upload(struct repeated_layer *layer)
{
    qmat_weights_destroy(layer->weights);
    layer->weights = create_weights(layer, layer->m);
    uint64_t period_bytes = matrices_bytes(&layer->period);
    uint64_t periods = howmany(UPLOAD_BYTES, period_bytes);
    uint8_t *blocks = must_alloc(periods, period_bytes);
    for (uint64_t i = 0; i < periods; i++)
        memcpy(blocks + i * period_bytes, layer->period.blocks, period_bytes);

    uint64_t rows = layer->m * MAX(layer->experts, 1);
    uint64_t chunk = periods * PERIOD_ROWS;
    bool ok = layer->weights;
    for (uint64_t row = 0; ok && row < rows; row += chunk)
        ok = check_ok(layer->check,
                      qmat_weights_write(layer->weights, row, MIN(chunk, rows - row), blocks));
    free(blocks);
    return ok;
}

/* Tokens take experts from the last one down, since high offsets are the ones that overflow. */
static uint64_t expert_of(const struct repeated_layer *layer, uint64_t token)
{
    return layer->experts ? layer->experts - 1 - token * EXPERT_STEP % layer->experts : 0;
}

static bool create_filled(const struct repeated_product *product, uint64_t length,
                          const void *group, qmat_buffer **buffer)
{
    struct check *check = product->layer->check;
    uint64_t token_bytes = length * sizeof(float);
    bool ok = check_ok(check, qmat_buffer_create(check->device, product->n * token_bytes, buffer));
    for (uint64_t first = 0; ok && first < product->n; first += product->group)
        ok = check_ok(check,
                      qmat_buffer_write(*buffer, first * token_bytes, group,
                                        MIN(product->group, product->n - first) * token_bytes));
    return ok;
}

static bool create_operands(struct repeated_product *product)
{
    const struct repeated_layer *layer = product->layer;
    struct check *check = layer->check;
    float *nans = must_alloc(product->group * layer->m, sizeof *nans);
    memset(nans, 0xff, product->group * layer->m * sizeof *nans);
    int32_t *ids = must_alloc(product->n, sizeof *ids);
    for (uint64_t token = 0; token < product->n; token++)
        ids[token] = (int32_t) expert_of(layer, token);
    bool ok = create_filled(product, layer->k, product->period.src[SRC_X].data, &product->x) &&
              create_filled(product, layer->m, nans, &product->y) &&
              check_ok(check, qmat_buffer_create(check->device, product->n * sizeof *ids,
                                                 &product->ids)) &&
              check_ok(check, qmat_buffer_write(product->ids, 0, ids, product->n * sizeof *ids));
    free(ids);
    free(nans);
    return ok;
}

#define DENSE(BUFFER, TYPE, ...) \
    QMAT_PARAMS(qmat_tensor, .buffer = (BUFFER), .type = (TYPE), .dims = 3, .shape = {__VA_ARGS__})

static enum qmat_status record(const struct repeated_product *product)
{
    const struct repeated_layer *layer = product->layer;
    if (layer->experts)
        return qmat_list_mul_mat_id(
            product->list,
            QMAT_PARAMS(qmat_mul_mat_id, .weights = layer->weights,
                        .x = DENSE(product->x, QMAT_TYPE_F32, layer->k, 1, product->n),
                        .ids = DENSE(product->ids, QMAT_TYPE_I32, 1, product->n, 1),
                        .y = DENSE(product->y, QMAT_TYPE_F32, layer->m, 1, product->n),
                        .precision = layer->precision));
    return qmat_list_mul_mat(
        product->list, QMAT_PARAMS(qmat_mul_mat, .weights = layer->weights,
                                   .x = DENSE(product->x, QMAT_TYPE_F32, layer->k, product->n, 1),
                                   .y = DENSE(product->y, QMAT_TYPE_F32, layer->m, product->n, 1),
                                   .precision = layer->precision));
}

/* Copies a period of rows from `first_row`, of the group of tokens in `y`, to their places in the
 * result of the small problem. */
static void fold(const struct repeated_product *product, const float *y, uint64_t first_token,
                 uint64_t first_row, float *folded)
{
    const struct repeated_layer *layer = product->layer;
    for (uint64_t i = 0; i < product->group; i++) {
        uint64_t token = first_token + i;
        uint64_t phase = (expert_of(layer, token) * layer->m + first_row) % PERIOD_ROWS;
        const float *from = y + i * layer->m + first_row;
        float *to = folded + token % product->group * PERIOD_ROWS;
        memcpy(to + phase, from, (PERIOD_ROWS - phase) * sizeof *to);
        memcpy(to, from + PERIOD_ROWS - phase, phase * sizeof *to);
    }
}

static bool verify_group(const struct repeated_product *product, const struct reference *reference,
                         const float *y, uint64_t first_token)
{
    const struct repeated_layer *layer = product->layer;
    float folded[PERIOD_TOKENS * PERIOD_ROWS];
    for (uint64_t row = 0; row < layer->m; row += PERIOD_ROWS) {
        uint64_t first_row = MIN(row, layer->m - PERIOD_ROWS);
        fold(product, y, first_token, first_row, folded);
        double error = reference_compare(reference, folded).error;
        if (error > mul_mat_error_bound(layer->period.type, layer->precision)) {
            check_fail(layer->check,
                       "%s, m=%" PRIu64 " n=%" PRIu64 " k=%" PRIu64 ": error %.2e in the %d rows"
                       " from %" PRIu64 " of the %" PRIu64 " tokens from %" PRIu64,
                       precision_name(layer->precision), layer->m, product->n, layer->k, error,
                       PERIOD_ROWS, first_row, product->group, first_token);
            return false;
        }
    }
    return true;
}

static void verify(const struct repeated_product *product)
{
    struct reference *reference = product_reference(&product->period, REFERENCE_WHOLE);
    uint64_t token_bytes = product->layer->m * sizeof(float);
    float *y = must_alloc(product->group, token_bytes);
    bool ok = true;
    for (uint64_t token = 0; ok && token < product->n; token += product->group) {
        uint64_t first = MIN(token, product->n - product->group);
        ok = check_ok(product->layer->check, qmat_buffer_read(product->y, first * token_bytes, y,
                                                              product->group * token_bytes)) &&
             verify_group(product, reference, y, first);
    }
    free(y);
    reference_free(reference);
}

static void run_product(const struct repeated_layer *layer, uint64_t n)
{
    struct check *check = layer->check;
    struct repeated_product product = {.layer = layer, .n = n, .group = MIN(n, PERIOD_TOKENS)};
    product.period = problem_mul_mat(&layer->period, product.group, 1, 1, n);
    if (create_operands(&product) &&
        check_ok(check, qmat_list_create(check->device, &product.list)) &&
        check_ok(check, record(&product)) && check_run(check, product.list))
        verify(&product);
    qmat_list_destroy(product.list);
    qmat_buffer_destroy(product.ids);
    qmat_buffer_destroy(product.y);
    qmat_buffer_destroy(product.x);
    problem_free(&product.period);
}

void repeated_check(struct check *check, const void *params)
{
    const struct product_case *spec = params;
    struct repeated_layer layer = {
        .check = check,
        .k = spec->k[0],
        .m = spec->m[0],
        .experts = spec->experts,
        .period = {check->type, {spec->k[0], PERIOD_ROWS, 1, 1}, NULL},
    };
    void *blocks = matrices_generate(&layer.period, 0);
    bool ok = true;
    for (int level = QMAT_PRECISION_EXACT; ok && level >= QMAT_PRECISION_FAST; level--) {
        if (!list_has(&check->precisions, level))
            continue;
        layer.precision = (enum qmat_precision) level;
        ok = can_keep_weights(&layer) || upload(&layer);
        for (size_t i = 0; ok && i < CASE_LIST_MAX && spec->n[i]; i++)
            run_product(&layer, spec->n[i]);
    }
    qmat_weights_destroy(layer.weights);
    free(blocks);
}
