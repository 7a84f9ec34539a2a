/* The known answer of a plugin's fused experts, with one token and with several to each expert. */
#include "core/common/error_bound.h"
#include "core/common/parallel.h"
#include "core/list/experts.h"
#include "select.h"
#include "verdict.h"

#include <stdlib.h>

enum {
    M = 40,
    N = 11,
    K = 512, /* also the hidden size */
    EXPERTS = 3,
    USED = 2,
};

/* What goes into the buffer. */
struct operands {
    float x[N][K], router_weights[N][USED], y[N][M];
    int32_t ids[N][USED];
};

struct problem {
    qmat_device *device;
    const struct offer *offer;
    struct operands host;
    uint8_t blocks[sizeof(float) * EXPERTS * K * K];
    float w[EXPERT_MATRICES][EXPERTS * K * K];
    qmat_weights *weights[EXPERT_MATRICES];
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
        }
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
    const struct experts experts = {
        problem->device,
        {.precision = precision_of(problem),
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
    if (!qmat_experts_are_accepted(&experts)) {
        run->n = 0;
        return QMAT_OK;
    }
    TRY(qmat_buffer_write(run->buffer, 0, &problem->host, sizeof problem->host));
    TRY(qmat_list_create(problem->device, &run->list));
    TRY(qmat_record_experts(run->list, &experts));
    TRY(qmat_list_submit(run->list));
    TRY(qmat_list_wait(run->list, QMAT_FOREVER));
    return qmat_buffer_read(run->buffer, 0, &run->result, sizeof run->result);
}

static double dot(const float *w, size_t row, const float *x)
{
    double sum = 0;
    for (size_t l = 0; l < K; l++)
        sum += (double) w[row * K + l] * x[l];
    return sum;
}

static bool is_right(const struct problem *problem, const struct run *run, size_t j)
{
    const struct operands *host = &problem->host;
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
    const double bound = 5 * mul_mat_error_bound(problem->offer->impl.type, precision_of(problem));
    if (qmat_is_near(run->result.y[j], y, M, bound, "gate, up, down and the weighted sum"))
        return true;
    qmat_fail(QMAT_OK, "the result was wrong: on %s at m=%d n=%" PRIu64 " k=%d, in token %zu, %s",
              qmat_type_get(problem->offer->impl.type)->name, M, run->n, K, j, qmat_last_error());
    return false;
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
    for (size_t i = 0; i < EXPERT_MATRICES; i++)
        qmat_weights_destroy(problem->weights[i]);
    free(problem);
    return status;
}
