/* Which nodes become fused products, against ggml's CPU back end. graphs.c has a whole layer. */
#include "job.h"

enum {
    WIDTH = 64,
    TOKENS = 3,
};

struct operands {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    struct ggml_tensor *w, *v, *vector, *router; /* weights */
    struct ggml_tensor *state;                   /* [WIDTH, TOKENS], which a graph may change */
    struct ggml_tensor *x, *positions, *indices; /* inputs */
};

typedef struct ggml_tensor *build_fn(const struct operands *it);

struct outcome {
    struct model weights, state;
    struct job job;
    struct operands operands;
    struct ggml_tensor *y;
    bool ok;
};

static struct outcome run(ggml_backend_dev_t owner, build_fn *build)
{
    struct outcome outcome = {
        .weights = new_model(), .state = new_model(), .job = begin_job(owner)};
    struct operands *it = &outcome.operands;
    it->context = outcome.job.context;
    it->graph = outcome.job.graph;
    it->w = ggml_new_tensor_2d(outcome.weights.context, GGML_TYPE_F32, WIDTH, WIDTH);
    it->v = ggml_dup_tensor(outcome.weights.context, it->w);
    it->vector = ggml_new_tensor_1d(outcome.weights.context, GGML_TYPE_F32, WIDTH);
    it->router = ggml_new_tensor_2d(outcome.weights.context, GGML_TYPE_F32, WIDTH, WIDTH / 2);
    it->x = ggml_new_tensor_2d(outcome.state.context, GGML_TYPE_F32, WIDTH, TOKENS);
    it->state = ggml_dup_tensor(outcome.state.context, it->x);
    it->positions = ggml_new_tensor_1d(outcome.state.context, GGML_TYPE_I32, TOKENS);
    it->indices = ggml_dup_tensor(outcome.state.context, it->positions);
    allocate_model(&outcome.weights, owner, true);
    allocate_model(&outcome.state, owner, false);
    fill(it->w, 1), fill(it->v, 2), fill(it->vector, 3), fill(it->x, 4), fill(it->state, 5);
    fill(it->router, 6);
    ggml_backend_tensor_set(it->positions, (int32_t[TOKENS]){7, 0, 2}, 0, sizeof(int32_t[TOKENS]));
    ggml_backend_tensor_set(it->indices, (int32_t[TOKENS]){2, 0, 1}, 0, sizeof(int32_t[TOKENS]));
    outcome.y = add_output(&outcome.job, build(it));
    outcome.ok = compute(&outcome.job);
    return outcome;
}

/* `ops` counts the calls into qmat. */
static void takes(int ops, const char *name, build_fn *build)
{
    const struct outcome ours = run(device, build), theirs = run(cpu_device, build);
    const bool right = ours.ok && theirs.ok && error_of(ours.y, theirs.y) < 1e-4 &&
                       error_of(ours.operands.state, theirs.operands.state) < 1e-4;
    end_profiled_job(ours.job);
    tap_ok(right && profiled("ops") == ops && profiled("on the CPU") == 0, "%s: %g ops", name,
           profiled("ops"));
    end_job(theirs.job);
    free_model(ours.weights), free_model(ours.state);
    free_model(theirs.weights), free_model(theirs.state);
}

#define MUL_MAT(w, x) ggml_mul_mat(it->context, it->w, x)
#define ADD(a, b) ggml_add(it->context, a, b)

static struct ggml_tensor *normed(const struct operands *it)
{
    return ggml_mul(it->context, ggml_rms_norm(it->context, it->x, 0.5F), it->vector);
}

static struct ggml_tensor *gate_with_biases(const struct operands *it)
{
    struct ggml_tensor *x = normed(it);
    return ADD(it->state, ggml_swiglu_split(it->context, ADD(MUL_MAT(w, x), it->vector),
                                            ADD(MUL_MAT(v, x), it->vector)));
}

static struct ggml_tensor *bias_and_rope(const struct operands *it)
{
    struct ggml_tensor *heads =
        ggml_reshape_3d(it->context, ADD(MUL_MAT(w, it->x), it->vector), WIDTH / 2, 2, TOKENS);
    return ggml_rope(it->context, heads, it->positions, WIDTH / 4, GGML_ROPE_TYPE_NEOX);
}

static struct ggml_tensor *norm_as_residual(const struct operands *it)
{
    struct ggml_tensor *x = normed(it);
    return ADD(MUL_MAT(w, x), x);
}

static struct ggml_tensor *norm_read_later(const struct operands *it)
{
    struct ggml_tensor *x = normed(it);
    return ggml_mul(it->context, ggml_tanh(it->context, MUL_MAT(w, x)), x);
}

static struct ggml_tensor *product_read_twice(const struct operands *it)
{
    struct ggml_tensor *product = MUL_MAT(w, it->x);
    return ADD(ADD(product, it->vector), product);
}

static struct ggml_tensor *product_as_output(const struct operands *it)
{
    struct ggml_tensor *product = MUL_MAT(w, it->x);
    ggml_set_output(product);
    return ADD(product, it->state);
}

static struct ggml_tensor *sum_of_products(const struct operands *it)
{
    return ADD(MUL_MAT(w, it->x), MUL_MAT(v, it->x));
}

static struct ggml_tensor *part_of_product(const struct operands *it)
{
    struct ggml_tensor *last =
        ggml_view_1d(it->context, MUL_MAT(w, it->x), WIDTH, sizeof(float[TOKENS - 1][WIDTH]));
    return ADD(last, it->vector);
}

static struct ggml_tensor *update_of_state(const struct operands *it)
{
    return ADD(ggml_add_inplace(it->context, it->state, MUL_MAT(w, it->state)), it->x);
}

/* The result lands on the bias. */
static struct ggml_tensor *result_over_a_source(const struct operands *it)
{
    struct ggml_tensor *bias = ggml_view_1d(it->context, it->state, WIDTH, 0);
    return ggml_add_inplace(it->context, it->state, ADD(MUL_MAT(w, it->x), bias));
}

static struct ggml_tensor *product_at_the_end(const struct operands *it)
{
    return MUL_MAT(w, normed(it));
}

static struct ggml_tensor *normed_and_rotated(const struct operands *it,
                                              struct ggml_tensor **normed_head)
{
    struct ggml_tensor *heads = ggml_reshape_3d(it->context, it->x, WIDTH / 2, 2, TOKENS);
    struct ggml_tensor *weight = ggml_view_1d(it->context, it->vector, WIDTH / 2, 0);
    ggml_build_forward_expand(it->graph, weight);
    *normed_head = ggml_mul(it->context, ggml_rms_norm(it->context, heads, 0.5F), weight);
    return ggml_rope(it->context, *normed_head, it->positions, WIDTH / 4, GGML_ROPE_TYPE_NEOX);
}

static struct ggml_tensor *queries(const struct operands *it)
{
    return normed_and_rotated(it, &(struct ggml_tensor *){0});
}

static struct ggml_tensor *scaled_queries(const struct operands *it)
{
    struct ggml_tensor *head = ggml_reshape_3d(it->context, it->x, WIDTH, 1, TOKENS);
    head = ggml_mul(it->context, ggml_rms_norm(it->context, head, 0.5F), it->vector);
    return ggml_scale(it->context, ggml_rope(it->context, head, it->positions, WIDTH, 0), 3);
}

static struct ggml_tensor *scaled_partial_rope(const struct operands *it)
{
    return ggml_scale(it->context, queries(it), 3);
}

static struct ggml_tensor *keys_to_cache(const struct operands *it)
{
    struct ggml_tensor *rows =
        ggml_view_2d(it->context, queries(it), WIDTH, TOKENS, sizeof(float[WIDTH]), 0);
    return ggml_set_rows(it->context, it->state, rows, it->indices);
}

static struct ggml_tensor *keys_read_again(const struct operands *it)
{
    struct ggml_tensor *rows = ggml_reshape_2d(it->context, queries(it), WIDTH, TOKENS);
    ggml_build_forward_expand(it->graph, ggml_set_rows(it->context, it->state, rows, it->indices));
    return ADD(rows, it->x);
}

static struct ggml_tensor *normed_heads_read_again(const struct operands *it)
{
    struct ggml_tensor *heads, *rotated = normed_and_rotated(it, &heads);
    return ADD(rotated, heads);
}

static struct ggml_tensor *router_with_bias(const struct operands *it)
{
    return ADD(ggml_mul_mat(it->context, it->router, it->x),
               ggml_view_1d(it->context, it->vector, WIDTH / 2, 0));
}

/* As in a gated delta net, whose gate comes some fifty nodes after its other products. */
static struct ggml_tensor *distant_gate(const struct operands *it)
{
    struct ggml_tensor *x = ggml_rms_norm(it->context, it->x, 1e-5F);
    struct ggml_tensor *y = ggml_sqr(it->context, ggml_mul_mat(it->context, it->w, x));
    for (int i = 0; i < 50; i++)
        y = ggml_reshape_2d(it->context, y, WIDTH, TOKENS);
    return ggml_mul(it->context, y, ggml_silu(it->context, ggml_mul_mat(it->context, it->v, x)));
}

void test_norm_rope(void)
{
    takes(1, "the norm and rope of each head", queries);
    takes(1, "with a scale", scaled_queries);
    takes(2, "but not after partial rope", scaled_partial_rope);
    takes(1, "with the write to a cache", keys_to_cache);
    takes(3, "keys with another reader are written", keys_read_again);
    takes(3, "and so are normed heads", normed_heads_read_again);
}

void test_fusion(void)
{
    takes(1, "norm, gate, biases and residual", gate_with_biases);
    takes(1, "bias and partial NeoX rope", bias_and_rope);
    takes(1, "a router of half a band, and its bias", router_with_bias);
    takes(4, "products that lie far apart share their norm", distant_gate);
    takes(2, "a norm with another reader is written", norm_as_residual);
    takes(4, "also beside a product that norms for itself", norm_read_later);
    takes(3, "so is a product with two readers", product_read_twice);
    takes(2, "and one that is an output", product_as_output);
    takes(2, "one product is no residual of another", sum_of_products);
    takes(2, "a part of a product has no epilogue", part_of_product);
    takes(2, "a sum in place on its input is written", update_of_state);
    takes(3, "a result over its bias is not fused", result_over_a_source);
    takes(2, "the input of a graph's last product is written", product_at_the_end);
}
