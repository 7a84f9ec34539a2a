/* The known answer of a plugin's fused products. Its values let the reference do without libm. */
#include "core/common/error_bound.h"
#include "core/common/parallel.h"
#include "core/list/fused.h"
#include "select.h"
#include "verdict.h"

#include <stdlib.h>

enum {
    M = 40,
    N = 11,
    K = 512,
    HEAD = 8,
    MATRICES = 2,
};

/* Every |x| is 1.5, so this makes the norm halve it. */
#define EPSILON (4 - 1.5F * 1.5F)
/* Rope turns the first pair of each head alone, at position 1. */
#define COS_1 0.5403023058681397
#define SIN_1 0.8414709848078965

/* What goes into the buffer. */
struct operands {
    float x[N][K], norm_weight[K], bias[M], residual[N][M];
    int32_t positions[N], indices[N];
    float gated[N][M];
    uint16_t cache[N][M];
};

struct problem {
    qmat_device *device;
    const struct offer *offer, *holder;
    struct operands host;
    uint8_t blocks[sizeof(float) * M * K];
    float w[MATRICES][M * K]; /* the second is the gate */
    qmat_weights *weights[MATRICES];
    struct run {
        uint64_t n;
        qmat_buffer *buffer;
        qmat_list *list;
        struct operands result;
    } runs[2];
};

static enum qmat_status set_up(struct problem *problem)
{
    const struct qmat_format *format = qmat_format_get(problem->offer->impl.type);
    struct operands *host = &problem->host;
    uint32_t seed = 1;
    for (size_t i = 0; i < MATRICES; i++) {
        qmat_known_blocks(format, (size_t) M * K, false, &seed, problem->blocks);
        TRY(qmat_decode(format->info->type, problem->blocks, (size_t) M * K, problem->w[i]));
        TRY(qmat_weights_allocate(problem->device, problem->holder, (uint64_t[]){K, M, 1, 1}, NULL,
                                  0, &problem->weights[i]));
        TRY(qmat_weights_write(problem->weights[i], 0, M, problem->blocks));
    }
    for (size_t j = 0; j < N; j++) {
        for (size_t l = 0; l < K; l++) {
            host->x[j][l] = random_byte(&seed) & 1 ? 1.5F : -1.5F;
            host->norm_weight[l] = (float) random_byte(&seed) / 256 + 0.5F;
        }
        for (size_t i = 0; i < M; i++) {
            host->bias[i] = (float) random_byte(&seed) / 256;
            host->residual[j][i] = (float) random_byte(&seed) / 16;
        }
        host->positions[j] = 1;
        host->indices[j] = (int32_t) (N - 1 - j);
    }
    problem->runs[0].n = 1;
    problem->runs[1].n = N;
    return QMAT_OK;
}

static enum qmat_precision precision_of(const struct problem *problem)
{
    return MIN(QMAT_PRECISION_DEFAULT, problem->offer->impl.strictest);
}

#define TENSOR(member, TYPE, ...)                                                                \
    QMAT_PARAMS(qmat_tensor, .buffer = run->buffer, .offset = offsetof(struct operands, member), \
                .type = QMAT_TYPE_##TYPE, .dims = 2, .shape = {__VA_ARGS__})

/* Sets the run's n to 0 if the plugin declines it. */
static enum qmat_status compute(void *data, size_t index)
{
    struct problem *problem = data;
    struct run *run = &problem->runs[index];
    const uint64_t n = run->n;
    TRY(qmat_buffer_create(problem->device, sizeof problem->host, &run->buffer));
    const struct fused fused = {
        .device = problem->device,
        .precision = precision_of(problem),
        .n = n,
        .x = TENSOR(x, F32, K, n),
        .norm = QMAT_PARAMS(qmat_norm_params, .epsilon = EPSILON),
        .norm_weight = TENSOR(norm_weight, F32, K, 1),
        .outputs = {{.weights = problem->weights[0],
                     .y = TENSOR(gated, F32, M, n),
                     .bias = TENSOR(bias, F32, M, 1),
                     .gate = problem->weights[1],
                     .activation =
                         QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_RELU),
                     .residual = TENSOR(residual, F32, M, n)},
                    {.weights = problem->weights[0],
                     .y = TENSOR(cache, BF16, M, N),
                     .rope = QMAT_PARAMS(qmat_rope_params, .dims = 2, .base = 10000,
                                         .frequency_scale = 1, .magnitude = 1),
                     .head_size = HEAD,
                     .positions = TENSOR(positions, I32, n, 1),
                     .indices = TENSOR(indices, I32, n, 1)}},
        .count = 2,
        .partials = {{problem->offer, problem->offer}, {problem->offer}},
        .is_known_answer = true,
    };
    if (!qmat_fused_is_accepted(&fused)) {
        run->n = 0;
        return QMAT_OK;
    }
    TRY(qmat_buffer_write(run->buffer, 0, &problem->host, sizeof problem->host));
    TRY(qmat_list_create(problem->device, &run->list));
    TRY(qmat_record_fused(run->list, &fused));
    TRY(qmat_list_submit(run->list));
    TRY(qmat_list_wait(run->list, QMAT_FOREVER));
    return qmat_buffer_read(run->buffer, 0, &run->result, sizeof run->result);
}

static bool is_right(const struct problem *problem, const struct run *run, size_t j)
{
    const struct operands *host = &problem->host, *result = &run->result;
    double gated[M], rotated[M];
    for (size_t i = 0; i < M; i++) {
        double sums[MATRICES] = {0};
        for (size_t which = 0; which < MATRICES; which++)
            for (size_t l = 0; l < K; l++)
                sums[which] += (double) problem->w[which][i * K + l] * host->x[j][l] / 2 *
                               host->norm_weight[l];
        gated[i] = MAX(sums[1], 0) * (sums[0] + host->bias[i]) + host->residual[j][i];
        rotated[i] = sums[0];
    }
    for (double *pair = rotated; pair < rotated + M; pair += HEAD) {
        const double first = pair[0];
        pair[0] = first * COS_1 - pair[1] * SIN_1;
        pair[1] = first * SIN_1 + pair[1] * COS_1;
    }
    /* A gate multiplies two products, and bf16 adds its rounding. */
    const double bound = mul_mat_error_bound(problem->offer->impl.type, precision_of(problem));
    float cached[M];
    if (qmat_decode(QMAT_TYPE_BF16, result->cache[host->indices[j]], M, cached) == QMAT_OK &&
        qmat_is_near(result->gated[j], gated, M, 3 * bound, "norm, bias, gate and residual") &&
        qmat_is_near(cached, rotated, M, bound + 4e-3, "norm, rope and a store by index in bf16"))
        return true;
    qmat_fail(QMAT_OK, "the result was wrong: on %s at m=%d n=%" PRIu64 " k=%d, in token %zu, %s",
              qmat_type_get(problem->offer->impl.type)->name, M, run->n, K, j, qmat_last_error());
    return false;
}

enum qmat_status qmat_run_known_fused(qmat_device *device, const struct offer *offer,
                                      const struct offer *holder, bool *right)
{
    struct problem *problem = calloc(1, sizeof *problem);
    if (!problem)
        return NO_MEMORY();
    problem->device = device;
    problem->offer = offer;
    problem->holder = holder;
    enum qmat_status status = set_up(problem);
    /* In parallel, since nearly all of the time goes into compiling kernels. */
    if (status == QMAT_OK)
        status = parallel_for(COUNT(problem->runs), COUNT(problem->runs), compute, problem);
    *right = status == QMAT_OK;
    for (struct run *run = problem->runs; run < problem->runs + COUNT(problem->runs); run++) {
        for (size_t j = 0; *right && j < run->n; j++)
            *right = is_right(problem, run, j);
        qmat_list_destroy(run->list);
        qmat_buffer_destroy(run->buffer);
    }
    for (size_t i = 0; i < MATRICES; i++)
        qmat_weights_destroy(problem->weights[i]);
    free(problem);
    return status;
}
