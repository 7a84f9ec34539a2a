/* The table of the ggml ops that the adapter takes, and the lowering of most. The layout of
 * op_params is ggml's. */
#include "nodes.h"

#include <math.h>
#include <string.h>

const char *begin_node(struct plan *plan, struct step *step, enum qmat_opcode opcode,
                       const struct ggml_tensor *node, int sources)
{
    init_step(step, STEP_NODE, opcode);
    step->precision = plan->adapter->precision;
    for (int i = 0; i < sources; i++)
        LOWER(take_source(plan, node->src[i], &step->src[i]));
    return take_result(plan, node, &step->dst);
}

static const char *lower_plainly(struct plan *plan, const struct ggml_tensor *node,
                                 enum qmat_opcode opcode, int sources)
{
    struct step step;
    LOWER(begin_node(plan, &step, opcode, node, sources));
    return add_node(plan, &step);
}

/* Copies */

/* A CPY's second source, and SET_ROWS's third, only name the result. */
static const char *lower_copy(struct plan *plan, const struct ggml_tensor *node)
{
    /* 16-bit values often lie halfway between two codes. qmat rounds them as ggml's reference does,
     * and ggml's CPU back end, which has vector code for this one type, another way. */
    const enum ggml_type from = node->src[0]->type;
    if (node->type == GGML_TYPE_Q8_0 && (from == GGML_TYPE_F16 || from == GGML_TYPE_BF16))
        return "ties would round otherwise than on the CPU";
    return lower_plainly(plan, node, QMAT_NODE_COPY, 1);
}

static const char *lower_get_rows(struct plan *plan, const struct ggml_tensor *node)
{
    /* The scheduler would upload the table for every graph. This also turns off llama.cpp's cache
     * of experts. */
    const struct ggml_tensor *table = root_of(node->src[0]);
    if (is_on_cpu(table) && table->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
        return "the weights are in the CPU's memory";
    return lower_plainly(plan, node, QMAT_NODE_GET_ROWS, 2);
}

static const char *lower_set_rows(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_plainly(plan, node, QMAT_NODE_SET_ROWS, 2);
}

/* Element by element */

static const char *lower_add(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_plainly(plan, node, QMAT_NODE_ADD, 2);
}

static const char *lower_sub(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_plainly(plan, node, QMAT_NODE_SUB, 2);
}

static const char *lower_div(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_plainly(plan, node, QMAT_NODE_DIV, 2);
}

static const char *lower_add_id(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_plainly(plan, node, QMAT_NODE_ADD_ID, 3);
}

static const char *lower_mul(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_plainly(plan, node, QMAT_NODE_MUL, 2);
}

static const char *lower_square(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_MUL, node, 1));
    step.src[1] = step.src[0];
    return add_node(plan, &step);
}

const char *add_scale(struct plan *plan, const struct qmat_tensor *x, const struct qmat_tensor *y,
                      float scale, float bias)
{
    struct step step;
    init_step(&step, STEP_NODE, QMAT_NODE_SCALE);
    step.src[0] = *x;
    step.dst = *y;
    step.params.size = sizeof step.params.scale;
    step.params.scale.scale = scale;
    step.params.scale.bias = bias;
    return add_node(plan, &step);
}

static const char *lower_as_scale(struct plan *plan, const struct ggml_tensor *node, float scale,
                                  float bias)
{
    struct qmat_tensor x, y;
    LOWER(take_source(plan, node->src[0], &x));
    LOWER(take_result(plan, node, &y));
    return add_scale(plan, &x, &y, scale, bias);
}

static const char *lower_scale(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_as_scale(plan, node, float_param(node, 0), float_param(node, 1));
}

/* Adding -0 changes no value, not even the sign of a zero. */
static const char *lower_repeat(struct plan *plan, const struct ggml_tensor *node)
{
    return lower_as_scale(plan, node, 1, -0.0F);
}

/* The quick GELU is x * sigmoid(alpha * x), and gpt-oss has the same alpha. ggml 0.11 has no name
 * for the other variant. */
static const char *set_limited_glu(struct qmat_activation_params *params,
                                   const struct ggml_tensor *node)
{
    const float alpha = float_param(node, 2);
    params->size = sizeof *params;
    params->limit = float_param(node, 3);
    if (node->op_params[0] == GGML_GLU_OP_SWIGLU_OAI && (alpha == 1.702F || alpha == 1)) {
        params->function = alpha == 1 ? QMAT_ACTIVATION_SILU : QMAT_ACTIVATION_GELU_QUICK;
        params->up_bias = 1;
    } else if (strcmp(ggml_op_desc(node), "SWIGLU_CLAMP") == 0 && alpha == 0) {
        params->function = QMAT_ACTIVATION_SILU;
    }
    return params->function && params->limit > 0 ? NULL : "qmat lacks this variant of the op";
}

static const char *set_activation(struct step *step, const struct ggml_tensor *node)
{
    static const struct {
        enum ggml_op op;
        int32_t variant;
        enum qmat_activation function;
    } activations[] = {
        {GGML_OP_GLU, GGML_GLU_OP_SWIGLU, QMAT_ACTIVATION_SILU},
        {GGML_OP_GLU, GGML_GLU_OP_GEGLU, QMAT_ACTIVATION_GELU},
        {GGML_OP_GLU, GGML_GLU_OP_GEGLU_ERF, QMAT_ACTIVATION_GELU_ERF},
        {GGML_OP_GLU, GGML_GLU_OP_GEGLU_QUICK, QMAT_ACTIVATION_GELU_QUICK},
        {GGML_OP_GLU, GGML_GLU_OP_REGLU, QMAT_ACTIVATION_RELU},
        {GGML_OP_UNARY, GGML_UNARY_OP_SILU, QMAT_ACTIVATION_SILU},
        {GGML_OP_UNARY, GGML_UNARY_OP_GELU, QMAT_ACTIVATION_GELU},
        {GGML_OP_UNARY, GGML_UNARY_OP_GELU_ERF, QMAT_ACTIVATION_GELU_ERF},
        {GGML_OP_UNARY, GGML_UNARY_OP_GELU_QUICK, QMAT_ACTIVATION_GELU_QUICK},
        {GGML_OP_UNARY, GGML_UNARY_OP_RELU, QMAT_ACTIVATION_RELU},
        {GGML_OP_UNARY, GGML_UNARY_OP_SIGMOID, QMAT_ACTIVATION_SIGMOID},
        {GGML_OP_UNARY, GGML_UNARY_OP_TANH, QMAT_ACTIVATION_TANH},
        {GGML_OP_UNARY, GGML_UNARY_OP_SOFTPLUS, QMAT_ACTIVATION_SOFTPLUS},
        {GGML_OP_UNARY, GGML_UNARY_OP_EXP, QMAT_ACTIVATION_EXP},
        {GGML_OP_UNARY, GGML_UNARY_OP_ABS, QMAT_ACTIVATION_ABS},
        {GGML_OP_UNARY, GGML_UNARY_OP_STEP, QMAT_ACTIVATION_STEP},
        {GGML_OP_UNARY, GGML_UNARY_OP_CEIL, QMAT_ACTIVATION_CEIL},
        {GGML_OP_LOG, 0, QMAT_ACTIVATION_LOG},
        {GGML_OP_SQRT, 0, QMAT_ACTIVATION_SQRT},
    };
    if (node->op == GGML_OP_GLU && (node->op_params[2] || node->op_params[3]))
        return set_limited_glu(&step->params.activation, node);
    for (size_t i = 0; i < sizeof activations / sizeof *activations; i++) {
        if (activations[i].op == node->op && activations[i].variant == node->op_params[0]) {
            step->params.size = sizeof step->params.activation;
            step->params.activation.function = activations[i].function;
            return NULL;
        }
    }
    return "qmat lacks the op";
}

static const char *lower_unary(struct plan *plan, const struct ggml_tensor *node)
{
    if (node->op == GGML_OP_UNARY && node->op_params[0] == GGML_UNARY_OP_NEG)
        return lower_as_scale(plan, node, -1, -0.0F);
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_ACTIVATION, node, 1));
    LOWER(set_activation(&step, node));
    return add_node(plan, &step);
}

static const char *lower_clamp(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_ACTIVATION, node, 1));
    step.params.size = sizeof step.params.activation;
    step.params.activation.function = QMAT_ACTIVATION_CLAMP;
    step.params.activation.min = float_param(node, 0);
    step.params.activation.max = float_param(node, 1);
    return add_node(plan, &step);
}

/* With one source, the gate is the first half of each row, or if swapped the second. */
static const char *lower_glu(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_GLU, node, 2));
    LOWER(set_activation(&step, node));
    if (!node->src[1]) {
        const bool swapped = node->op_params[1];
        step.src[0].shape[0] = node->ne[0];
        step.src[1] = step.src[0];
        step.src[swapped ? 0 : 1].offset += node->ne[0] * node->src[0]->nb[0];
    }
    return add_node(plan, &step);
}

/* Norms */

static const char *begin_norm(struct plan *plan, struct step *step, const struct ggml_tensor *norm,
                              const struct ggml_tensor *result)
{
    const enum qmat_opcode opcode = norm->op == GGML_OP_NORM      ? QMAT_NODE_LAYER_NORM
                                    : norm->op == GGML_OP_L2_NORM ? QMAT_NODE_L2_NORM
                                                                  : QMAT_NODE_RMS_NORM;
    LOWER(begin_node(plan, step, opcode, result, 0));
    step->params.size = sizeof step->params.norm;
    step->params.norm.epsilon = float_param(norm, 0);
    return take_source(plan, norm->src[0], &step->src[0]);
}

static const char *lower_norm(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_norm(plan, &step, node, node));
    return add_node(plan, &step);
}

/* Rope */

/* The pair that turns `turns` times over the context that the model was trained with. */
static float yarn_pair(const struct qmat_rope_params *rope, float context, float turns)
{
    return (float) rope->dims * logf(context / (turns * 2 * (float) M_PI)) / (2 * logf(rope->base));
}

static const char *lower_rope(struct plan *plan, const struct ggml_tensor *node)
{
    enum {
        DIMS = 1,
        MODE,
        KEEP_FRACTIONS,
        TRAINED_CONTEXT,
        BASE,
        FREQUENCY_SCALE,
        YARN_MIX,
        MAGNITUDE,
        BETA_FAST,
        BETA_SLOW,
        SECTIONS,
        OFFSET = SECTIONS + GGML_MROPE_SECTIONS
    };
    const int32_t *params = node->op_params;
    const bool has_sections =
        params[MODE] == GGML_ROPE_TYPE_MROPE || params[MODE] == GGML_ROPE_TYPE_IMROPE;
    if (params[0] || (params[MODE] != 0 && params[MODE] != GGML_ROPE_TYPE_NEOX && !has_sections))
        return "qmat lacks this mode of rope";
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_ROPE, node, 3));
    struct qmat_rope_params *rope = &step.params.rope;
    rope->size = sizeof *rope;
    rope->layout = params[MODE] ? QMAT_ROPE_NEOX : QMAT_ROPE_ADJACENT;
    rope->dims = params[DIMS];
    rope->base = float_param(node, BASE);
    rope->frequency_scale = float_param(node, FREQUENCY_SCALE);
    rope->magnitude = float_param(node, MAGNITUDE);
    rope->yarn_mix = float_param(node, YARN_MIX);
    rope->offset = params[OFFSET];
    if (has_sections) {
        memcpy(rope->sections, &params[SECTIONS], sizeof rope->sections);
        rope->interleaved = params[MODE] == GGML_ROPE_TYPE_IMROPE;
        /* ggml has the four lists of positions in one row. */
        step.src[1].shape[0] /= GGML_MROPE_SECTIONS;
        step.src[1].shape[1] *= GGML_MROPE_SECTIONS;
    }
    if (plan->dry && rope->dims == 0 && rope->base == 0) {
        /* llama.cpp asks with all parameters 0, to learn where the frequency factors belong. */
        rope->dims = 2;
        rope->base = 1;
    } else if (rope->frequency_scale == 0 || rope->magnitude == 0) {
        return "a factor is 0, which qmat would take for 1";
    }
    if (rope->yarn_mix != 0) {
        const float context = (float) params[TRAINED_CONTEXT];
        const float low = yarn_pair(rope, context, float_param(node, BETA_FAST));
        const float high = yarn_pair(rope, context, float_param(node, BETA_SLOW));
        const float last = (float) rope->dims - 1;
        rope->yarn_low = fminf(fmaxf(params[KEEP_FRACTIONS] ? low : floorf(low), 0), last);
        rope->yarn_high = fmaxf(fminf(params[KEEP_FRACTIONS] ? high : ceilf(high), last), 0);
        rope->magnitude *= 1 + 0.1F * logf(1 / rope->frequency_scale);
    }
    step.src[2].shape[0] = MIN(step.src[2].shape[0], rope->dims / 2);
    return add_node(plan, &step);
}

/* Attention */

/* ggml's masks may have more rows than there are queries. */
static void set_softmax(struct step *step, const struct ggml_tensor *node, struct qmat_tensor *mask)
{
    step->params.size = sizeof step->params.softmax;
    step->params.softmax.scale = float_param(node, 0);
    step->params.softmax.max_bias = float_param(node, 1);
    mask->shape[1] = MIN(mask->shape[1], step->src[0].shape[1]);
}

static const char *lower_softmax(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_SOFTMAX, node, 3));
    set_softmax(&step, node, &step.src[1]);
    return add_node(plan, &step);
}

/* Two parameters need nothing: the precision of sums, which are always f32, and a bound on the keys
 * that the mask leaves visible. */
static const char *lower_attention(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_ATTENTION, node, 5));
    set_softmax(&step, node, &step.src[3]);
    step.params.softmax.soft_cap = float_param(node, 2);
    /* ggml's result has the heads before the tokens. */
    for (int i = 1; i <= 2; i++) {
        step.dst.shape[i] = node->ne[3 - i];
        step.dst.stride[i] = node->nb[3 - i];
    }
    return add_node(plan, &step);
}

/* The table */

/* ggml adds sources and parameters to old ops. A node with more than these is declined. */
static const struct lowering {
    const char *(*lower)(struct plan *plan, const struct ggml_tensor *node);
    int sources, params;
} lowerings[GGML_OP_COUNT] = {
    [GGML_OP_MUL_MAT] = {lower_product, 2, 4},
    [GGML_OP_MUL_MAT_ID] = {lower_product, 3, 4},
    [GGML_OP_DUP] = {lower_copy, 1, 0},
    [GGML_OP_CONT] = {lower_copy, 1, 0},
    [GGML_OP_CPY] = {lower_copy, 2, 0},
    [GGML_OP_GET_ROWS] = {lower_get_rows, 2, 0},
    [GGML_OP_SET_ROWS] = {lower_set_rows, 3, 0},
    [GGML_OP_CONCAT] = {lower_concat, 2, 1},
    [GGML_OP_PAD] = {lower_pad, 1, 8},
    [GGML_OP_ADD] = {lower_add, 2, 0},
    [GGML_OP_MUL] = {lower_mul, 2, 0},
    [GGML_OP_SQR] = {lower_square, 1, 0},
    [GGML_OP_SCALE] = {lower_scale, 1, 2},
    [GGML_OP_UNARY] = {lower_unary, 1, 1},
    [GGML_OP_GLU] = {lower_glu, 2, 4},
    [GGML_OP_NORM] = {lower_norm, 1, 1},
    [GGML_OP_RMS_NORM] = {lower_norm, 1, 1},
    [GGML_OP_ROPE] = {lower_rope, 3, 16},
    [GGML_OP_SOFT_MAX] = {lower_softmax, 3, 2},
    [GGML_OP_FLASH_ATTN_EXT] = {lower_attention, 5, 5},
    [GGML_OP_SUB] = {lower_sub, 2, 0},
    [GGML_OP_DIV] = {lower_div, 2, 0},
    [GGML_OP_ADD_ID] = {lower_add_id, 3, 0},
    [GGML_OP_SQRT] = {lower_unary, 1, 0},
    [GGML_OP_LOG] = {lower_unary, 1, 0},
    [GGML_OP_CLAMP] = {lower_clamp, 1, 2},
    [GGML_OP_FILL] = {lower_fill, 1, 1},
    [GGML_OP_REPEAT] = {lower_repeat, 1, 0},
    [GGML_OP_IM2COL] = {lower_im2col, 2, 7},
    [GGML_OP_L2_NORM] = {lower_norm, 1, 1},
    [GGML_OP_SUM_ROWS] = {lower_sum_rows, 1, 0},
    [GGML_OP_MEAN] = {lower_sum_rows, 1, 0},
    [GGML_OP_POOL_1D] = {lower_pool, 1, 4},
    [GGML_OP_ARGSORT] = {lower_top_k, 1, 1},
    [GGML_OP_ARGMAX] = {lower_top_k, 1, 0},
    [GGML_OP_TOP_K] = {lower_top_k, 1, 0},
    [GGML_OP_SSM_CONV] = {lower_ssm_conv, 2, 0},
    [GGML_OP_SSM_SCAN] = {lower_ssm_scan, 7, 1},
    [GGML_OP_GATED_DELTA_NET] = {lower_gated_delta_net, 6, 1},
};

static struct lowering lowering_of(const struct ggml_tensor *node)
{
    if (node->op >= GGML_OP_COUNT)
        return (struct lowering){0};
    /* ggml 0.11 has no name for this one. */
    if (!lowerings[node->op].lower && strcmp(ggml_op_name(node->op), "DSV4_HC_PRE") == 0)
        return (struct lowering){lower_weighted_sum, 2, 1};
    return lowerings[node->op];
}

const char *check_known(const struct ggml_tensor *node)
{
    const struct lowering lowering = lowering_of(node);
    if (!lowering.lower)
        return "qmat lacks the op";
    for (int i = lowering.sources; i < GGML_MAX_SRC; i++)
        if (node->src[i])
            return "it has a source that the back end does not handle";
    for (size_t i = lowering.params; i < GGML_MAX_OP_PARAMS / sizeof(int32_t); i++)
        if (node->op_params[i])
            return "it has a parameter that the back end does not handle";
    return NULL;
}

const char *lower_node(struct plan *plan, const struct ggml_tensor *node)
{
    lower_fn *lower = lowering_of(node).lower;
    const char *why = check_known(node);
    return lower && !why ? lower(plan, node) : why;
}

static const struct ggml_tensor *other_source(const struct ggml_tensor *node,
                                              const struct ggml_tensor *source)
{
    return node->src[node->src[0] == source];
}

/* ggml's allocator knows nothing of the fusion, and may have put the result over a source. qmat
 * then refuses, unless that makes the node run in place. */
const char *lower_fused_norm(struct plan *plan, const struct ggml_tensor *norm,
                             const struct ggml_tensor *mul, const struct ggml_tensor *add)
{
    struct step step;
    LOWER(check_known(norm));
    LOWER(check_known(mul));
    LOWER(add ? check_known(add) : NULL);
    LOWER(begin_norm(plan, &step, norm, add ? add : mul));
    LOWER(take_source(plan, other_source(mul, norm), &step.src[1]));
    LOWER(take_source(plan, add ? other_source(add, mul) : NULL, &step.src[2]));
    return try_node(plan, &step);
}
