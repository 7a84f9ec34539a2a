#include "peer.h"

#include "tools/harness/util.h"

#include <err.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-vulkan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sums in f16 take ggml to about 1e-2. A different product is at about 1. */
#define PLAUSIBLE_ERROR 0.1

/* ggml is timed by the host's clock, so its batches are longer than ours: starting one and waiting
 * for its end then add well under 1%. */
#define LONGER_BATCHES 2

/* An op's result, activations and ids, and the views of its operands. */
#define TENSORS_PER_OP 6

struct peer {
    const char *name;
    ggml_backend_t backend;
};

struct peer_weights {
    ggml_backend_t backend;
    bool plain;
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    size_t count;
    struct ggml_tensor **copies;
};

struct batch {
    const struct peer_weights *weights;
    const struct problem *problem;
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_tensor *x, *y;
    struct ggml_cgraph *graph;
};

static void log_problems(enum ggml_log_level level, const char *text, void *data)
{
    (void) data;
    if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

struct peer *peer_open(const char *device_name, bool tensor_cores)
{
    static const char *const switches[] = {"GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2"};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (tensor_cores)
            unsetenv(switches[i]);
        else
            setenv(switches[i], "1", true);
    }
    ggml_log_set(log_problems, NULL);

    struct peer *peer = must_alloc(1, sizeof *peer);
    peer->name = tensor_cores ? "ggml-vulkan" : "ggml-vulkan-simt";
    ggml_backend_reg_t vulkan = ggml_backend_vk_reg();
    for (size_t i = 0; vulkan && !peer->backend && i < ggml_backend_reg_dev_count(vulkan); i++) {
        ggml_backend_dev_t device = ggml_backend_reg_dev_get(vulkan, i);
        if (!strcmp(ggml_backend_dev_description(device), device_name))
            peer->backend = ggml_backend_dev_init(device, NULL);
    }
    if (!peer->backend)
        errx(1, "ggml does not list %s; GGML_VK_VISIBLE_DEVICES=0 shows it a software device",
             device_name);
    warnx("peer: %s of ggml %s", peer->name, ggml_version());
    return peer;
}

void peer_close(struct peer *peer)
{
    if (peer)
        ggml_backend_free(peer->backend);
    free(peer);
}

const char *peer_name(const struct peer *peer)
{
    return peer->name;
}

static struct ggml_context *new_context(size_t tensors)
{
    return ggml_init((struct ggml_init_params){
        .mem_size = tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false),
        .no_alloc = true,
    });
}

static struct ggml_tensor *new_tensor(struct ggml_context *context, enum ggml_type type,
                                      const uint64_t shape[QMAT_MAX_DIMS])
{
    return ggml_new_tensor_4d(context, type, (int64_t) shape[0], (int64_t) shape[1],
                              (int64_t) shape[2], (int64_t) shape[3]);
}

/* A tensor of that shape in which dimensions 1 and 2 have changed places in memory. */
static struct ggml_tensor *new_interleaved(struct ggml_context *context, enum ggml_type type,
                                           const uint64_t shape[QMAT_MAX_DIMS])
{
    const uint64_t stored[] = {shape[0], shape[2], shape[1], shape[3]};
    return ggml_permute(context, new_tensor(context, type, stored), 0, 2, 1, 3);
}

static ggml_backend_buffer_t allocate(struct ggml_context *context, ggml_backend_t backend)
{
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    if (!buffer)
        errx(1, "ggml is out of device memory");
    return buffer;
}

static void *interleave_rows(const struct matrices *w)
{
    uint64_t row_bytes = type_bytes(w->type, w->shape[0]);
    char *rows = must_alloc(matrices_bytes(w), 1);
    for (uint64_t matrix = 0; matrix < w->shape[2]; matrix++)
        for (uint64_t row = 0; row < w->shape[1]; row++)
            memcpy(rows + (row * w->shape[2] + matrix) * row_bytes,
                   (const char *) w->blocks + (matrix * w->shape[1] + row) * row_bytes, row_bytes);
    return rows;
}

struct peer_weights *peer_weights_create(struct peer *peer, const struct matrices *w,
                                         const struct profiler_params *params)
{
    struct peer_weights *weights = must_alloc(1, sizeof *weights);
    *weights = (struct peer_weights){
        .backend = peer->backend,
        .plain = params->op == &mul_mat_plain_op,
        .context = new_context(2 * params->copies),
        .count = params->copies,
        .copies = must_alloc(params->copies, sizeof(struct ggml_tensor *)),
    };
    for (size_t i = 0; i < weights->count; i++)
        weights->copies[i] = (weights->plain ? new_interleaved : new_tensor)(
            weights->context, (enum ggml_type) w->type, w->shape);
    weights->buffer = allocate(weights->context, peer->backend);
    ggml_backend_buffer_set_usage(weights->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);

    void *interleaved = weights->plain ? interleave_rows(w) : NULL;
    for (size_t i = 0; i < weights->count; i++)
        ggml_backend_tensor_set(weights->copies[i], interleaved ? interleaved : w->blocks, 0,
                                matrices_bytes(w));
    free(interleaved);
    return weights;
}

void peer_weights_free(struct peer_weights *weights)
{
    if (!weights)
        return;
    ggml_backend_buffer_free(weights->buffer);
    ggml_free(weights->context);
    free(weights->copies);
    free(weights);
}

/* Gives `tensor` the memory of `owner`. */
static struct ggml_tensor *alias(struct ggml_tensor *tensor, const struct ggml_tensor *owner)
{
    ggml_backend_tensor_alloc(owner->buffer, tensor->view_src ? tensor->view_src : tensor,
                              owner->data);
    if (tensor->view_src)
        ggml_backend_view_init(tensor);
    return tensor;
}

/* A new tensor each time, since ggml skips converting the activations that it has just converted.
 * Its kernel for one token of attention is chosen by the strides that llama.cpp gives the queries,
 * which for one token describe the same memory. */
static struct ggml_tensor *new_activations(const struct batch *batch)
{
    const uint64_t *shape = batch->problem->src[SRC_X].shape;
    bool one_query = batch->weights->plain && shape[1] == 1;
    return alias((one_query ? new_interleaved : new_tensor)(batch->context, GGML_TYPE_F32, shape),
                 batch->x);
}

static struct ggml_tensor *new_ids(const struct batch *batch, struct ggml_tensor *all, size_t op,
                                   size_t ops)
{
    struct ggml_tensor *ids =
        ggml_view_2d(batch->context, all, all->ne[0], all->ne[1], all->nb[1], op * all->nb[2]);
    ggml_backend_view_init(ids);
    /* As a leaf it is no node of the graph, and costs ggml no time to pass over. */
    ids->op = GGML_OP_NONE;

    int32_t *values = must_alloc(ggml_nbytes(ids), 1);
    problem_vary_source(batch->problem, SRC_IDS, op, ops, values);
    ggml_backend_tensor_set(ids, values, 0, ggml_nbytes(ids));
    free(values);
    return ids;
}

/* All ops write the same memory, which makes ggml put each behind the one before. */
static struct batch batch_create(const struct peer_weights *weights, const struct problem *problem,
                                 size_t ops)
{
    size_t tensors = TENSORS_PER_OP * (ops + 1);
    struct ggml_context *context = new_context(tensors);
    struct batch batch = {
        .weights = weights,
        .problem = problem,
        .context = context,
        .x = new_tensor(context, GGML_TYPE_F32, problem->src[SRC_X].shape),
        .y = new_tensor(context, GGML_TYPE_F32, problem->dst_shape),
        .graph = ggml_new_graph_custom(context, tensors, false),
    };
    const uint64_t ids_shape[] = {problem->dst_shape[1], problem->dst_shape[2], ops, 1};
    struct ggml_tensor *ids =
        problem->src[SRC_IDS].data ? new_tensor(context, GGML_TYPE_I32, ids_shape) : NULL;
    batch.buffer = allocate(context, weights->backend);
    ggml_backend_buffer_clear(batch.buffer, 0xff); /* NaN, until the result is written */
    ggml_backend_tensor_set(batch.x, problem->src[SRC_X].data, 0, ggml_nbytes(batch.x));

    for (size_t op = 0; op < ops; op++) {
        struct ggml_tensor *w = weights->copies[op % weights->count];
        struct ggml_tensor *x = new_activations(&batch);
        struct ggml_tensor *y = ids ? ggml_mul_mat_id(context, w, x, new_ids(&batch, ids, op, ops))
                                    : ggml_mul_mat(context, w, x);
        if (!ggml_backend_supports_op(weights->backend, y))
            errx(1, "ggml declines %s on %s", ggml_op_desc(y), ggml_type_name(w->type));
        ggml_build_forward_expand(batch.graph, alias(y, batch.y));
    }
    return batch;
}

static void batch_free(const struct batch *batch)
{
    ggml_backend_buffer_free(batch->buffer);
    ggml_free(batch->context);
}

static enum qmat_status batch_run(void *data, double *us)
{
    const struct batch *batch = data;
    double start = seconds_now();
    enum ggml_status status = ggml_backend_graph_compute(batch->weights->backend, batch->graph);
    *us = (seconds_now() - start) * 1e6;
    if (status)
        errx(1, "ggml failed: %s", ggml_status_to_string(status));
    return QMAT_OK;
}

static struct measurement batch_verify(const struct batch *batch, const struct reference *reference)
{
    float *y = must_alloc(ggml_nbytes(batch->y), 1);
    ggml_backend_tensor_get(batch->y, y, 0, ggml_nbytes(batch->y));
    struct deviation deviation = reference_compare(reference, y);
    free(y);
    return (struct measurement){.deviation = deviation,
                                .correct = deviation.error < PLAUSIBLE_ERROR};
}

/* The first run compiles. */
static double estimate_us(const struct peer_weights *weights, const struct problem *problem)
{
    const size_t ops = 4;
    struct batch batch = batch_create(weights, problem, ops);
    double us = 0;
    batch_run(&batch, &us);
    batch_run(&batch, &us);
    batch_free(&batch);
    return us / (double) ops;
}

struct measurement peer_time(const struct peer_weights *weights, const struct problem *problem,
                             const struct reference *reference, double warmup)
{
    size_t ops = LONGER_BATCHES * timing_batch_ops(weights->count, estimate_us(weights, problem));
    struct batch batch = batch_create(weights, problem, ops);
    double us = 0;
    timing_median(batch_run, &batch, warmup, &us);
    struct measurement measurement = batch_verify(&batch, reference);
    measurement.us = us / (double) ops;
    batch_free(&batch);
    return measurement;
}

struct measurement peer_verify(const struct peer_weights *weights, const struct problem *problem,
                               const struct reference *reference)
{
    struct batch batch = batch_create(weights, problem, 1);
    double us = 0;
    batch_run(&batch, &us);
    struct measurement measurement = batch_verify(&batch, reference);
    batch_free(&batch);
    return measurement;
}
