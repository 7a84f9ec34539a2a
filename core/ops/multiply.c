/* The one-call form, built from the rest of the host API. */
#include "core/weights/weights.h"

struct job {
    qmat_buffer *x, *y;
    qmat_list *list;
};

static enum qmat_status run(struct job *job, const qmat_weights *weights, const float *x,
                            uint64_t n, enum qmat_precision precision, float *y)
{
    qmat_device *device = weights->device;
    const uint64_t k = weights->info.shape[0];
    const uint64_t m = weights->info.shape[1];
    TRY(qmat_buffer_create(device, n * k * sizeof *x, &job->x));
    TRY(qmat_buffer_create(device, n * m * sizeof *y, &job->y));
    TRY(qmat_buffer_write(job->x, 0, x, job->x->bytes));
    TRY(qmat_list_create(device, &job->list));
    TRY(qmat_list_mul_mat(
        job->list,
        QMAT_PARAMS(qmat_mul_mat, .weights = weights, .precision = precision,
                    .x = QMAT_PARAMS(qmat_tensor, .buffer = job->x, .dims = 2, .shape = {k, n}),
                    .y = QMAT_PARAMS(qmat_tensor, .buffer = job->y, .dims = 2, .shape = {m, n}))));
    TRY(qmat_list_submit(job->list));
    TRY(qmat_list_wait(job->list, QMAT_FOREVER));
    return qmat_buffer_read(job->y, 0, y, job->y->bytes);
}

enum qmat_status qmat_multiply(const qmat_weights *weights, const float *x, uint64_t n,
                               enum qmat_precision precision, float *y)
{
    REQUIRE(weights, "the weights are NULL");
    REQUIRE(weights->info.shape[2] == 1 && weights->info.shape[3] == 1,
            "qmat_multiply takes a single matrix, and these weights have batch dimensions");
    REQUIRE(n <= QMAT_MAX_ROWS, "n is %" PRIu64 ", over the limit of %d", n, QMAT_MAX_ROWS);
    struct job job = {0};
    const enum qmat_status status = run(&job, weights, x, n, precision, y);
    qmat_list_destroy(job.list);
    qmat_buffer_destroy(job.y);
    qmat_buffer_destroy(job.x);
    return status;
}
