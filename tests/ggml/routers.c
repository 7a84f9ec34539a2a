/* The routers of mixtures of experts, built as llama.cpp builds them, against ggml's CPU back end.
 */
#include "job.h"

#include <math.h>

enum {
    EXPERTS = 32,
    USED = 4,
    TOKENS = 5,
};

enum option {
    SIGMOID = 1 << 0,
    SOFTMAX_LAST = 1 << 1,
    BIAS = 1 << 2,
    NORMALIZE = 1 << 3,
    SCALE = 1 << 4,
    READS_P = 1 << 5,       /* a later node reads the probabilities of all experts */
    READS_SORT = 1 << 6,    /* or the order of all */
    LOGITS_DIE = 1 << 7,    /* so that the allocator may put a result over them */
    SHARED_EXPERT = 1 << 8, /* independent nodes follow, which reordering must not put inside */
};

struct layer {
    struct model model;
    struct job job;
    struct ggml_tensor *y;
    bool ok;
};

static struct ggml_tensor *normalize(struct ggml_context *context, struct ggml_tensor *weights)
{
    /* This floor lies among the sums of a softmax's top four. */
    struct ggml_tensor *sum = ggml_clamp(context, ggml_sum_rows(context, weights), 0.25F, INFINITY);
    return ggml_div(context, weights, sum);
}

/* Each chosen expert gives its row of a table, so the result depends on the ids and the weights. */
static struct ggml_tensor *build(struct job *job, unsigned options, struct ggml_tensor *logits,
                                 struct ggml_tensor *bias, struct ggml_tensor *table)
{
    struct ggml_context *context = job->context;
    if (options & LOGITS_DIE)
        logits = ggml_scale(context, logits, 2);
    struct ggml_tensor *p = options & SOFTMAX_LAST ? logits
                            : options & SIGMOID    ? ggml_sigmoid(context, logits)
                                                   : ggml_soft_max(context, logits);
    struct ggml_tensor *ids =
        ggml_argsort_top_k(context, options & BIAS ? ggml_add(context, p, bias) : p, USED);
    struct ggml_tensor *weights =
        ggml_get_rows(context, ggml_reshape_3d(context, p, 1, EXPERTS, TOKENS), ids);
    weights = ggml_reshape_2d(context, weights, USED, TOKENS);
    if (options & SOFTMAX_LAST)
        weights = ggml_soft_max(context, weights);
    if (options & NORMALIZE)
        weights = normalize(context, weights);
    weights = ggml_reshape_3d(context, weights, 1, USED, TOKENS);
    if (options & SCALE)
        weights = ggml_scale(context, weights, 2.5F);
    ggml_build_forward_expand(job->graph, weights);

    struct ggml_tensor *y = ggml_mul(context, ggml_get_rows(context, table, ids), weights);
    if (options & SHARED_EXPERT)
        y = ggml_add(context, y, ggml_scale(context, bias, 3));
    if (options & READS_P)
        y = ggml_add(context, y, ggml_reshape_3d(context, p, EXPERTS, 1, TOKENS));
    if (options & READS_SORT)
        y = ggml_concat(context, y, ggml_get_rows(context, table, ids->src[0]), 1);
    return y;
}

static struct layer run(ggml_backend_dev_t owner, unsigned options)
{
    struct layer it = {.model = new_model(), .job = begin_job(owner)};
    struct ggml_context *context = it.model.context;
    struct ggml_tensor *tensors[] = {
        ggml_new_tensor_2d(context, GGML_TYPE_F32, EXPERTS, TOKENS),
        ggml_new_tensor_1d(context, GGML_TYPE_F32, EXPERTS),
        ggml_new_tensor_3d(context, GGML_TYPE_F32, EXPERTS, EXPERTS, TOKENS),
    };
    allocate_model(&it.model, owner, true);
    /* No two logits are equal, since ggml leaves the order of ties open. */
    for (size_t i = 0; i < (size_t) EXPERTS * TOKENS; i++)
        ggml_backend_tensor_set(tensors[0], &(float){sinf((float) i)}, i * sizeof(float),
                                sizeof(float));
    fill(tensors[1], 1);
    fill(tensors[2], 2);
    it.y = add_output(&it.job, build(&it.job, options, tensors[0], tensors[1], tensors[2]));
    it.ok = compute(&it.job);
    return it;
}

/* `ops` counts the calls into qmat, of which two follow every router. */
static void routes(const char *name, unsigned options, int ops)
{
    const struct layer ours = run(device, options), theirs = run(cpu_device, options);
    const bool right = ours.ok && theirs.ok && error_of(ours.y, theirs.y) < 1e-5;
    end_profiled_job(ours.job);
    tap_ok(right && profiled("graphs") == 1 && profiled("on the CPU") == 0 &&
               profiled("ops") == ops,
           "%s (%g ops)", name, profiled("ops"));
    end_job(theirs.job);
    free_model(ours.model), free_model(theirs.model);
}

void test_routers(void)
{
    routes("a bare router is one node", 0, 3);
    routes("so is that of Qwen3 and Mixtral", NORMALIZE, 3);
    routes("that of GLM", SIGMOID | BIAS | NORMALIZE | SCALE, 3);
    routes("and that of gpt-oss", SOFTMAX_LAST, 3);
    routes("reordering leaves a router whole", NORMALIZE | SHARED_EXPERT, 5);
    routes("logits that lie under a result are copied", NORMALIZE | SCALE | LOGITS_DIE, 5);
    routes("a router whose probabilities have another reader is not fused", NORMALIZE | READS_P, 9);
    routes("nor one whose whole order has", READS_SORT, 8);
}
