#include "repeated.h"

#include "plan.h"

#include "tools/harness/reference.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Primes, so that an index that wraps at a power of two, or misses by some tiles, finds other
 * data. */
#define PERIOD_ROWS 131
#define PERIOD_VECTORS 13
#define EXPERT_STEP 37

/* Large enough for the core to pack on many threads. */
#define UPLOAD_BYTES (96 << 20)

struct job {
    struct check *check;
    uint64_t k, m, experts; /* 0 experts for mul_mat */
    struct matrices period;
    enum qmat_precision precision;
    qmat_weights *weights;
};

/* One op of a job. */
struct step {
    const struct job *job;
    uint64_t n;
    uint64_t group; /* vectors that go to and from the device together: a period, if there is one */
    struct problem period;
    qmat_buffer *x, *y, *ids;
    qmat_list *list;
};

uint64_t repeated_bytes(const struct trial *trial, enum qmat_type type)
{
    return type_bytes(type, trial->k[0]) * trial->m[0] * MAX(trial->experts, 1) +
           (trial->k[0] + trial->m[0]) * trial->n[0] * sizeof(float);
}

static qmat_weights *create_weights(const struct job *job, uint64_t m)
{
    const struct matrices w = {job->period.type, {job->k, m, MAX(job->experts, 1), 1}, NULL};
    return check_upload(job->check, &w, job->experts ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT,
                        job->precision);
}

/* Packing takes most of the time, so the weights of a stricter precision are kept if the same
 * kernels would serve this one. */
static bool weights_still_serve(const struct job *job)
{
    qmat_weights *sample = job->weights ? create_weights(job, 1) : NULL;
    const struct qmat_weights_info *wanted = qmat_weights_get_info(sample);
    const struct qmat_weights_info *kept = qmat_weights_get_info(job->weights);
    bool same = wanted && strcmp(wanted->plugin, kept->plugin) == 0 &&
                strcmp(wanted->kernels, kept->kernels) == 0;
    qmat_weights_destroy(sample);
    return same;
}

static bool upload(struct job *job)
{
    qmat_weights_destroy(job->weights);
    job->weights = create_weights(job, job->m);
    uint64_t period_bytes = matrices_bytes(&job->period);
    uint64_t periods = howmany(UPLOAD_BYTES, period_bytes);
    uint8_t *blocks = must_alloc(periods, period_bytes);
    for (uint64_t i = 0; i < periods; i++)
        memcpy(blocks + i * period_bytes, job->period.blocks, period_bytes);

    uint64_t rows = job->m * MAX(job->experts, 1);
    uint64_t chunk = periods * PERIOD_ROWS;
    bool ok = job->weights;
    for (uint64_t row = 0; ok && row < rows; row += chunk)
        ok = check_ok(job->check,
                      qmat_weights_write(job->weights, row, MIN(chunk, rows - row), blocks));
    free(blocks);
    return ok;
}

/* From the last one down, since that is where an index overflows. */
static uint64_t expert_of(const struct job *job, uint64_t token)
{
    return job->experts ? job->experts - 1 - token * EXPERT_STEP % job->experts : 0;
}

static bool create_filled(const struct step *step, uint64_t length, const void *group,
                          qmat_buffer **buffer)
{
    struct check *check = step->job->check;
    uint64_t vector_bytes = length * sizeof(float);
    bool ok = check_ok(check, qmat_buffer_create(check->device, step->n * vector_bytes, buffer));
    for (uint64_t first = 0; ok && first < step->n; first += step->group)
        ok = check_ok(check, qmat_buffer_write(*buffer, first * vector_bytes, group,
                                               MIN(step->group, step->n - first) * vector_bytes));
    return ok;
}

static bool create_operands(struct step *step)
{
    const struct job *job = step->job;
    struct check *check = job->check;
    float *poison = must_alloc(step->group * job->m, sizeof *poison);
    memset(poison, 0xff, step->group * job->m * sizeof *poison);
    int32_t *ids = must_alloc(step->n, sizeof *ids);
    for (uint64_t token = 0; token < step->n; token++)
        ids[token] = (int32_t) expert_of(job, token);
    bool ok =
        create_filled(step, job->k, step->period.x, &step->x) &&
        create_filled(step, job->m, poison, &step->y) &&
        check_ok(check, qmat_buffer_create(check->device, step->n * sizeof *ids, &step->ids)) &&
        check_ok(check, qmat_buffer_write(step->ids, 0, ids, step->n * sizeof *ids));
    free(ids);
    free(poison);
    return ok;
}

#define DENSE(BUFFER, TYPE, ...) \
    QMAT_PARAMS(qmat_tensor, .buffer = (BUFFER), .type = (TYPE), .dims = 3, .shape = {__VA_ARGS__})

static enum qmat_status record(const struct step *step)
{
    const struct job *job = step->job;
    if (job->experts)
        return qmat_list_mul_mat_id(
            step->list, QMAT_PARAMS(qmat_mul_mat_id, .weights = job->weights,
                                    .x = DENSE(step->x, QMAT_TYPE_F32, job->k, 1, step->n),
                                    .ids = DENSE(step->ids, QMAT_TYPE_I32, 1, step->n, 1),
                                    .y = DENSE(step->y, QMAT_TYPE_F32, job->m, 1, step->n),
                                    .precision = job->precision));
    return qmat_list_mul_mat(step->list,
                             QMAT_PARAMS(qmat_mul_mat, .weights = job->weights,
                                         .x = DENSE(step->x, QMAT_TYPE_F32, job->k, step->n, 1),
                                         .y = DENSE(step->y, QMAT_TYPE_F32, job->m, step->n, 1),
                                         .precision = job->precision));
}

/* Copies a period of rows from `first_row`, of the group of vectors in `y`, to their places in the
 * result of the small problem. */
static void fold(const struct step *step, const float *y, uint64_t first_vector, uint64_t first_row,
                 float *folded)
{
    const struct job *job = step->job;
    for (uint64_t i = 0; i < step->group; i++) {
        uint64_t vector = first_vector + i;
        uint64_t phase = (expert_of(job, vector) * job->m + first_row) % PERIOD_ROWS;
        const float *from = y + i * job->m + first_row;
        float *to = folded + vector % step->group * PERIOD_ROWS;
        memcpy(to + phase, from, (PERIOD_ROWS - phase) * sizeof *to);
        memcpy(to, from + PERIOD_ROWS - phase, phase * sizeof *to);
    }
}

static bool judge_group(const struct step *step, const struct reference *reference, const float *y,
                        uint64_t first_vector)
{
    const struct job *job = step->job;
    float folded[PERIOD_VECTORS * PERIOD_ROWS];
    for (uint64_t row = 0; row < job->m; row += PERIOD_ROWS) {
        uint64_t first_row = MIN(row, job->m - PERIOD_ROWS);
        fold(step, y, first_vector, first_row, folded);
        double error = reference_compare(reference, folded).error;
        if (error > mul_mat_error_bound(job->period.type, job->precision)) {
            check_fault(job->check,
                        "%s, m=%" PRIu64 " n=%" PRIu64 " k=%" PRIu64 ": error %.2e in the %d rows"
                        " from %" PRIu64 " of the %" PRIu64 " vectors from %" PRIu64,
                        precision_name(job->precision), job->m, step->n, job->k, error, PERIOD_ROWS,
                        first_row, step->group, first_vector);
            return false;
        }
    }
    return true;
}

static void judge(const struct step *step)
{
    struct reference *reference = reference_create(&step->period, REFERENCE_WHOLE);
    uint64_t vector_bytes = step->job->m * sizeof(float);
    float *y = must_alloc(step->group, vector_bytes);
    bool ok = true;
    for (uint64_t vector = 0; ok && vector < step->n; vector += step->group) {
        uint64_t first = MIN(vector, step->n - step->group);
        ok = check_ok(step->job->check, qmat_buffer_read(step->y, first * vector_bytes, y,
                                                         step->group * vector_bytes)) &&
             judge_group(step, reference, y, first);
    }
    free(y);
    reference_free(reference);
}

static void run_step(const struct job *job, uint64_t n)
{
    struct check *check = job->check;
    struct step step = {.job = job, .n = n, .group = MIN(n, PERIOD_VECTORS)};
    step.period = problem_mul_mat(&job->period, step.group, 1, 1, n);
    if (create_operands(&step) && check_ok(check, qmat_list_create(check->device, &step.list)) &&
        check_ok(check, record(&step)) && check_run(check, step.list))
        judge(&step);
    qmat_list_destroy(step.list);
    qmat_buffer_destroy(step.ids);
    qmat_buffer_destroy(step.y);
    qmat_buffer_destroy(step.x);
    problem_free(&step.period);
}

void repeated_check(struct check *check, const struct trial *trial)
{
    struct job job = {
        .check = check,
        .k = trial->k[0],
        .m = trial->m[0],
        .experts = trial->experts,
        .period = {check->type, {trial->k[0], PERIOD_ROWS, 1, 1}, NULL},
    };
    void *blocks = matrices_generate(&job.period, 0);
    bool ok = true;
    for (int level = QMAT_PRECISION_EXACT; ok && level >= QMAT_PRECISION_FAST; level--) {
        if (!list_has(&check->precisions, level))
            continue;
        job.precision = (enum qmat_precision) level;
        ok = weights_still_serve(&job) || upload(&job);
        for (size_t i = 0; ok && i < TRIAL_LIST && trial->n[i]; i++)
            run_step(&job, trial->n[i]);
    }
    qmat_weights_destroy(job.weights);
    free(blocks);
}
