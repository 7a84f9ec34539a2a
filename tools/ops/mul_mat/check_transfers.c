/* Copies in a list, from, to and within the device: their bytes, and their order. */
#include "cases.h"

#include "tools/check/transfers.h"
#include "tools/harness/util.h"

#include <stdlib.h>

static void any_order(struct check *check, uint64_t seed)
{
    check_note_selected_plugin(check, QMAT_OP_MUL_MAT);
    check_transfers(check, seed, 100003, MAX_RANDOM_TRANSFERS);
}

/* More than a runtime is likely to stage at once. */
static void many_bytes(struct check *check, const void *params)
{
    (void) params;
    check_note_selected_plugin(check, QMAT_OP_MUL_MAT);
    check_transfers(check, 0, (40 << 20) + 3, 0);
}

/* Two products go through one x and one y, so each copy must wait for an op and each op for a
 * copy. */
struct product_pair {
    struct problem problems[2];
    float *results[2];
    qmat_weights *weights;
    struct guarded_tensor x, y;
    qmat_list *list;
};

static uint64_t dense_bytes(const uint64_t shape[QMAT_MAX_DIMS])
{
    return shape_elements(shape) * sizeof(float);
}

static bool pair_record(struct check *check, struct product_pair *pair,
                        enum qmat_precision precision)
{
    const struct problem *first = &pair->problems[0];
    const struct placement at = {.offset = 1};
    const struct qmat_tensor *x = &pair->x.tensor;
    const struct qmat_tensor *y = &pair->y.tensor;
    pair->weights = check_upload(check, first->w, QMAT_OP_MUL_MAT, precision);
    bool ok = pair->weights && check_ok(check, qmat_list_create(check->device, &pair->list)) &&
              check_ok(check, guarded_create(check->device, QMAT_TYPE_F32, first->src[SRC_X].shape,
                                             at, NULL, &pair->x)) &&
              check_ok(check, guarded_create(check->device, QMAT_TYPE_F32, first->dst_shape, at,
                                             NULL, &pair->y));
    for (size_t i = 0; ok && i < COUNT_OF(pair->problems); i++)
        ok =
            check_ok(check,
                     qmat_list_write(pair->list, x->buffer, x->offset,
                                     pair->problems[i].src[SRC_X].data, dense_bytes(x->shape))) &&
            check_ok(check, qmat_list_mul_mat(
                                pair->list, QMAT_PARAMS(qmat_mul_mat, .weights = pair->weights,
                                                        .x = x, .y = y, .precision = precision))) &&
            check_ok(check, qmat_list_read(pair->list, y->buffer, y->offset, pair->results[i],
                                           dense_bytes(y->shape)));
    return ok;
}

static void check_pair(struct check *check, const struct matrices *w, uint64_t n,
                       enum qmat_precision precision)
{
    struct product_pair pair = {0};
    for (size_t i = 0; i < COUNT_OF(pair.problems); i++) {
        pair.problems[i] = problem_mul_mat(w, n, 1, 1, i);
        pair.results[i] = must_alloc(dense_bytes(pair.problems[i].dst_shape), 1);
    }
    bool ran = pair_record(check, &pair, precision) && check_run(check, pair.list);
    qmat_list_destroy(pair.list);
    for (size_t i = 0; i < COUNT_OF(pair.problems); i++) {
        if (ran)
            check_list_step(check, &pair.problems[i], precision, pair.results[i], i + 1);
        free(pair.results[i]);
        problem_free(&pair.problems[i]);
    }
    guarded_free(&pair.x);
    guarded_free(&pair.y);
    qmat_weights_destroy(pair.weights);
}

static void around_ops(struct check *check, const void *params)
{
    product_case_each_square(check, params, check_pair);
}

const struct test_case transfer_cases[] = {
    {"any-order", ONE_FLOAT, .round = any_order},
    {"many-bytes", ONE_FLOAT, .run = many_bytes},
    {"around-ops", TWO_TYPES, .run = around_ops, PRODUCT(.k = {256}, .n = {1, 33})},
    {0},
};
