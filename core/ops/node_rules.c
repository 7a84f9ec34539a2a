#include "node_rules.h"

#include "core/common/import.h"
#include "core/common/node_params.h"
#include "core/common/recurrence.h"
#include "shapes.h"

#include <float.h>
#include <math.h>

/* Moving an element through memory takes as long as this many multiply-adds. */
#define ELEMENT_WORK 256

unsigned qmat_type_class(enum qmat_type type)
{
    switch (type) {
    case QMAT_TYPE_F32:
        return F32;
    case QMAT_TYPE_F16:
    case QMAT_TYPE_BF16:
        return HALVES;
    case QMAT_TYPE_I32:
        return I32;
    case QMAT_TYPE_I64:
        return I64;
    default:
        return QUANTIZED;
    }
}

/* Parameters */

static enum qmat_status import_scale(const void *from, union node_params *to)
{
    return IMPORT(qmat_scale_params, bias, to, from);
}

static enum qmat_status import_activation(const void *from, union node_params *to)
{
    TRY(IMPORT(qmat_activation_params, up_bias, to, from));
    const struct qmat_activation_params *params = &to->activation;
    const enum qmat_activation function = params->function;
    if (function < QMAT_ACTIVATION_SILU || function > QMAT_ACTIVATION_CLAMP)
        return FAIL(QMAT_UNSUPPORTED, "activation %d is not one that qmat knows", (int) function);
    REQUIRE(params->min <= params->max, "min must be at most max");
    REQUIRE(function == QMAT_ACTIVATION_CLAMP || (params->min == 0 && params->max == 0),
            "only the clamp takes min and max");
    REQUIRE(params->limit >= 0 && isfinite(params->up_bias),
            "limit must be 0 or more, and up_bias finite");
    return QMAT_OK;
}

static enum qmat_status import_unary(const void *from, union node_params *to)
{
    TRY(import_activation(from, to));
    REQUIRE(to->activation.limit == 0 && to->activation.up_bias == 0,
            "only the GLU takes limit and up_bias");
    return QMAT_OK;
}

static enum qmat_status import_norm(const void *from, union node_params *to)
{
    TRY(IMPORT(qmat_norm_params, epsilon, to, from));
    REQUIRE(to->norm.epsilon >= 0 && isfinite(to->norm.epsilon),
            "epsilon must be finite, and 0 or more");
    return QMAT_OK;
}

static enum qmat_status import_norm_rope(const void *from, union node_params *to)
{
    struct qmat_rope_params *rope = &to->rope;
    TRY(IMPORT(qmat_rope_params, interleaved, rope, from));
    if (rope->layout != QMAT_ROPE_ADJACENT && rope->layout != QMAT_ROPE_NEOX)
        return FAIL(QMAT_UNSUPPORTED, "layout %d is not one that qmat knows", (int) rope->layout);
    if (rope->frequency_scale == 0)
        rope->frequency_scale = 1;
    if (rope->magnitude == 0)
        rope->magnitude = 1;
    REQUIRE(isfinite(rope->base + rope->frequency_scale + rope->magnitude + rope->yarn_mix +
                     rope->yarn_low + rope->yarn_high),
            "the parameters must be finite");
    REQUIRE(rope->base > 0 && rope->frequency_scale > 0,
            "base and frequency_scale must be positive");
    REQUIRE(rope->interleaved <= 1, "interleaved must be 0 or 1");
    for (size_t i = 0; i < COUNT(rope->sections); i++)
        REQUIRE(rope->sections[i] <= QMAT_MAX_K, "a section has at most %d pairs", QMAT_MAX_K);
    REQUIRE(rope->epsilon >= 0 && rope->epsilon <= FLT_MAX,
            "epsilon must be finite, and 0 or more");
    rope->epsilon = (float) rope->epsilon;
    return QMAT_OK;
}

static enum qmat_status import_rope(const void *from, union node_params *to)
{
    TRY(import_norm_rope(from, to));
    REQUIRE(to->rope.epsilon == 0, "only norm_rope takes an epsilon");
    return QMAT_OK;
}

static enum qmat_status import_softmax(const void *from, union node_params *to)
{
    const struct qmat_softmax_params *softmax = &to->softmax;
    TRY(IMPORT(qmat_softmax_params, soft_cap, to, from));
    REQUIRE(isfinite(softmax->scale + softmax->max_bias + softmax->soft_cap),
            "the parameters must be finite");
    REQUIRE(softmax->max_bias >= 0 && softmax->soft_cap >= 0,
            "max_bias and soft_cap must be 0 or more");
    return QMAT_OK;
}

static enum qmat_status import_reduce(const void *from, union node_params *to)
{
    TRY(IMPORT(qmat_reduce_params, reduction, to, from));
    const enum qmat_reduction reduction = to->reduce.reduction;
    if (reduction < QMAT_REDUCE_SUM || reduction > QMAT_REDUCE_MAX)
        return FAIL(QMAT_UNSUPPORTED, "reduction %d is not one that qmat knows", (int) reduction);
    return QMAT_OK;
}

static enum qmat_status import_router(const void *from, union node_params *to)
{
    struct qmat_router_params *router = &to->router;
    TRY(IMPORT(qmat_router_params, scale, router, from));
    if (router->gating < QMAT_GATING_SOFTMAX || router->gating > QMAT_GATING_TOP_K_SOFTMAX)
        return FAIL(QMAT_UNSUPPORTED, "gating %d is not one that qmat knows", (int) router->gating);
    if (router->scale == 0)
        router->scale = 1;
    REQUIRE(isfinite(router->epsilon + router->min_sum + router->scale),
            "the parameters must be finite");
    REQUIRE(router->epsilon >= 0 && router->min_sum >= 0, "epsilon and min_sum must be 0 or more");
    return QMAT_OK;
}

/* Shapes */

static uint64_t count_elements(const struct qmat_operand *tensor)
{
    return tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

/* Each of these two passes an optional operand that is absent. */

static enum qmat_status has_shape(const char *name, const struct qmat_operand *tensor,
                                  const uint64_t *shape)
{
    REQUIRE(!tensor || memcmp(tensor->shape, shape, sizeof tensor->shape) == 0,
            "%s has the shape " SHAPE ", and must have " SHAPE, name, LENGTHS(tensor->shape),
            LENGTHS(shape));
    return QMAT_OK;
}

/* The first `whole` dimensions must be equal. */
static enum qmat_status repeats_over(const char *name, const struct qmat_operand *tensor,
                                     const uint64_t *shape, size_t whole)
{
    for (size_t i = 0; tensor && i < QMAT_MAX_DIMS; i++)
        REQUIRE(i < whole ? tensor->shape[i] == shape[i] : divides(tensor->shape[i], shape[i]),
                "%s has the shape " SHAPE ", whose dimension %zu must %s that of " SHAPE, name,
                LENGTHS(tensor->shape), i, i < whole ? "equal" : "divide", LENGTHS(shape));
    return QMAT_OK;
}

static enum qmat_status keeps_integers(const struct qmat_node_op *op)
{
    const unsigned classes = qmat_type_class(op->src[0]->type) | qmat_type_class(op->dst->type);
    REQUIRE(!(classes & (I32 | I64)) || op->src[0]->type == op->dst->type,
            "these integers are not converted: src[0] and dst must have one type");
    return QMAT_OK;
}

static enum qmat_status check_copy(const struct qmat_node_op *op)
{
    const struct qmat_operand *sides[2] = {op->src[0], op->dst};
    if (op->src[0]->type != QMAT_TYPE_I32 || !(qmat_type_class(op->dst->type) & (F32 | HALVES)))
        TRY(keeps_integers(op));
    REQUIRE(count_elements(op->src[0]) == count_elements(op->dst),
            "src[0] of " SHAPE " and dst of " SHAPE " differ in their number of elements",
            LENGTHS(op->src[0]->shape), LENGTHS(op->dst->shape));
    for (size_t i = 0; i < 2; i++) {
        if (qmat_type_class(sides[i]->type) != QUANTIZED)
            continue;
        const struct qmat_operand *other = sides[1 - i];
        REQUIRE(other->shape[0] % qmat_type_get(sides[i]->type)->block_weights == 0 &&
                    other->stride[0] == qmat_type_get(other->type)->block_bytes,
                "beside a quantized operand, rows must be whole blocks of adjacent elements");
    }
    return QMAT_OK;
}

static enum qmat_status check_get_rows(const struct qmat_node_op *op)
{
    const uint64_t *table = op->src[0]->shape;
    const uint64_t n = op->src[1]->shape[0];
    TRY(keeps_integers(op));
    TRY(has_shape("src[1]", op->src[1], (uint64_t[]){n, table[2], table[3], 1}));
    return has_shape("dst", op->dst, (uint64_t[]){table[0], n, table[2], table[3]});
}

static enum qmat_status check_set_rows(const struct qmat_node_op *op)
{
    const uint64_t *rows = op->src[0]->shape;
    TRY(repeats_over("src[1]", op->src[1], (uint64_t[]){rows[1], rows[2], rows[3], 1}, 1));
    return has_shape("dst", op->dst, (uint64_t[]){rows[0], op->dst->shape[1], rows[2], rows[3]});
}

static enum qmat_status check_binary(const struct qmat_node_op *op)
{
    TRY(repeats_over("src[1]", op->src[1], op->src[0]->shape, 0));
    return has_shape("dst", op->dst, op->src[0]->shape);
}

static enum qmat_status check_scale(const struct qmat_node_op *op)
{
    return repeats_over("src[0]", op->src[0], op->dst->shape, 0);
}

static enum qmat_status check_same_shapes(const struct qmat_node_op *op)
{
    TRY(has_shape("src[1]", op->src[1], op->src[0]->shape));
    return has_shape("dst", op->dst, op->src[0]->shape);
}

static enum qmat_status check_norm(const struct qmat_node_op *op)
{
    TRY(repeats_over("the weight", op->src[1], op->src[0]->shape, 1));
    TRY(repeats_over("the bias", op->src[2], op->src[0]->shape, 1));
    return has_shape("dst", op->dst, op->src[0]->shape);
}

static enum qmat_status check_rotation(const struct qmat_node_op *op)
{
    const struct qmat_rope_params *rope = op->params;
    const uint32_t dims = rope->dims;
    const uint64_t *x = op->src[0]->shape;
    REQUIRE(dims > 0 && dims % 2 == 0 && dims <= x[0],
            "dims is %" PRIu32 ", and must be even, from 2 to the row's %" PRIu64, dims, x[0]);
    REQUIRE(rope->offset % 2 == 0 && rope->offset <= x[0] - dims,
            "offset is %" PRIu32 ", and must be even, and at most %" PRIu64, rope->offset,
            x[0] - dims);
    const uint64_t positions = rope_period(rope) ? COUNT(rope->sections) : 1;
    TRY(has_shape("the tensor of positions", op->src[1], (uint64_t[]){x[2], positions, 1, 1}));
    return has_shape("the tensor of factors", op->src[2], (uint64_t[]){dims / 2, 1, 1, 1});
}

static enum qmat_status check_rope(const struct qmat_node_op *op)
{
    TRY(check_rotation(op));
    return has_shape("dst", op->dst, op->src[0]->shape);
}

static enum qmat_status check_norm_rope(const struct qmat_node_op *op)
{
    const uint64_t *x = op->src[0]->shape;
    const struct qmat_operand *indices = op->src[4];
    TRY(has_shape("src[0]", op->src[0], (uint64_t[]){x[0], x[1], x[2], 1}));
    TRY(check_rotation(op));
    TRY(has_shape("the weight", op->src[3], (uint64_t[]){x[0], 1, 1, 1}));
    TRY(has_shape("the tensor of indices", indices, (uint64_t[]){x[2], 1, 1, 1}));
    return has_shape("dst", op->dst,
                     (uint64_t[]){x[0], x[1], indices ? op->dst->shape[2] : x[2], 1});
}

static enum qmat_status check_mask_and_sinks(const struct qmat_operand *const *operands,
                                             const uint64_t *scores)
{
    TRY(repeats_over("the mask", operands[0], scores, 2));
    return has_shape("the tensor of sinks", operands[1], (uint64_t[]){scores[2], 1, 1, 1});
}

static enum qmat_status check_softmax(const struct qmat_node_op *op)
{
    TRY(check_mask_and_sinks(&op->src[1], op->src[0]->shape));
    return has_shape("dst", op->dst, op->src[0]->shape);
}

static enum qmat_status check_attention(const struct qmat_node_op *op)
{
    const uint64_t *q = op->src[0]->shape;
    const uint64_t *k = op->src[1]->shape;
    const uint64_t dv = op->src[2]->shape[0];
    TRY(repeats_over("the tensor of keys", op->src[1], (uint64_t[]){q[0], k[1], q[2], q[3]}, 2));
    TRY(has_shape("the tensor of values", op->src[2], (uint64_t[]){dv, k[1], k[2], k[3]}));
    TRY(check_mask_and_sinks(&op->src[3], (uint64_t[]){k[1], q[1], q[2], q[3]}));
    TRY(has_shape("dst", op->dst, (uint64_t[]){dv, q[1], q[2], q[3]}));
    REQUIRE(count_elements(op->dst) == 0 || (q[0] > 0 && k[1] > 0),
            "there must be at least one key, of at least one channel");
    return QMAT_OK;
}

static enum qmat_status check_add_id(const struct qmat_node_op *op)
{
    const uint64_t *x = op->src[0]->shape;
    TRY(has_shape("src[1]", op->src[1], (uint64_t[]){x[0], op->src[1]->shape[1], 1, 1}));
    TRY(has_shape("the tensor of ids", op->src[2], (uint64_t[]){x[1], x[2], x[3], 1}));
    return has_shape("dst", op->dst, x);
}

static enum qmat_status check_weighted_sum(const struct qmat_node_op *op)
{
    const uint64_t *x = op->src[0]->shape, y[] = {x[0], x[2], x[3], 1};
    REQUIRE(x[1] >= 1 && x[1] <= QMAT_MAX_EXPERTS, "it sums 1 to %d terms, not %" PRIu64,
            QMAT_MAX_EXPERTS, x[1]);
    TRY(has_shape("the tensor of weights", op->src[1], (uint64_t[]){x[1], x[2], x[3], 1}));
    if (op->src[2])
        TRY(has_shape("the residual", op->src[2], y));
    return has_shape("dst", op->dst, y);
}

static enum qmat_status check_reduce(const struct qmat_node_op *op)
{
    const uint64_t *x = op->src[0]->shape;
    REQUIRE(x[0] > 0, "a row must have at least one element");
    return has_shape("dst", op->dst, (uint64_t[]){1, x[1], x[2], x[3]});
}

/* For the router too. */
static enum qmat_status check_top_k(const struct qmat_node_op *op)
{
    const uint64_t *x = op->src[0]->shape;
    const uint64_t k = op->dst->shape[0];
    REQUIRE(k <= x[0], "it cannot choose %" PRIu64 " from a row of %" PRIu64, k, x[0]);
    TRY(repeats_over("the bias", op->src[1], x, 1));
    TRY(has_shape("dst", op->dst, (uint64_t[]){k, x[1], x[2], x[3]}));
    return has_shape("dst2", op->dst2, op->dst->shape);
}

static enum qmat_status check_ssm_conv(const struct qmat_node_op *op)
{
    const uint64_t taps = op->src[1]->shape[0];
    const uint64_t *y = op->dst->shape;
    REQUIRE(taps > 0, "there must be at least one tap");
    TRY(has_shape("src[0]", op->src[0], (uint64_t[]){taps - 1 + y[1], y[0], y[2], 1}));
    TRY(has_shape("src[1]", op->src[1], (uint64_t[]){taps, y[0], 1, 1}));
    return has_shape("dst", op->dst, (uint64_t[]){y[0], y[1], y[2], 1});
}

/* In its first `dims` dimensions. */
static enum qmat_status is_contiguous(const char *name, const struct qmat_operand *tensor,
                                      size_t dims)
{
    for (size_t i = 1; i < dims; i++)
        REQUIRE(tensor->stride[i] == tensor->stride[i - 1] * tensor->shape[i - 1],
                "%s must be contiguous up to dimension %zu", name, dims - 1);
    return QMAT_OK;
}

static enum qmat_status check_recurrence(const struct qmat_node_op *op)
{
    const struct qmat_operand *const *src = op->src;
    const uint64_t *x = src[STATE_VALUES]->shape, *keys = src[STATE_KEYS]->shape;
    const uint64_t dk = keys[0], decays = src[STATE_DECAYS]->shape[0] == 1 ? 1 : dk;
    const uint64_t slots = src[STATE_IDS] ? src[STATE_SLOTS]->shape[3] : x[3];
    const bool scan = op->opcode == QMAT_NODE_SSM_SCAN;
    REQUIRE(dk > 0, "a row of the state must have at least one element");
    REQUIRE(divides(keys[1], x[1]),
            "the %" PRIu64 " heads of src[1] must divide the %" PRIu64 " of src[0]", keys[1], x[1]);
    TRY(has_shape("src[1]", src[STATE_KEYS], (uint64_t[]){dk, keys[1], x[2], x[3]}));
    TRY(has_shape("src[2]", src[STATE_QUERIES], keys));
    TRY(has_shape("src[3]", src[STATE_STEPS], (uint64_t[]){1, x[1], x[2], x[3]}));
    TRY(has_shape("src[4]", src[STATE_DECAYS],
                  (uint64_t[]){decays, x[1], scan ? 1 : x[2], scan ? 1 : x[3]}));
    TRY(has_shape("the tensor of states", src[STATE_SLOTS], (uint64_t[]){dk, x[0], x[1], slots}));
    TRY(has_shape("the tensor of ids", src[STATE_IDS], (uint64_t[]){x[3], 1, 1, 1}));
    TRY(has_shape("dst", op->dst, x));
    TRY(has_shape("dst2", op->dst2, (uint64_t[]){dk, x[0], x[1], x[3]}));
    TRY(is_contiguous("the tensor of states", src[STATE_SLOTS], 4));
    TRY(is_contiguous("dst", op->dst, 3));
    return is_contiguous("dst2", op->dst2, 4);
}

/* Costs */

static double result_work(const struct qmat_node_op *op)
{
    return (double) count_elements(op->dst) * ELEMENT_WORK;
}

static double attention_work(const struct qmat_node_op *op)
{
    return ((double) count_elements(op->src[0]) + (double) count_elements(op->dst)) *
           (double) op->src[1]->shape[1];
}

/* A kernel may compare each element with all the others of its row. */
static double top_k_work(const struct qmat_node_op *op)
{
    return (double) count_elements(op->src[0]) * (ELEMENT_WORK + 16 * (double) op->dst->shape[0]);
}

/* The tokens take turns, so these multiply-adds are far slower than a product's. */
static double recurrence_work(const struct qmat_node_op *op)
{
    return (double) count_elements(op->dst2) * (ELEMENT_WORK + 64 * (double) op->dst->shape[2]);
}

#define FLOAT (F32 | HALVES)
#define ROWS (FLOAT | QUANTIZED)
#define INDICES (I32 | I64 | ANY_STRIDE)
#define STRIDED (FLOAT | ANY_STRIDE)
#define NORM_SOURCES FLOAT | IN_PLACE, FLOAT | OPTIONAL, FLOAT | OPTIONAL
#define STATE_SOURCES F32, F32, F32, F32, F32, F32 | IN_PLACE2, I32 | OPTIONAL

/* clang-format off */
static const struct node_rule rules[] = {
    [QMAT_NODE_COPY]       = {"copy", ROWS | INDICES, 0, {ROWS | INDICES}, NULL, check_copy, NULL},
    [QMAT_NODE_GET_ROWS]   = {"get_rows", FLOAT | I32, 0, {ROWS | I32, INDICES}, NULL, check_get_rows, result_work},
    [QMAT_NODE_SET_ROWS]   = {"set_rows", ROWS, 0, {FLOAT, INDICES | SCATTERS}, NULL, check_set_rows, NULL},
    [QMAT_NODE_ADD]        = {"add", STRIDED, 0, {STRIDED | IN_PLACE, STRIDED | IN_PLACE}, NULL, check_binary, NULL},
    [QMAT_NODE_MUL]        = {"mul", STRIDED, 0, {STRIDED | IN_PLACE, STRIDED | IN_PLACE}, NULL, check_binary, NULL},
    [QMAT_NODE_SCALE]      = {"scale", FLOAT, 0, {FLOAT | IN_PLACE}, import_scale, check_scale, result_work},
    [QMAT_NODE_ACTIVATION] = {"activation", FLOAT, 0, {FLOAT | IN_PLACE}, import_unary, check_same_shapes, NULL},
    [QMAT_NODE_GLU]        = {"glu", FLOAT, 0, {FLOAT | IN_PLACE, FLOAT | IN_PLACE}, import_activation, check_same_shapes, NULL},
    [QMAT_NODE_RMS_NORM]   = {"rms_norm", FLOAT, 0, {NORM_SOURCES}, import_norm, check_norm, NULL},
    [QMAT_NODE_LAYER_NORM] = {"layer_norm", FLOAT, 0, {NORM_SOURCES}, import_norm, check_norm, NULL},
    [QMAT_NODE_ROPE]       = {"rope", FLOAT, 0, {FLOAT | IN_PLACE, I32, F32 | OPTIONAL}, import_rope, check_rope, NULL},
    [QMAT_NODE_SOFTMAX]    = {"softmax", FLOAT, 0, {FLOAT | IN_PLACE, FLOAT | OPTIONAL, F32 | OPTIONAL}, import_softmax, check_softmax, NULL},
    [QMAT_NODE_ATTENTION]  = {"attention", F32 | SLICED, 0, {FLOAT | SLICED, ROWS, ROWS, FLOAT | OPTIONAL | SLICED, F32 | OPTIONAL},
                              import_softmax, check_attention, attention_work},
    [QMAT_NODE_SUB]        = {"sub", STRIDED, 0, {STRIDED | IN_PLACE, STRIDED | IN_PLACE}, NULL, check_binary, NULL},
    [QMAT_NODE_DIV]        = {"div", STRIDED, 0, {STRIDED | IN_PLACE, STRIDED | IN_PLACE}, NULL, check_binary, NULL},
    [QMAT_NODE_ADD_ID]     = {"add_id", FLOAT, 0, {FLOAT | IN_PLACE, FLOAT, I32 | ANY_STRIDE}, NULL, check_add_id, NULL},
    [QMAT_NODE_L2_NORM]    = {"l2_norm", FLOAT, 0, {NORM_SOURCES}, import_norm, check_norm, NULL},
    [QMAT_NODE_REDUCE]     = {"reduce", FLOAT, 0, {FLOAT}, import_reduce, check_reduce, NULL},
    [QMAT_NODE_TOP_K]      = {"top_k", I32, 0, {FLOAT}, NULL, check_top_k, top_k_work},
    [QMAT_NODE_ROUTER]     = {"router", F32, I32, {FLOAT, FLOAT | OPTIONAL}, import_router, check_top_k, top_k_work},
    [QMAT_NODE_SSM_CONV]   = {"ssm_conv", F32, 0, {F32, F32}, NULL, check_ssm_conv, NULL},
    [QMAT_NODE_SSM_SCAN]   = {"ssm_scan", F32, F32, {STATE_SOURCES}, NULL, check_recurrence, recurrence_work},
    [QMAT_NODE_GATED_DELTA_NET] = {"gated_delta_net", F32, F32, {STATE_SOURCES}, NULL, check_recurrence, recurrence_work},
    [QMAT_NODE_WEIGHTED_SUM] = {"weighted_sum", FLOAT, 0, {FLOAT, F32, FLOAT | OPTIONAL | IN_PLACE}, NULL, check_weighted_sum, NULL},
    [QMAT_NODE_NORM_ROPE]  = {"norm_rope", FLOAT, 0, {FLOAT | IN_PLACE, I32, F32 | OPTIONAL, FLOAT | OPTIONAL, I32 | I64 | OPTIONAL | SCATTERS},
                              import_norm_rope, check_norm_rope, NULL},
};
/* clang-format on */

const struct node_rule *qmat_node_rule(enum qmat_opcode opcode)
{
    return opcode >= QMAT_NODE_COPY && (size_t) opcode < COUNT(rules) ? &rules[opcode] : NULL;
}

const char *qmat_opcode_name(enum qmat_opcode opcode)
{
    const struct node_rule *rule = qmat_node_rule(opcode);
    return rule ? rule->name : NULL;
}

double qmat_node_work(const struct qmat_node_op *op)
{
    const struct node_rule *rule = &rules[op->opcode];
    return rule->work ? rule->work(op) : (double) count_elements(op->src[0]) * ELEMENT_WORK;
}
