/* The experts of a layer, built as llama.cpp builds them, against ggml's CPU back end. */
#include "job.h"

enum {
    WIDTH = 64,
    EXPERTS = 5,
    USED = 3,
    MOST_TOKENS = 9,
};

enum option {
    BIASES = 1 << 0,        /* and the GLU of gpt-oss */
    READS_HIDDEN = 1 << 1,  /* a later node reads the GLU's result */
    OTHER_IDS = 1 << 2,     /* for the down product */
    SHARED_EXPERT = 1 << 3, /* independent nodes follow, which reordering must not put inside */
};

struct layer {
    struct model weights, inputs;
    struct job job;
    struct ggml_tensor *matrices[3], *biases[3];
    struct ggml_tensor *x, *ids[2], *router_weights, *y;
    bool ok;
};

static struct ggml_tensor *product(const struct layer *it, unsigned options, int matrix,
                                   struct ggml_tensor *x)
{
    struct ggml_tensor *ids = it->ids[matrix == 2 && options & OTHER_IDS];
    struct ggml_tensor *y = ggml_mul_mat_id(it->job.context, it->matrices[matrix], x, ids);
    return options & BIASES ? ggml_add_id(it->job.context, y, it->biases[matrix], ids) : y;
}

static struct ggml_tensor *build(const struct layer *it, unsigned options)
{
    struct ggml_context *context = it->job.context;
    const int64_t tokens = it->x->ne[1];
    struct ggml_tensor *x = ggml_reshape_3d(context, it->x, WIDTH, 1, tokens), *views[USED];
    struct ggml_tensor *gate = product(it, options, 0, x), *up = product(it, options, 1, x);
    struct ggml_tensor *hidden = options & BIASES ? ggml_swiglu_oai(context, gate, up, 1.702F, 0.5F)
                                                  : ggml_swiglu_split(context, gate, up);
    struct ggml_tensor *terms =
        ggml_mul(context, product(it, options, 2, hidden), it->router_weights);
    for (size_t i = 0; i < USED; i++) {
        views[i] = ggml_view_2d(context, terms, WIDTH, tokens, terms->nb[2], i * terms->nb[1]);
        ggml_build_forward_expand(it->job.graph, views[i]);
    }
    struct ggml_tensor *y = ggml_add(context, ggml_add(context, views[0], views[1]), views[2]);
    y = ggml_add(context, y, options & SHARED_EXPERT ? ggml_scale(context, it->x, 3) : it->x);
    if (options & READS_HIDDEN)
        y = ggml_mul(context, y, ggml_view_2d(context, hidden, WIDTH, tokens, hidden->nb[2], 0));
    return y;
}

static struct layer run(ggml_backend_dev_t owner, unsigned options, int64_t tokens)
{
    struct layer it = {.weights = new_model(), .inputs = new_model(), .job = begin_job(owner)};
    for (int i = 0; i < 3; i++) {
        it.matrices[i] =
            ggml_new_tensor_3d(it.weights.context, GGML_TYPE_F32, WIDTH, WIDTH, EXPERTS);
        it.biases[i] = ggml_new_tensor_2d(it.weights.context, GGML_TYPE_F32, WIDTH, EXPERTS);
    }
    it.x = ggml_new_tensor_2d(it.inputs.context, GGML_TYPE_F32, WIDTH, tokens);
    it.router_weights = ggml_new_tensor_3d(it.inputs.context, GGML_TYPE_F32, 1, USED, tokens);
    for (int i = 0; i < 2; i++)
        it.ids[i] = ggml_new_tensor_2d(it.inputs.context, GGML_TYPE_I32, USED, tokens);
    allocate_model(&it.weights, owner, true);
    allocate_model(&it.inputs, owner, false);
    for (unsigned i = 0; i < 3; i++)
        fill(it.matrices[i], 1 + i), fill(it.biases[i], 4 + i);
    fill(it.x, 7), fill(it.router_weights, 8);
    int32_t ids[MOST_TOKENS * USED + 1];
    for (int i = 0; i <= MOST_TOKENS * USED; i++)
        ids[i] = 2 * i % EXPERTS;
    for (int i = 0; i < 2; i++)
        ggml_backend_tensor_set(it.ids[i], &ids[i], 0, ggml_nbytes(it.ids[i]));
    it.y = add_output(&it.job, build(&it, options));
    it.ok = compute(&it.job);
    return it;
}

/* `ops` counts the calls into qmat. */
static void takes(int ops, const char *name, unsigned options, int64_t tokens)
{
    const struct layer ours = run(device, options, tokens),
                       theirs = run(cpu_device, options, tokens);
    const bool right = ours.ok && theirs.ok && error_of(ours.y, theirs.y) < 1e-4;
    end_profiled_job(ours.job);
    tap_ok(right && profiled("on the CPU") == 0 && profiled("ops") == ops, "%s (%g ops)", name,
           profiled("ops"));
    end_job(theirs.job);
    free_model(ours.weights), free_model(ours.inputs);
    free_model(theirs.weights), free_model(theirs.inputs);
}

void test_experts(void)
{
    takes(1, "the experts of a token are one op, with their sum and the residual", 0, 1);
    takes(1, "with biases and a limit too", BIASES, MOST_TOKENS);
    takes(2, "a shared expert runs before them, and is their residual", SHARED_EXPERT, 1);
    takes(6, "hidden values with another reader are written", READS_HIDDEN, 1);
    takes(5, "products on different ids stay apart", OTHER_IDS, 1);
}
