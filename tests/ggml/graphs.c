/* Whole graphs, against ggml's CPU back end: how they are ordered, fused, recorded and reused, and
 * what happens to nodes that qmat cannot run as they stand. */
#include "job.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEAD = 64,
    HEADS = 2,
    WIDTH = HEAD * HEADS,
    CELLS = 32,
    MATRICES = 7,
};

/* One layer of a Llama, with its cache and a job of its own. */
struct layer {
    struct model weights, cache;
    struct ggml_tensor *norm, *w[MATRICES], *keys, *values;
    struct job job;
    struct ggml_tensor *x, *position, *cell, *mask, *y;
};

static struct layer load_layer(ggml_backend_dev_t owner)
{
    struct layer it = {.weights = new_model(), .cache = new_model(), .job = begin_job(owner)};
    it.norm = ggml_new_tensor_1d(it.weights.context, GGML_TYPE_F32, WIDTH);
    for (int i = 0; i < MATRICES; i++)
        it.w[i] = ggml_new_tensor_2d(it.weights.context, GGML_TYPE_F32, WIDTH, WIDTH);
    it.keys = ggml_new_tensor_2d(it.cache.context, GGML_TYPE_F16, WIDTH, CELLS);
    it.values = ggml_dup_tensor(it.cache.context, it.keys);
    allocate_model(&it.weights, owner, true);
    allocate_model(&it.cache, owner, false);
    ggml_backend_buffer_clear(it.cache.buffer, 0);
    fill(it.norm, 1);
    for (unsigned i = 0; i < MATRICES; i++)
        fill(it.w[i], 2 + i);
    return it;
}

static struct ggml_tensor *normalise(const struct layer *it, struct ggml_tensor *x)
{
    return ggml_mul(it->job.context, ggml_rms_norm(it->job.context, x, 1e-5F), it->norm);
}

static struct ggml_tensor *rotated(const struct layer *it, struct ggml_tensor *w,
                                   struct ggml_tensor *x)
{
    struct ggml_context *context = it->job.context;
    return ggml_rope(context, ggml_reshape_3d(context, ggml_mul_mat(context, w, x), HEAD, HEADS, 1),
                     it->position, HEAD, 0);
}

static struct ggml_tensor *by_head(const struct layer *it, struct ggml_tensor *cache, int64_t cells)
{
    return ggml_view_3d(it->job.context, cache, HEAD, cells, HEADS, cache->nb[1],
                        HEAD * cache->nb[0], 0);
}

/* In llama.cpp's order, in which nearly every node depends on the one before. */
static void build_layer(struct layer *it, int64_t cells)
{
    struct job *job = &it->job;
    restart_job(job);
    struct ggml_context *context = job->context;
    it->x = add_input(job, GGML_TYPE_F32, WIDTH, 1);
    it->position = add_input(job, GGML_TYPE_I32, 1, 1);
    it->cell = add_input(job, GGML_TYPE_I64, 1, 1);
    it->mask = add_input(job, GGML_TYPE_F16, cells, 1);

    struct ggml_tensor *x = normalise(it, it->x), *q = rotated(it, it->w[0], x);
    struct ggml_tensor *k = ggml_reshape_2d(context, rotated(it, it->w[1], x), WIDTH, 1);
    struct ggml_tensor *v = ggml_mul_mat(context, it->w[2], x);
    ggml_build_forward_expand(job->graph, q);
    ggml_build_forward_expand(job->graph, ggml_set_rows(context, it->keys, k, it->cell));
    ggml_build_forward_expand(job->graph, ggml_set_rows(context, it->values, v, it->cell));
    x = ggml_flash_attn_ext(context, ggml_permute(context, q, 0, 2, 1, 3),
                            by_head(it, it->keys, cells), by_head(it, it->values, cells), it->mask,
                            0.01F, 0, 0);
    x = ggml_add(context, ggml_mul_mat(context, it->w[3], ggml_reshape_1d(context, x, WIDTH)),
                 it->x);
    x = normalise(it, x);
    x = ggml_swiglu_split(context, ggml_mul_mat(context, it->w[4], x),
                          ggml_mul_mat(context, it->w[5], x));
    it->y = add_output(job, ggml_mul_mat(context, it->w[6], x));
    allocate_job(job);
}

static bool decode(struct layer *it, int32_t position)
{
    ggml_fp16_t mask[CELLS];
    for (int i = 0; i < CELLS; i++)
        mask[i] = ggml_fp32_to_fp16(i <= position ? 0 : -INFINITY);
    fill(it->x, 100 + position);
    ggml_backend_tensor_set(it->position, &position, 0, sizeof position);
    ggml_backend_tensor_set(it->cell, &(int64_t){position}, 0, sizeof(int64_t));
    ggml_backend_tensor_set(it->mask, mask, 0, ggml_nbytes(it->mask));
    return compute(&it->job);
}

/* Decodes a token for each of `cells`, and builds a graph for it unless that is 0. Leaves the
 * profile of the device's job. */
static bool decodes_like_cpu(const int64_t *cells, int32_t tokens)
{
    struct layer ours = load_layer(device), theirs = load_layer(cpu_device);
    bool right = true;
    for (int32_t i = 0; i < tokens; i++) {
        if (cells[i])
            build_layer(&ours, cells[i]), build_layer(&theirs, cells[i]);
        /* ggml's CPU attention sums in f16. */
        right &= decode(&ours, i) && decode(&theirs, i) && error_of(ours.y, theirs.y) < 5e-3;
    }
    end_profiled_job(ours.job);
    end_job(theirs.job);
    free_model(ours.weights), free_model(ours.cache);
    free_model(theirs.weights), free_model(theirs.cache);
    return right;
}

static void test_decoding(void)
{
    tap_ok(decodes_like_cpu((int64_t[]){CELLS, 0, 0, 0}, 4) && profiled("on the CPU") == 0,
           "a layer decodes with its cache on the device");
    tap_ok(profiled("graphs") == 4 && profiled("planned") == 1 && profiled("recorded") == 1,
           "a graph that runs again is neither planned nor recorded again");
    tap_ok(profiled("submissions") == 1 && profiled("inputs") == 4,
           "a token is one submission, with its inputs");
    /* norm, Q, K, V, rope and the cache; attention; output and residual; norm, gate, up and SwiGLU;
     * down */
    tap_ok(profiled("ops") == 5 && profiled("stages") == 5, "a layer is five stages");
    tap_ok(
        profile_has("fused n=1 norm f32 128x128+rope f32 128x128+rope+cache f32 128x128+cache\n") &&
            profile_has("fused n=1 norm f32 128x128+gate\n") && profiled("stage\nggml-qmat:") > 0,
        "the profile by op names and times them");

    tap_ok(decodes_like_cpu((int64_t[]){CELLS, 16, CELLS, 16, 16}, 5) && profiled("planned") == 5 &&
               profiled("recorded") == 2,
           "graphs that are built anew find their lists by their contents");
}

/* A row of ones times rows of `value`, in a graph that is built anew. */
static bool sums_rows(struct job *job, struct ggml_tensor *ones, int64_t rows, float value)
{
    restart_job(job);
    struct ggml_tensor *x = add_input(job, GGML_TYPE_F32, WIDTH, rows);
    const struct ggml_tensor *y = add_output(job, ggml_mul_mat(job->context, ones, x));
    allocate_job(job);
    for (int64_t i = 0; i < WIDTH * rows; i++)
        ((float *) x->data)[i] = value;
    bool right = compute(job);
    float *sums = bytes_of(y);
    for (int64_t i = 0; i < rows; i++)
        right &= fabsf(sums[i] / (WIDTH * value) - 1) < 1e-3F;
    free(sums);
    return right;
}

static void test_eviction(void)
{
    enum {
        PROMPT = 9000
    }; /* rows, of more than 4 MiB in all */
    struct model model = new_model();
    struct ggml_tensor *ones = ggml_new_tensor_1d(model.context, GGML_TYPE_F32, WIDTH);
    allocate_model(&model, device, true);
    for (size_t i = 0; i < WIDTH; i++)
        ggml_backend_tensor_set(ones, &(float){1}, i * sizeof(float), sizeof(float));
    struct job job = begin_job(device);
    const int64_t rows[] = {PROMPT, PROMPT, 1, PROMPT - 1, 1, PROMPT};
    bool right = true;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        right &= sums_rows(&job, ones, rows[i], (float) i + 1);
    end_profiled_job(job);
    tap_ok(right && profiled("recorded") == 4, "a prompt's list replaces the last, and no token's");
    free_model(model);
}

/* Small graphs on one matrix of state, which they may change */

typedef struct ggml_tensor *build_fn(struct ggml_context *context, struct ggml_tensor *state);

struct outcome {
    struct model model;
    struct job job;
    struct ggml_tensor *state, *y;
    bool ok;
};

static struct outcome run_twice(ggml_backend_dev_t owner, build_fn *build)
{
    struct outcome it = {.model = new_model(), .job = begin_job(owner)};
    it.state = ggml_new_tensor_2d(it.model.context, GGML_TYPE_F32, WIDTH, CELLS);
    allocate_model(&it.model, owner, true);
    fill(it.state, 1);
    it.y = add_output(&it.job, ggml_cont(it.job.context, build(it.job.context, it.state)));
    it.ok = compute(&it.job);
    it.ok &= compute(&it.job);
    return it;
}

/* `fallbacks` counts the nodes of one run that the adapter itself takes to the CPU. */
static void agrees(const char *name, build_fn *build, int fallbacks)
{
    const struct outcome ours = run_twice(device, build), theirs = run_twice(cpu_device, build);
    const bool right = ours.ok && theirs.ok && error_of(ours.y, theirs.y) < 1e-5 &&
                       error_of(ours.state, theirs.state) < 1e-5;
    end_profiled_job(ours.job);
    tap_ok(right && profiled("on the CPU") == 2 * fallbacks, "%s", name);
    end_job(theirs.job);
    free_model(ours.model), free_model(theirs.model);
}

static struct ggml_tensor *half(struct ggml_context *context, struct ggml_tensor *state, int which)
{
    return ggml_view_2d(context, state, WIDTH / 2, CELLS, state->nb[1], which * state->nb[1] / 2);
}

static struct ggml_tensor *copy_between_halves(struct ggml_context *context,
                                               struct ggml_tensor *state)
{
    return ggml_cpy(context, half(context, state, 0), half(context, state, 1));
}

static struct ggml_tensor *add_halves(struct ggml_context *context, struct ggml_tensor *state)
{
    return ggml_add_inplace(context, half(context, state, 0), half(context, state, 1));
}

/* The result lands on the bias, which qmat's norm does not allow. */
static struct ggml_tensor *norm_over_its_bias(struct ggml_context *context,
                                              struct ggml_tensor *state)
{
    struct ggml_tensor *norm = ggml_mul(context, ggml_norm(context, state, 1e-5F), state);
    return ggml_add_inplace(context, state, norm);
}

static struct ggml_tensor *norm_read_twice(struct ggml_context *context, struct ggml_tensor *state)
{
    struct ggml_tensor *norm = ggml_rms_norm(context, state, 3);
    return ggml_add(context, ggml_mul(context, norm, state), norm);
}

static struct ggml_tensor *pad_and_join(struct ggml_context *context, struct ggml_tensor *state)
{
    return ggml_concat(context, ggml_pad(context, half(context, state, 1), WIDTH / 2, 3, 0, 0),
                       state, 1);
}

static struct ggml_tensor *lacking_op(struct ggml_context *context, struct ggml_tensor *state)
{
    return ggml_mul(context, ggml_sin(context, ggml_scale(context, state, 2)), state);
}

static struct ggml_tensor *lacking_op_on_state(struct ggml_context *context,
                                               struct ggml_tensor *state)
{
    struct ggml_tensor *scaled = ggml_scale_inplace(
        context, ggml_view_2d(context, state, WIDTH, 5, state->nb[1], 3 * state->nb[1]), 2);
    return ggml_scale_inplace(context, ggml_cos_inplace(context, scaled), 3);
}

static struct ggml_tensor *lacking_op_in_place(struct ggml_context *context,
                                               struct ggml_tensor *state)
{
    return ggml_sin_inplace(context, ggml_scale(context, state, 2));
}

static struct ggml_tensor *in_place_on_cpu_result(struct ggml_context *context,
                                                  struct ggml_tensor *state)
{
    struct ggml_tensor *sine = ggml_sin(context, ggml_scale(context, state, 2));
    return ggml_mul(context, ggml_scale_inplace(context, sine, 3), state);
}

static struct ggml_tensor *norm_between_scales(struct ggml_context *context,
                                               struct ggml_tensor *state)
{
    struct ggml_tensor *norm = ggml_rms_norm(context, ggml_scale(context, state, 2), 3);
    return ggml_scale(context, ggml_mul(context, norm, state), 5);
}

static enum qmat_opcode refused_opcode;

/* Stands in front of the library's, to refuse as it does when a kernel fails its known answer. */
enum qmat_status qmat_list_node(qmat_list *list, const struct qmat_node *node)
{
    enum qmat_status (*real)(qmat_list *, const struct qmat_node *);
    *(void **) &real = dlsym(RTLD_NEXT, "qmat_list_node");
    return node->opcode == refused_opcode ? QMAT_UNSUPPORTED : real(list, node);
}

void test_graphs(void)
{
    test_decoding();
    test_eviction();
    agrees("a copy between views that interleave", copy_between_halves, 0);
    agrees("a sum of such views, in place", add_halves, 0);
    agrees("a fused norm whose result would lie on a source", norm_over_its_bias, 0);
    agrees("a norm with a second reader", norm_read_twice, 0);
    agrees("padding and concatenation", pad_and_join, 0);
    agrees("an op that qmat lacks is left to the scheduler", lacking_op, 0);
    agrees("unless it writes to memory on the device", lacking_op_on_state, 1);
    agrees("or runs in place on a result there", lacking_op_in_place, 1);
    agrees("an op in place on a result of the CPU stays there", in_place_on_cpu_result, 0);
    refused_opcode = QMAT_NODE_RMS_NORM;
    agrees("a fused norm that is refused only as it is recorded", norm_between_scales, 2);
    refused_opcode = 0;
}

void test_products_only(void)
{
    tap_ok(decodes_like_cpu((int64_t[]){CELLS, 0, 0}, 3) && profiled("on the CPU") == 2 * 3,
           "a layer decodes although the device cannot write its cache");
}
