#include "check.h"

#include "tools/harness/generate.h"
#include "tools/harness/reference.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Tails in both directions, 256 blocks of any type, and enough rows for an error that is not down
 * to chance. Trials of one shape share their pipelines, so most keep to this one. */
#define USUAL_K 672
#define USUAL_M 99

/* A result that the trial does not place has this many elements of guard before it. */
#define FRONT_GUARD 64

/* A trial at one shape, on the host. */
struct sample {
    const struct trial *trial;
    struct matrices w;
    void *blocks;
    struct problem problem;
    uint64_t vectors; /* or tokens */
    uint16_t *x_halves;
};

/* The same on the device. */
struct operands {
    qmat_weights *weights;
    struct placed w, x, y, ids;
    qmat_list *list;
};

static size_t list_length(const uint64_t list[TRIAL_LIST])
{
    size_t length = 0;
    while (length < TRIAL_LIST && list[length])
        length++;
    return length;
}

static uint64_t length_at(const uint64_t list[TRIAL_LIST], size_t index, uint64_t usual)
{
    size_t length = list_length(list);
    return length ? list[MIN(index, length - 1)] : usual;
}

uint64_t trial_rows(const struct trial *trial, size_t shape, enum qmat_type type, uint64_t k)
{
    return trial->matrix_bytes ? howmany(trial->matrix_bytes, type_bytes(type, k)) | 1
                               : length_at(trial->m, shape, USUAL_M);
}

static void make_weights(struct sample *sample, enum qmat_type type, size_t shape)
{
    const struct trial *trial = sample->trial;
    uint64_t block = qmat_type_get(type)->block_weights;
    uint64_t k = roundup(length_at(trial->k, shape, USUAL_K), block);
    sample->w = (struct matrices){
        .type = type,
        .shape = {k, trial_rows(trial, shape, type, k), MAX(trial->experts + trial->w_batch[0], 1),
                  MAX(trial->w_batch[1], 1)},
    };
    uint64_t count = k * shape_rows(sample->w.shape);
    sample->w.blocks = sample->blocks = must_alloc(matrices_bytes(&sample->w), 1);
    generate_blocks(type, count, trial->w_rms > 0 ? trial->w_rms : GENERATE_USUAL_RMS,
                    trial->seed + shape, sample->blocks);
    if (trial->make_weights)
        trial->make_weights(type, count, sample->blocks);
}

static void make_problem(struct sample *sample, uint64_t vectors)
{
    const struct trial *trial = sample->trial;
    struct problem *problem = &sample->problem;
    uint64_t seed = trial->seed + vectors;
    sample->vectors = vectors;
    *problem = trial->experts ? problem_mul_mat_id(&sample->w, vectors, trial->used,
                                                   MAX(trial->x_used, 1), seed)
                              : problem_mul_mat(&sample->w, vectors, MAX(trial->x_batch[0], 1),
                                                MAX(trial->x_batch[1], 1), seed);
    uint64_t k = problem->x_shape[0];
    uint64_t rows = shape_rows(problem->x_shape);
    for (uint64_t i = 0; trial->x_rms > 0 && i < k * rows; i++)
        problem->x[i] *= (float) trial->x_rms;
    for (uint64_t row = 0; trial->alter_x && row < rows; row++)
        trial->alter_x(problem->x + row * k, k, row);
    for (uint64_t token = 0; trial->alter_ids && token < vectors; token++)
        trial->alter_ids(problem->ids + token * trial->used, trial->used, token, trial->experts);
    if (trial->x_f16) {
        sample->x_halves = must_alloc(k * rows, sizeof *sample->x_halves);
        floats_encode(QMAT_TYPE_F16, problem->x, k * rows, sample->x_halves);
        qmat_decode(QMAT_TYPE_F16, sample->x_halves, k * rows, problem->x);
    }
}

static void sample_make(struct sample *sample, const struct trial *trial, enum qmat_type type,
                        size_t shape, uint64_t vectors)
{
    *sample = (struct sample){.trial = trial};
    make_weights(sample, type, shape);
    make_problem(sample, vectors);
}

static void sample_free(struct sample *sample)
{
    problem_free(&sample->problem);
    free(sample->blocks);
    free(sample->x_halves);
}

static uint64_t result_count(const struct sample *sample)
{
    return sample->problem.y_shape[0] * shape_rows(sample->problem.y_shape);
}

static bool place_weights(struct check *check, const struct sample *sample,
                          enum qmat_precision precision, struct operands *operands)
{
    const struct matrices *w = &sample->w;
    if (!sample->trial->plain) {
        enum qmat_op_kind op = sample->problem.ids ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT;
        operands->weights = check_upload(check, w, op, precision);
        return operands->weights;
    }
    check_note_server(check, QMAT_OP_MUL_MAT_PLAIN);
    return check_ok(check, placed_create(check->device, w->type, w->shape, sample->trial->w_at,
                                         w->blocks, &operands->w));
}

static enum qmat_status place_tensors(qmat_device *device, const struct sample *sample,
                                      struct operands *operands)
{
    const struct trial *trial = sample->trial;
    const struct problem *problem = &sample->problem;
    const void *x = trial->x_f16 ? (const void *) sample->x_halves : problem->x;
    struct placement y_at = trial->y_at;
    y_at.offset = y_at.offset ? y_at.offset : FRONT_GUARD;
    const uint64_t ids_shape[] = {trial->used, sample->vectors, 1, 1};

    enum qmat_status status = placed_create(device, trial->x_f16 ? QMAT_TYPE_F16 : QMAT_TYPE_F32,
                                            problem->x_shape, trial->x_at, x, &operands->x);
    if (!status)
        status = placed_create(device, QMAT_TYPE_F32, problem->y_shape, y_at, NULL, &operands->y);
    if (!status && problem->ids)
        status = placed_create(device, QMAT_TYPE_I32, ids_shape, trial->ids_at, problem->ids,
                               &operands->ids);
    return status;
}

static void operands_free(struct operands *operands)
{
    qmat_list_destroy(operands->list);
    qmat_weights_destroy(operands->weights);
    placed_free(&operands->w);
    placed_free(&operands->x);
    placed_free(&operands->y);
    placed_free(&operands->ids);
}

static enum qmat_status record_op(const struct operands *operands, enum qmat_precision precision,
                                  uint64_t first, uint64_t n)
{
    bool experts = operands->ids.bytes;
    struct qmat_tensor x = placed_slice(&operands->x, experts ? 2 : 1, first, n);
    struct qmat_tensor y = placed_slice(&operands->y, experts ? 2 : 1, first, n);
    if (experts) {
        struct qmat_tensor ids = placed_slice(&operands->ids, 1, first, n);
        return qmat_list_mul_mat_id(
            operands->list, QMAT_PARAMS(qmat_mul_mat_id, .weights = operands->weights, .x = &x,
                                        .ids = &ids, .y = &y, .precision = precision));
    }
    return qmat_list_mul_mat(operands->list,
                             QMAT_PARAMS(qmat_mul_mat, .weights = operands->weights,
                                         .w = operands->weights ? NULL : &operands->w.tensor,
                                         .x = &x, .y = &y, .precision = precision));
}

static enum qmat_status record_ops(qmat_device *device, const struct sample *sample,
                                   enum qmat_precision precision, uint64_t n,
                                   struct operands *operands)
{
    enum qmat_status status = qmat_list_create(device, &operands->list);
    for (uint64_t first = 0; !status && first < sample->vectors; first += n)
        status = record_op(operands, precision, first, MIN(n, sample->vectors - first));
    return status;
}

static bool run_list(struct check *check, const struct operands *operands, float *y,
                     const char *what)
{
    bool intact = false;
    bool ran =
        check_run(check, operands->list) && check_ok(check, placed_read(&operands->y, y, &intact));
    if (ran && !intact)
        check_fault(check, "%s: wrote outside the result", what);
    return ran;
}

static void run_again(struct check *check, const struct sample *sample,
                      const struct operands *operands, const float *y, const char *what)
{
    size_t bytes = result_count(sample) * sizeof *y;
    void *again = must_alloc(bytes, 1);
    if (check_ok(check, placed_write(&operands->y, NULL)) &&
        run_list(check, operands, again, what) && memcmp(again, y, bytes) != 0)
        check_fault(check, "%s: a second run gave other bits", what);
    free(again);
}

static void judge(struct check *check, const struct reference *reference,
                  enum qmat_precision precision, const float *y, const char *what)
{
    struct deviation deviation = reference_compare(reference, y);
    if (deviation.error <= mul_mat_error_bound(check->type, precision))
        return;
    char *text = deviation_text(&deviation);
    check_fault(check, "%s: %s", what, text);
    free(text);
}

/* Computes the sample in ops of `n`, and judges it. Returns false if there is no result. */
static bool sample_run(struct check *check, const struct sample *sample,
                       const struct reference *reference, enum qmat_precision precision, uint64_t n,
                       float *y)
{
    char *what = must_format("%s, m=%" PRIu64 " n=%" PRIu64 " k=%" PRIu64,
                             precision_name(precision), sample->w.shape[1], n, sample->w.shape[0]);
    struct operands operands = {0};
    bool ran = place_weights(check, sample, precision, &operands) &&
               check_ok(check, place_tensors(check->device, sample, &operands)) &&
               check_ok(check, record_ops(check->device, sample, precision, n, &operands)) &&
               run_list(check, &operands, y, what);
    if (ran)
        judge(check, reference, precision, y, what);
    else
        check_fault(check, "%s: did not run", what);
    if (ran && sample->trial->twice)
        run_again(check, sample, &operands, y, what);
    operands_free(&operands);
    free(what);
    return ran;
}

static void check_shape(struct check *check, const struct trial *trial, size_t shape, uint64_t n)
{
    struct sample sample;
    sample_make(&sample, trial, check->type, shape, roundup(MAX(trial->least_vectors, 1), n));
    struct reference *reference = reference_create(&sample.problem, REFERENCE_WHOLE);
    float *y = must_alloc(result_count(&sample), sizeof *y);
    for (size_t i = 0; i < check->precisions.count; i++)
        sample_run(check, &sample, reference, (enum qmat_precision) check->precisions.at[i], n, y);
    free(y);
    reference_free(reference);
    sample_free(&sample);
}

void trial_check(struct check *check, const struct trial *trial)
{
    const uint64_t *ns = trial->n[0] ? trial->n : check->batch_sizes;
    size_t shapes = MAX(list_length(trial->k), list_length(trial->m));
    for (size_t shape = 0; shape < MAX(shapes, 1); shape++) {
        for (size_t i = 0; i < TRIAL_LIST && ns[i] && !check->device_lost; i++)
            check_shape(check, trial, shape, ns[i]);
    }
}

void trial_check_independence(struct check *check, const struct trial *trial)
{
    struct sample sample;
    sample_make(&sample, trial, check->type, 0, trial->least_vectors);
    struct reference *reference = reference_create(&sample.problem, REFERENCE_WHOLE);
    size_t bytes = result_count(&sample) * sizeof(float);
    void *first = must_alloc(bytes, 1);
    void *other = must_alloc(bytes, 1);
    bool ran = sample_run(check, &sample, reference, QMAT_PRECISION_EXACT, trial->n[0], first);
    for (size_t i = 1; ran && i < list_length(trial->n); i++) {
        ran = sample_run(check, &sample, reference, QMAT_PRECISION_EXACT, trial->n[i], other);
        if (ran && memcmp(first, other, bytes) != 0)
            check_fault(check, "exact: vectors have other bits at n=%" PRIu64 " than at n=%" PRIu64,
                        trial->n[i], trial->n[0]);
    }
    free(first);
    free(other);
    reference_free(reference);
    sample_free(&sample);
}

void trial_each_square(struct check *check, const struct trial *trial,
                       void (*each)(struct check *check, const struct matrices *w, uint64_t n,
                                    enum qmat_precision precision))
{
    struct matrices w = {check->type, {trial->k[0], trial->k[0], 1, 1}, NULL};
    void *blocks = matrices_generate(&w, 0);
    for (size_t i = 0; i < TRIAL_LIST && trial->n[i]; i++) {
        for (size_t level = 0; level < check->precisions.count; level++)
            each(check, &w, trial->n[i], (enum qmat_precision) check->precisions.at[level]);
    }
    free(blocks);
}

void trial_judge_step(struct check *check, const struct problem *problem,
                      enum qmat_precision precision, const float *y, size_t step)
{
    struct reference *reference = reference_create(problem, REFERENCE_WHOLE);
    char *what = must_format("%s, n=%" PRIu64 ", op %zu of the list", precision_name(precision),
                             problem->x_shape[1], step);
    judge(check, reference, precision, y, what);
    free(what);
    reference_free(reference);
}
