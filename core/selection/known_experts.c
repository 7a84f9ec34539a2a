/* The known answer of a plugin's fused experts, with one token and with several to each expert. */
#include "core/common/error_bound.h"
#include "core/list/experts.h"
#include "known_runs.h"
#include "verdict.h"

#include <stdlib.h>

enum {
    M = KNOWN_M,
    N = KNOWN_N,
    K = KNOWN_K, /* also the hidden size */
    EXPERTS = 3,
    USED = 2,
};

/* What goes into the buffer. */
struct operands {
    float x[N][K], router_weights[N][USED], y[N][M];
    float logits[N][EXPERTS];
    int32_t ids[N][USED];
};

struct problem {
    qmat_device *device;
    const struct offer *offer;
    struct operands host;
    uint8_t blocks[sizeof(float) * EXPERTS * K * K];
    float w[EXPERT_MATRICES][EXPERTS * K * K];
    qmat_weights *weights[EXPERT_MATRICES];
};

static enum qmat_status set_up(struct problem *problem)
{
    const struct qmat_format *format = qmat_format_get(problem->offer->impl.type);
    struct operands *host = &problem->host;
    uint32_t seed = 1;
    for (size_t i = 0; i < EXPERT_MATRICES; i++) {
        const uint64_t m = i == EXPERT_DOWN ? M : K, count = EXPERTS * m * K;
        qmat_known_blocks(format, count, false, &seed, problem->blocks);
        TRY(qmat_decode(format->info->type, problem->blocks, count, problem->w[i]));
        TRY(qmat_weights_allocate(problem->device, problem->offer, (uint64_t[]){K, m, EXPERTS, 1},
                                  NULL, 0, &problem->weights[i]));
        TRY(qmat_weights_write(problem->weights[i], 0, EXPERTS * m, problem->blocks));
    }
    for (size_t j = 0; j < N; j++) {
        for (size_t l = 0; l < K; l++)
            host->x[j][l] = ((float) random_byte(&seed) - 127.5F) / 128;
        for (size_t u = 0; u < USED; u++) {
            host->router_weights[j][u] = (float) random_byte(&seed) / 256 + 0.5F;
            host->ids[j][u] = (int32_t) ((j + 2 - u) % EXPERTS);
            host->logits[j][host->ids[j][u]] = (float) (USED - u);
        }
    }
    return QMAT_OK;
}

static enum qmat_status record(const void *data, struct known_run *run)
{
    const struct problem *problem = data;
    const uint64_t n = run->n;
    const struct experts experts = {
        problem->device,
        {.precision = known_precision(problem->offer),
         .x = TENSOR(x, F32, K, n),
         .ids = TENSOR(ids, I32, USED, n),
         .router_weights = TENSOR(router_weights, F32, USED, n),
         .gate = problem->weights[EXPERT_GATE],
         .up = problem->weights[EXPERT_UP],
         .activation = QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_RELU),
         .down = problem->weights[EXPERT_DOWN],
         .y = TENSOR(y, F32, M, n)},
        .n = n,
        .is_known_answer = true,
    };
    /* As if a router were writing these ids again. */
    struct running_router *router = &run->list->router;
    struct access unused;
    TRY(qmat_import_tensor("", problem->device, TENSOR(logits, F32, EXPERTS, n), 0, &router->logits,
                           &unused));
    TRY(qmat_import_tensor("", problem->device, experts.op.ids, TENSOR_ANY_TYPE, &router->ids,
                           &unused));
    router->exists = true;
    run->accepted = qmat_experts_are_accepted(&experts);
    return run->accepted ? qmat_record_experts(run->list, &experts) : QMAT_OK;
}

static double dot(const float *w, size_t row, const float *x)
{
    double sum = 0;
    for (size_t l = 0; l < K; l++)
        sum += (double) w[row * K + l] * x[l];
    return sum;
}

static bool is_right(const void *data, const void *operands, size_t j)
{
    const struct problem *problem = data;
    const struct operands *host = &problem->host, *result = operands;
    double y[M] = {0};
    for (size_t u = 0; u < USED; u++) {
        const size_t expert = (size_t) host->ids[j][u];
        float hidden[K];
        for (size_t i = 0; i < K; i++) {
            const double gate = dot(problem->w[EXPERT_GATE], expert * K + i, host->x[j]);
            hidden[i] =
                gate > 0 ? (float) (gate * dot(problem->w[EXPERT_UP], expert * K + i, host->x[j]))
                         : 0;
        }
        for (size_t i = 0; i < M; i++)
            y[i] +=
                host->router_weights[j][u] * dot(problem->w[EXPERT_DOWN], expert * M + i, hidden);
    }
    /* Three products, and a sum in which terms may cancel. */
    const double bound =
        5 * mul_mat_error_bound(problem->offer->impl.type, known_precision(problem->offer));
    return qmat_is_near(result->y[j], y, M, bound, "gate, up, down and the weighted sum");
}

enum qmat_status qmat_run_known_experts(qmat_device *device, const struct offer *offer,
                                        const struct offer *holder, bool *right)
{
    (void) holder; /* no partial implementation fuses experts */
    struct problem *problem = calloc(1, sizeof *problem);
    if (!problem)
        return NO_MEMORY();
    problem->device = device;
    problem->offer = offer;
    const struct known_problem known = {device,  offer,  &problem->host, sizeof problem->host,
                                        problem, record, is_right};
    *right = false;
    enum qmat_status status = set_up(problem);
    if (status == QMAT_OK)
        status = qmat_run_known_problem(&known, right);
    for (size_t i = 0; i < EXPERT_MATRICES; i++)
        qmat_weights_destroy(problem->weights[i]);
    free(problem);
    return status;
}
