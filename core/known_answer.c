/* The small product that an implementation must get right before it first serves. Drivers do
 * miscompile, and a wrong matmul is only noticed far from its cause. */
#include "core.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* M and N end inside a tile. K is a whole number of blocks of any type. */
enum {
    M = 40,
    N = 11,
    K = 512,
};

/* One vector reaches the mat-vec kernels, and N the others. */
static const struct run {
    uint64_t n;
    enum qmat_precision precision;
} runs[] = {{1, QMAT_PRECISION_DEFAULT}, {N, QMAT_PRECISION_DEFAULT}, {1, QMAT_PRECISION_FAST}};

/* What goes into the buffer. */
struct operands {
    uint8_t blocks[M * K * sizeof(float)];
    float x[N][K];
    int32_t ids[N];
    float y[N][M];
};

struct trial {
    const struct offer *offer;
    enum qmat_op_kind kind;
    struct operands host;
    float w[M][K];
    qmat_weights *weights;
    qmat_buffer *buffer;
    qmat_list *list;
    bool wrong;
};

static uint8_t random_byte(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return (uint8_t) (*seed >> 24);
}

/* Random bytes, but for the exponents, which are brought near 1. Scales take both signs, so
 * that the weights have no common part for the sums to cancel. */
static void make_blocks(const struct qmat_format *format, uint32_t *seed, uint8_t *blocks)
{
    const size_t bytes = M * row_bytes(format->info, K);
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

static enum qmat_status set_up(qmat_device *device, struct trial *trial)
{
    const struct qmat_format *format = qmat_format_get(trial->offer->impl.type);
    uint32_t seed = 1;
    make_blocks(format, &seed, trial->host.blocks);
    for (size_t j = 0; j < N; j++)
        for (size_t l = 0; l < K; l++)
            trial->host.x[j][l] = ((float) random_byte(&seed) - 127.5F) / 100;
    for (size_t i = 0; i < M; i++)
        TRY(qmat_decode(format->info->type, trial->host.blocks + i * row_bytes(format->info, K), K,
                        trial->w[i]));

    if (trial->kind != QMAT_OP_MUL_MAT_PLAIN) {
        TRY(qmat_weights_allocate(device, trial->offer, (uint64_t[]){K, M, 1, 1}, &trial->weights));
        TRY(qmat_weights_write(trial->weights, 0, M, trial->host.blocks));
    }
    TRY(qmat_buffer_create(device, sizeof trial->host, &trial->buffer));
    return qmat_list_create(device, &trial->list);
}

#define TENSOR(member, TYPE, ...)                                                                  \
    QMAT_PARAMS(qmat_tensor, .buffer = trial->buffer, .offset = offsetof(struct operands, member), \
                .type = (TYPE), .dims = 3, .shape = {__VA_ARGS__})

static enum qmat_status record(struct trial *trial, uint64_t n, enum qmat_precision precision)
{
    if (trial->kind == QMAT_OP_MUL_MAT_ID)
        return qmat_list_mul_mat_id(trial->list,
                                    QMAT_PARAMS(qmat_mul_mat_id, .weights = trial->weights,
                                                .x = TENSOR(x, QMAT_TYPE_F32, K, 1, n),
                                                .ids = TENSOR(ids, QMAT_TYPE_I32, 1, n, 1),
                                                .y = TENSOR(y, QMAT_TYPE_F32, M, 1, n),
                                                .precision = precision));
    const struct qmat_tensor *plain = TENSOR(blocks, trial->offer->impl.type, K, M, 1);
    return qmat_record_mul_mat(
        trial->list,
        QMAT_PARAMS(qmat_mul_mat, .weights = trial->weights, .w = trial->weights ? NULL : plain,
                    .x = TENSOR(x, QMAT_TYPE_F32, K, n, 1), .y = TENSOR(y, QMAT_TYPE_F32, M, n, 1),
                    .precision = precision),
        trial->offer);
}

static bool is_right(const struct trial *trial, size_t j, enum qmat_precision precision)
{
    double bound = trial->offer->impl.type == QMAT_TYPE_BF16 ? 3e-3 : 1e-3;
    if (precision == QMAT_PRECISION_FAST)
        bound = 1e-2;
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < M; i++) {
        double sum = 0;
        for (size_t l = 0; l < K; l++)
            sum += (double) trial->w[i][l] * trial->host.x[j][l];
        error += (trial->host.y[j][i] - sum) * (trial->host.y[j][i] - sum);
        norm += sum * sum;
    }
    return error <= bound * bound * norm;
}

static enum qmat_status try_run(struct trial *trial, const struct run *run)
{
    const enum qmat_precision precision = MIN(run->precision, trial->offer->impl.strictest);
    memset(trial->host.y, 0xff, sizeof trial->host.y);
    TRY(qmat_buffer_write(trial->buffer, 0, &trial->host, sizeof trial->host));
    TRY(qmat_list_reset(trial->list));
    TRY(record(trial, run->n, precision));
    TRY(qmat_list_submit(trial->list));
    TRY(qmat_list_wait(trial->list, QMAT_FOREVER));
    TRY(qmat_buffer_read(trial->buffer, offsetof(struct operands, y), trial->host.y,
                         sizeof trial->host.y));
    for (size_t j = 0; j < run->n; j++)
        trial->wrong |= !is_right(trial, j, precision);
    return QMAT_OK;
}

static enum qmat_status compute_verdict(qmat_device *device, const struct offer *offer,
                                        enum qmat_op_kind kind, bool *right)
{
    struct trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return NO_MEMORY();
    trial->offer = offer;
    trial->kind = kind;
    enum qmat_status status = set_up(device, trial);
    for (size_t i = 0; i < COUNT(runs) && status == QMAT_OK; i++)
        status = try_run(trial, &runs[i]);
    *right = !trial->wrong;
    qmat_list_destroy(trial->list);
    qmat_buffer_destroy(trial->buffer);
    qmat_weights_destroy(trial->weights);
    free(trial);
    return status;
}

static uint64_t verdict_key(const qmat_device *device, const struct offer *offer, uint64_t kind)
{
    const uint64_t numbers[] = {offer->plugin->build, (uint64_t) offer->impl.type,
                                (uint64_t) offer->impl.rank, kind};
    const char *texts[] = {"verdict", offer->plugin->info.name, offer->impl.kernels,
                           device->settings, device->overrides ? device->overrides : ""};
    uint64_t key = qmat_digest(0, numbers, sizeof numbers);
    for (size_t i = 0; i < COUNT(texts); i++)
        key = qmat_digest(key, texts[i], strlen(texts[i]) + 1);
    return key;
}

static enum qmat_status get_verdict(qmat_device *device, const struct offer *offer,
                                    enum qmat_op_kind kind, bool *right)
{
    const uint64_t key = verdict_key(device, offer, kind);
    size_t bytes;
    uint8_t *cached = qmat_cache_load(device, key, &bytes);
    if (cached) {
        *right = bytes == 1 && *cached == 1;
        free(cached);
        return QMAT_OK;
    }
    TRY(compute_verdict(device, offer, kind, right));
    qmat_cache_store(device, key, &(uint8_t){*right}, 1);
    return QMAT_OK;
}

/* Sets `offer->fault` if it fails. Only trouble that is not the implementation's is an error. */
enum qmat_status qmat_verify(qmat_device *device, struct offer *offer, const struct demand *demand)
{
    for (uint64_t due = demand->ops & ~offer->verified; due && !offer->fault[0]; due &= due - 1) {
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
        (void) snprintf(offer->fault, sizeof offer->fault, "failed its known-answer check: %.200s",
                        status == QMAT_OK ? "the result was wrong" : qmat_last_error());
        qmat_log(device, QMAT_LOG_WARNING, "setting %s aside for %s on %s: it %s",
                 offer->plugin->info.name, qmat_type_get(offer->impl.type)->name,
                 device->found->info.name, offer->fault);
    }
    return QMAT_OK;
}
