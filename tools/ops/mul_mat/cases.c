#include "cases.h"

#include "core/common/error_bound.h"
#include "ops.h"
#include "tools/harness/generate.h"
#include "tools/harness/outliers.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* This shape has tails in both directions, 256 blocks of any type, and enough rows that the error
 * does not depend on chance. Cases of one shape share their pipelines, so most use this one. */
#define DEFAULT_K 672
#define DEFAULT_M 99

/* A case at one shape, with its data and its reference. */
struct instance {
    const struct product_case *spec;
    struct matrices w;
    void *blocks;
    struct problem problem;
    struct reference *reference;
};

static size_t list_length(const uint64_t list[CASE_LIST_MAX])
{
    size_t length = 0;
    while (length < CASE_LIST_MAX && list[length])
        length++;
    return length;
}

static uint64_t length_at(const uint64_t list[CASE_LIST_MAX], size_t index, uint64_t fallback)
{
    size_t length = list_length(list);
    return length ? list[MIN(index, length - 1)] : fallback;
}

uint64_t product_case_rows(const struct product_case *spec, size_t shape, enum qmat_type type,
                           uint64_t k)
{
    return spec->matrix_bytes ? howmany(spec->matrix_bytes, type_bytes(type, k)) | 1
                              : length_at(spec->m, shape, DEFAULT_M);
}

static void make_weights(struct instance *instance, enum qmat_type type, size_t shape,
                         enum qmat_precision precision)
{
    const struct product_case *spec = instance->spec;
    uint64_t block = qmat_type_get(type)->block_weights;
    uint64_t k = roundup(length_at(spec->k, shape, DEFAULT_K), block);
    instance->w = (struct matrices){
        .type = type,
        .shape = {k, product_case_rows(spec, shape, type, k),
                  MAX(spec->experts + spec->w_batch[0], 1), MAX(spec->w_batch[1], 1)},
    };
    uint64_t count = shape_elements(instance->w.shape);
    instance->w.blocks = instance->blocks = must_alloc(matrices_bytes(&instance->w), 1);
    generate_blocks(type, count, spec->w_rms > 0 ? spec->w_rms : GENERATE_DEFAULT_RMS,
                    spec->seed + shape, instance->blocks);
    if (spec->make_weights)
        spec->make_weights(type, count, instance->blocks);
    if (spec->outliers)
        outliers_clear_columns(&instance->w, instance->blocks);
    double large = GENERATE_DEFAULT_RMS * mul_mat_outlier_ratio(precision);
    for (uint64_t row = 0; spec->outlier_weights && row < count / k; row++)
        generate_blocks(type, QMAT_SPAN, large, row,
                        (uint8_t *) instance->blocks + row * type_bytes(type, k));
}

static void round_to_f16(struct source *x)
{
    uint64_t count = shape_elements(x->shape);
    uint16_t *halves = must_alloc(count, sizeof *halves);
    floats_encode(QMAT_TYPE_F16, x->data, count, halves);
    qmat_decode(QMAT_TYPE_F16, halves, count, x->data);
    x->type = QMAT_TYPE_F16;
    free(halves);
}

static void make_problem(struct instance *instance, uint64_t tokens, enum qmat_precision precision)
{
    const struct product_case *spec = instance->spec;
    struct problem *problem = &instance->problem;
    uint64_t seed = spec->seed + tokens;
    *problem = spec->experts ? problem_mul_mat_id(&instance->w, tokens, spec->used,
                                                  MAX(spec->x_used, 1), seed)
                             : problem_mul_mat(&instance->w, tokens, MAX(spec->x_batch[0], 1),
                                               MAX(spec->x_batch[1], 1), seed);
    float *x = problem->src[SRC_X].data;
    int32_t *ids = problem->src[SRC_IDS].data;
    uint64_t k = problem->src[SRC_X].shape[0];
    uint64_t rows = shape_rows(problem->src[SRC_X].shape);
    if (spec->outliers)
        outliers_add(problem, precision);
    for (uint64_t i = 0; spec->outlier_weights && i < k * rows; i++)
        x[i] = i % k < QMAT_SPAN ? 0 : x[i];
    for (uint64_t i = 0; spec->x_rms > 0 && i < k * rows; i++)
        x[i] *= (float) spec->x_rms;
    for (uint64_t row = 0; spec->alter_x && row < rows; row++)
        spec->alter_x(x + row * k, k, row);
    for (uint64_t token = 0; spec->alter_ids && token < tokens; token++)
        spec->alter_ids(ids + token * spec->used, spec->used, token, spec->experts);
    if (spec->x_f16)
        round_to_f16(&problem->src[SRC_X]);
    instance->reference = product_reference(problem, REFERENCE_WHOLE);
}

static void instance_make(struct instance *instance, const struct product_case *spec,
                          enum qmat_type type, size_t shape, uint64_t tokens,
                          enum qmat_precision precision)
{
    *instance = (struct instance){.spec = spec};
    make_weights(instance, type, shape, precision);
    make_problem(instance, tokens, precision);
}

static void instance_free(struct instance *instance)
{
    reference_free(instance->reference);
    problem_free(&instance->problem);
    free(instance->blocks);
}

static const struct op *op_of(const struct product_case *spec)
{
    if (spec->experts)
        return &mul_mat_id_op;
    return spec->plain ? &mul_mat_plain_op : &mul_mat_op;
}

/* Computes it in ops of `n` tokens, and checks the result. Returns false if there is none. */
static bool instance_run(struct check *check, const struct instance *instance,
                         enum qmat_precision precision, uint64_t n, float *y)
{
    const struct product_case *spec = instance->spec;
    char *label =
        must_format("%s, m=%" PRIu64 " n=%" PRIu64 " k=%" PRIu64, precision_name(precision),
                    instance->w.shape[1], n, instance->w.shape[0]);
    const struct check_problem_params params = {
        .op = op_of(spec),
        .problem = &instance->problem,
        .reference = instance->reference,
        .precision = precision,
        .n = n,
        .w_at = spec->w_at,
        .at = {.src = {[SRC_X] = spec->x_at, [SRC_IDS] = spec->ids_at}, .dst = spec->y_at},
        .twice = spec->twice,
        .label = label,
    };
    bool ran = check_problem(check, &params, y);
    free(label);
    return ran;
}

/* Only outliers depend on the precision. Other problems serve all levels. */
static void check_shape(struct check *check, const struct product_case *spec, size_t shape,
                        uint64_t n)
{
    const struct list *levels = &check->precisions;
    size_t sharing = spec->outliers || spec->outlier_weights ? 1 : levels->count;
    for (size_t first = 0; first < levels->count; first += sharing) {
        struct instance instance;
        instance_make(&instance, spec, check->type, shape, roundup(MAX(spec->min_tokens, 1), n),
                      (enum qmat_precision) levels->at[first]);
        float *y = must_alloc(shape_elements(instance.problem.dst_shape), sizeof *y);
        for (size_t i = first; i < first + sharing; i++)
            instance_run(check, &instance, (enum qmat_precision) levels->at[i], n, y);
        free(y);
        instance_free(&instance);
    }
}

void product_case_run(struct check *check, const void *params)
{
    const struct product_case *spec = params;
    const uint64_t *ns = spec->n[0] ? spec->n : check->batch_sizes;
    size_t shapes = MAX(list_length(spec->k), list_length(spec->m));
    for (size_t shape = 0; shape < MAX(shapes, 1); shape++) {
        for (size_t i = 0; i < CASE_LIST_MAX && ns[i] && !check->device_lost; i++)
            check_shape(check, spec, shape, ns[i]);
    }
}

void product_case_run_batch_invariance(struct check *check, const void *params)
{
    const struct product_case *spec = params;
    struct instance instance;
    instance_make(&instance, spec, check->type, 0, spec->min_tokens, QMAT_PRECISION_EXACT);
    size_t bytes = shape_elements(instance.problem.dst_shape) * sizeof(float);
    void *first = must_alloc(bytes, 1);
    void *other = must_alloc(bytes, 1);
    bool ran = instance_run(check, &instance, QMAT_PRECISION_EXACT, spec->n[0], first);
    for (size_t i = 1; ran && i < list_length(spec->n); i++) {
        ran = instance_run(check, &instance, QMAT_PRECISION_EXACT, spec->n[i], other);
        if (ran && memcmp(first, other, bytes) != 0)
            check_fail(check, "exact: tokens have other bits at n=%" PRIu64 " than at n=%" PRIu64,
                       spec->n[i], spec->n[0]);
    }
    free(first);
    free(other);
    instance_free(&instance);
}

void product_case_each_square(struct check *check, const struct product_case *spec,
                              void (*each)(struct check *check, const struct matrices *w,
                                           uint64_t n, enum qmat_precision precision))
{
    struct matrices w = {check->type, {spec->k[0], spec->k[0], 1, 1}, NULL};
    void *blocks = matrices_generate(&w, 0);
    for (size_t i = 0; i < CASE_LIST_MAX && spec->n[i]; i++) {
        for (size_t level = 0; level < check->precisions.count; level++)
            each(check, &w, spec->n[i], (enum qmat_precision) check->precisions.at[level]);
    }
    free(blocks);
}

void check_list_step(struct check *check, const struct problem *problem,
                     enum qmat_precision precision, const float *y, size_t step)
{
    struct reference *reference = product_reference(problem, REFERENCE_WHOLE);
    char *label = must_format("%s, n=%" PRIu64 ", op %zu of the list", precision_name(precision),
                              problem->src[SRC_X].shape[1], step);
    check_result(check, &mul_mat_op, reference, precision, y, label);
    free(label);
    reference_free(reference);
}
