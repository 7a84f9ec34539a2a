/* The known answer of a plugin's fused products. Its values let the reference do without libm. */
#include "core/common/error_bound.h"
#include "core/list/fused.h"
#include "known_runs.h"
#include "verdict.h"

#include <stdlib.h>

enum {
    M = KNOWN_M,
    N = KNOWN_N,
    K = KNOWN_K,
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
    return QMAT_OK;
}

static enum qmat_status record(const void *data, struct known_run *run)
{
    const struct problem *problem = data;
    const uint64_t n = run->n;
    const struct fused fused = {
        .device = problem->device,
        .precision = known_precision(problem->offer),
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
    run->accepted = qmat_fused_is_accepted(&fused);
    return run->accepted ? qmat_record_fused(run->list, &fused) : QMAT_OK;
}

static bool is_right(const void *data, const void *operands, size_t j)
{
    const struct problem *problem = data;
    const struct operands *host = &problem->host, *result = operands;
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
    const double bound =
        mul_mat_error_bound(problem->offer->impl.type, known_precision(problem->offer));
    float cached[M];
    return qmat_decode(QMAT_TYPE_BF16, result->cache[host->indices[j]], M, cached) == QMAT_OK &&
           qmat_is_near(result->gated[j], gated, M, 3 * bound, "norm, bias, gate and residual") &&
           qmat_is_near(cached, rotated, M, bound + 4e-3,
                        "norm, rope and a store by index in bf16");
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
    const struct known_problem known = {device,  offer,  &problem->host, sizeof problem->host,
                                        problem, record, is_right};
    *right = false;
    enum qmat_status status = set_up(problem);
    if (status == QMAT_OK)
        status = qmat_run_known_problem(&known, right);
    for (size_t i = 0; i < MATRICES; i++)
        qmat_weights_destroy(problem->weights[i]);
    free(problem);
    return status;
}
