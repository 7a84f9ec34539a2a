/* The products and the attention that a host runs for a model. A GGUF file has no graph, so they
 * come from llama.cpp's names of tensors, and are fused as hosts/ggml fuses them. */
#ifndef QMAT_TOOLS_MODEL_OPS_H
#define QMAT_TOOLS_MODEL_OPS_H

#include "model.h"
#include "tools/tune/timed_op.h"

struct model_op {
    struct op_spec spec; /* n, and the length of a cache, are left 0 */
    const char *layer;   /* of its first use: "ffn_gate+ffn_up" */
    const char *shape;   /* in words, what the spec's size leaves out */
    size_t count;        /* of its uses in one pass */
    bool is_head;        /* it gives the logits */
    double share;        /* for the caller */
};

struct model_ops {
    struct model_op *at;
    size_t count;
};

struct model_ops_params {
    enum qmat_type cache_type;
    bool (*fuses)(void *data, enum qmat_type type); /* whether products of that type are fused */
    void *data;
    bool quiet; /* it has warned before */
};

/* Each distinct op once. Warns of what it has to leave out, unless it is quiet. */
struct model_ops model_ops_find(const struct model *model, const struct model_ops_params *params);
void model_ops_free(struct model_ops *ops);

#endif
