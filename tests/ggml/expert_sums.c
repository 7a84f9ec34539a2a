/* The sum over a token's experts, built as llama.cpp builds it, against ggml's CPU back end. */
#include "job.h"

enum {
    WIDTH = 64,
    USED = 8,
};

enum option {
    RESIDUAL = 1 << 0,
    READS_SUM = 1 << 1,     /* a later node reads the sum without the residual */
    READS_TERMS = 1 << 2,   /* or the weighted terms */
    SKIPS_ONE = 1 << 3,     /* the fourth term comes twice, and the fifth never */
    SHARED_EXPERT = 1 << 4, /* independent nodes follow, which reordering must not put inside */
};

struct layer {
    struct model model;
    struct job job;
    struct ggml_tensor *y;
    bool ok;
};

static struct ggml_tensor *build(struct job *job, unsigned options,
                                 struct ggml_tensor *const *given)
{
    struct ggml_context *context = job->context;
    struct ggml_tensor *terms = ggml_mul(context, given[0], given[1]), *views[USED];
    for (size_t i = 0; i < USED; i++) {
        const size_t index = options & SKIPS_ONE && i == 4 ? 3 : i;
        views[i] =
            ggml_view_2d(context, terms, WIDTH, terms->ne[2], terms->nb[2], index * terms->nb[1]);
        ggml_build_forward_expand(job->graph, views[i]);
    }
    struct ggml_tensor *sum = views[0];
    for (int i = 1; i < USED; i++)
        sum = ggml_add(context, sum, views[i]);
    struct ggml_tensor *y = options & RESIDUAL ? ggml_add(context, sum, given[2]) : sum;
    if (options & READS_SUM)
        y = ggml_mul(context, y, sum);
    if (options & READS_TERMS)
        y = ggml_mul(context, y, views[0]);
    if (options & SHARED_EXPERT)
        y = ggml_add(context, y, ggml_scale(context, given[2], 3));
    return y;
}

static struct layer run(ggml_backend_dev_t owner, unsigned options, int64_t tokens)
{
    struct layer it = {.model = new_model(), .job = begin_job(owner)};
    struct ggml_context *context = it.model.context;
    struct ggml_tensor *given[] = {ggml_new_tensor_3d(context, GGML_TYPE_F32, WIDTH, USED, tokens),
                                   ggml_new_tensor_3d(context, GGML_TYPE_F32, 1, USED, tokens),
                                   ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, tokens)};
    allocate_model(&it.model, owner, true);
    for (unsigned i = 0; i < 3; i++)
        fill(given[i], 1 + i);
    it.y = add_output(&it.job, build(&it.job, options, given));
    it.ok = compute(&it.job);
    return it;
}

/* `ops` counts the calls into qmat. */
static void sums(const char *name, unsigned options, int64_t tokens, int ops)
{
    const struct layer ours = run(device, options, tokens),
                       theirs = run(cpu_device, options, tokens);
    const bool right = ours.ok && theirs.ok && error_of(ours.y, theirs.y) < 1e-5;
    end_profiled_job(ours.job);
    tap_ok(right && profiled("on the CPU") == 0 && profiled("ops") == ops, "%s (%g ops)", name,
           profiled("ops"));
    end_job(theirs.job);
    free_model(ours.model), free_model(theirs.model);
}

void test_expert_sums(void)
{
    sums("the sum over eight experts is one node", 0, 5, 1);
    sums("with its residual too, for a single token", RESIDUAL, 1, 1);
    sums("a shared expert runs beside it", SHARED_EXPERT, 5, 3);
    sums("a sum that has another reader leaves out the residual", RESIDUAL | READS_SUM, 5, 3);
    sums("terms that have another reader are not fused", READS_TERMS, 5, USED + 1);
    sums("nor is a sum of other views", SKIPS_ONE, 5, USED);
}
