/* The small product that an implementation must get right before it first serves. Drivers do
 * miscompile, and a wrong matmul is only noticed far from its cause. */
#include "core/common/error_bound.h"
#include "core/common/parallel.h"
#include "core/list/list.h"
#include "core/tuning/tuning.h"
#include "select.h"
#include "verdict.h"

#include <stdlib.h>
#include <string.h>

/* M and N end inside a tile. K is a whole number of blocks of any type. */
enum {
    M = 40,
    N = 11,
    K = 512,
};

/* One token reaches the mat-vec kernels, and N the others. */
static const struct run {
    uint64_t n;
    enum qmat_precision precision;
} runs[] = {{1, QMAT_PRECISION_DEFAULT}, {N, QMAT_PRECISION_DEFAULT}, {1, QMAT_PRECISION_FAST}};

/* What goes into the buffer. */
struct operands {
    uint8_t blocks[sizeof(float) * M * K];
    float x[N][K];
    int32_t ids[N];
    float y[N][M];
};

struct problem {
    qmat_device *device;
    const struct offer *offer;
    enum qmat_op_kind kind;
    struct operands host;
    float w[M * K];
    qmat_weights *weights;
};

/* One run of the problem. */
struct test_case {
    const struct problem *problem;
    uint64_t n;
    enum qmat_precision precision;
    qmat_buffer *buffer;
    qmat_list *list;
    float y[N][M];
};

/* Random bytes, but for the exponents, which are brought near 1. Scales take both signs, so
 * that the weights have no common part for the sums to cancel. */
void qmat_known_blocks(const struct qmat_format *format, size_t count, uint32_t *seed,
                       uint8_t *blocks)
{
    const size_t bytes = row_bytes(format->info, count);
    for (size_t i = 0; i < bytes; i++)
        blocks[i] = random_byte(seed);
    if (format->family == QMAT_FAMILY_FLOAT) {
        const uint8_t one = format->info->type == QMAT_TYPE_F16 ? 0x3a : 0x3e;
        for (size_t i = format->info->block_bytes - 1; i < bytes; i += format->info->block_bytes)
            blocks[i] = (blocks[i] & 0x81) | one;
        return;
    }
    for (size_t at = 0; at < bytes; at += row_bytes(format->info, QMAT_SPAN)) {
        struct qmat_fields fields = {0};
        qmat_format_split(format, blocks + at, QMAT_SPAN, &fields);
        for (size_t i = 0; i < COUNT(fields.half); i++) {
            fields.half[i][0][1] = fields.half[i][1][1] = (random_byte(seed) & 0x87) | 0x20;
            if (format->scale_kind == QMAT_SCALE_E8M0)
                fields.scale[i] = (fields.scale[i] & 3) | 124;
        }
        qmat_format_join(format, &fields, QMAT_SPAN, blocks + at);
    }
}

static enum qmat_status set_up(struct problem *problem)
{
    const struct qmat_format *format = qmat_format_get(problem->offer->impl.type);
    struct operands *host = &problem->host;
    uint32_t seed = 1;
    qmat_known_blocks(format, COUNT(problem->w), &seed, host->blocks);
    for (size_t j = 0; j < N; j++)
        for (size_t l = 0; l < K; l++)
            host->x[j][l] = ((float) random_byte(&seed) - 127.5F) / 100;
    memset(host->y, 0xff, sizeof host->y);
    TRY(qmat_decode(format->info->type, host->blocks, COUNT(problem->w), problem->w));

    if (problem->kind == QMAT_OP_MUL_MAT_PLAIN)
        return QMAT_OK;
    TRY(qmat_weights_allocate(problem->device, problem->offer, (uint64_t[]){K, M, 1, 1}, NULL, 0,
                              &problem->weights));
    return qmat_weights_write(problem->weights, 0, M, host->blocks);
}

#define TENSOR(member, TYPE, ...)                                                                 \
    QMAT_PARAMS(qmat_tensor, .buffer = test->buffer, .offset = offsetof(struct operands, member), \
                .type = (TYPE), .dims = 3, .shape = {__VA_ARGS__})

/* Not through the host API, which would select an implementation and so come back here. */
static enum qmat_status record(const struct test_case *test)
{
    const struct problem *problem = test->problem;
    const qmat_device *device = problem->device;
    const enum qmat_type type = problem->offer->impl.type;
    const bool experts = problem->kind == QMAT_OP_MUL_MAT_ID;
    const uint64_t n1 = experts ? 1 : test->n;
    const uint64_t n2 = experts ? test->n : 1;

    struct qmat_operand w = {.size = sizeof w, .type = type, .shape = {K, M, 1, 1}};
    struct qmat_operand x, y, ids;
    struct access unused; /* the list has no other op to be ordered against */
    if (!problem->weights)
        TRY(qmat_import_tensor("w", device, TENSOR(blocks, type, K, M, 1), 0, &w, &unused));
    TRY(qmat_import_tensor("x", device, TENSOR(x, QMAT_TYPE_F32, K, n1, n2), 0, &x, &unused));
    TRY(qmat_import_tensor("y", device, TENSOR(y, QMAT_TYPE_F32, M, n1, n2), 0, &y, &unused));
    TRY(qmat_import_tensor("ids", device, TENSOR(ids, QMAT_TYPE_I32, 1, n2, 1), 0, &ids, &unused));
    const struct qmat_op *op =
        QMAT_PARAMS(qmat_op, .kind = problem->kind, .precision = test->precision, .w = &w, .x = &x,
                    .y = &y, .ids = experts ? &ids : NULL);
    return qmat_list_record(test->list, &(struct selected_op){op, problem->weights, problem->offer},
                            NULL, 0);
}

static enum qmat_status run_test_case(void *data, size_t index)
{
    struct test_case *test = (struct test_case *) data + index;
    const struct problem *problem = test->problem;
    TRY(qmat_buffer_create(problem->device, sizeof problem->host, &test->buffer));
    TRY(qmat_buffer_write(test->buffer, 0, &problem->host, sizeof problem->host));
    TRY(qmat_list_create(problem->device, &test->list));
    TRY(record(test));
    TRY(qmat_list_submit(test->list));
    TRY(qmat_list_wait(test->list, QMAT_FOREVER));
    return qmat_buffer_read(test->buffer, offsetof(struct operands, y), test->y, sizeof test->y);
}

static bool is_right(const struct test_case *test, size_t j)
{
    const struct problem *problem = test->problem;
    const double bound = mul_mat_error_bound(problem->offer->impl.type, test->precision);
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < M; i++) {
        double sum = 0;
        for (size_t l = 0; l < K; l++)
            sum += (double) problem->w[i * K + l] * problem->host.x[j][l];
        error += (test->y[j][i] - sum) * (test->y[j][i] - sum);
        norm += sum * sum;
    }
    return error <= bound * bound * norm;
}

/* In parallel, since nearly all of the time goes into compiling a kernel for each. */
static enum qmat_status run_test_cases(const struct problem *problem, bool *right)
{
    struct test_case tests[COUNT(runs)];
    for (size_t i = 0; i < COUNT(runs); i++)
        tests[i] =
            (struct test_case){.problem = problem,
                               .n = runs[i].n,
                               .precision = MIN(runs[i].precision, problem->offer->impl.strictest)};
    const enum qmat_status status = parallel_for(COUNT(runs), COUNT(runs), run_test_case, tests);
    for (size_t i = 0; i < COUNT(runs); i++) {
        qmat_list_destroy(tests[i].list);
        qmat_buffer_destroy(tests[i].buffer);
    }
    TRY(status);

    *right = true;
    for (size_t i = 0; i < COUNT(runs); i++)
        for (size_t j = 0; j < tests[i].n; j++)
            *right &= is_right(&tests[i], j);
    return QMAT_OK;
}

static enum qmat_status compute_verdict(qmat_device *device, const struct offer *offer,
                                        enum qmat_op_kind kind, bool *right)
{
    struct problem *problem = calloc(1, sizeof *problem);
    if (!problem)
        return NO_MEMORY();
    problem->device = device;
    problem->offer = offer;
    problem->kind = kind;
    enum qmat_status status = set_up(problem);
    if (status == QMAT_OK)
        status = run_test_cases(problem, right);
    qmat_weights_destroy(problem->weights);
    free(problem);
    return status;
}

static enum qmat_status get_verdict(qmat_device *device, const struct offer *offer,
                                    enum qmat_op_kind kind, bool *right)
{
    const uint64_t numbers[] = {(uint64_t) offer->impl.type, (uint64_t) offer->impl.rank, kind};
    const uint64_t key = qmat_tuning_digest(
        qmat_verdict_key(device, offer->plugin, offer->impl.kernels, numbers, sizeof numbers),
        device, offer);
    if (qmat_verdict_load(device, key, right))
        return QMAT_OK;
    TRY(compute_verdict(device, offer, kind, right));
    qmat_verdict_store(device, key, *right);
    return QMAT_OK;
}

/* Sets `offer->failure` if it fails. Only trouble that is not the implementation's is an error. */
enum qmat_status qmat_verify(qmat_device *device, struct offer *offer,
                             const struct requirements *required)
{
    if (!qmat_setting_get(device, "core.known_answers", 1))
        return QMAT_OK;
    for (uint64_t due = required->ops & ~offer->verified; due && !offer->failure[0];
         due &= due - 1) {
        const uint64_t kind = due & -due;
        bool right = false;
        const enum qmat_status status =
            get_verdict(device, offer, (enum qmat_op_kind) kind, &right);
        if (status == QMAT_NO_MEMORY || status == QMAT_DEVICE_LOST)
            return status;
        if (status == QMAT_OK && right) {
            offer->verified |= kind;
            continue;
        }
        qmat_set_aside(device, offer->plugin, qmat_type_get(offer->impl.type)->name, status,
                       offer->failure);
    }
    return QMAT_OK;
}
