#include "node_rules.h"

#include "core/common/import.h"
#include "shapes.h"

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
    TRY(IMPORT(qmat_activation_params, function, to, from));
    const enum qmat_activation function = to->activation.function;
    if (function < QMAT_ACTIVATION_SILU || function > QMAT_ACTIVATION_TANH)
        return FAIL(QMAT_UNSUPPORTED, "activation %d is not one that qmat knows", (int) function);
    return QMAT_OK;
}

static enum qmat_status import_norm(const void *from, union node_params *to)
{
    TRY(IMPORT(qmat_norm_params, epsilon, to, from));
    REQUIRE(to->norm.epsilon >= 0 && isfinite(to->norm.epsilon),
            "epsilon must be finite, and 0 or more");
    return QMAT_OK;
}

static enum qmat_status import_rope(const void *from, union node_params *to)
{
    struct qmat_rope_params *rope = &to->rope;
    TRY(IMPORT(qmat_rope_params, yarn_high, rope, from));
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
            "integers are not converted: src[0] and dst must have one type");
    return QMAT_OK;
}

static enum qmat_status check_copy(const struct qmat_node_op *op)
{
    const struct qmat_operand *sides[] = {op->src[0], op->dst};
    TRY(keeps_integers(op));
    REQUIRE(count_elements(op->src[0]) == count_elements(op->dst),
            "src[0] of " SHAPE " and dst of " SHAPE " differ in their number of elements",
            LENGTHS(op->src[0]->shape), LENGTHS(op->dst->shape));
    for (size_t i = 0; i < COUNT(sides); i++) {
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

static enum qmat_status check_rope(const struct qmat_node_op *op)
{
    const uint32_t dims = ((const struct qmat_rope_params *) op->params)->dims;
    const uint64_t *x = op->src[0]->shape;
    REQUIRE(dims > 0 && dims % 2 == 0 && dims <= x[0],
            "dims is %" PRIu32 ", and must be even, from 2 to the row's %" PRIu64, dims, x[0]);
    TRY(has_shape("the tensor of positions", op->src[1], (uint64_t[]){x[2], 1, 1, 1}));
    TRY(has_shape("the tensor of factors", op->src[2], (uint64_t[]){dims / 2, 1, 1, 1}));
    return has_shape("dst", op->dst, x);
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

#define FLOAT (F32 | HALVES)
#define ROWS (FLOAT | QUANTIZED)
#define INDICES (I32 | I64 | ANY_STRIDE)
#define STRIDED (FLOAT | ANY_STRIDE)
#define NORM_SOURCES FLOAT | IN_PLACE, FLOAT | OPTIONAL, FLOAT | OPTIONAL

/* clang-format off */
static const struct node_rule rules[] = {
    [QMAT_NODE_COPY]       = {"copy", ROWS | INDICES, {ROWS | INDICES}, NULL, check_copy, NULL},
    [QMAT_NODE_GET_ROWS]   = {"get_rows", FLOAT | I32, {ROWS | I32, INDICES}, NULL, check_get_rows, result_work},
    [QMAT_NODE_SET_ROWS]   = {"set_rows", ROWS, {FLOAT, INDICES}, NULL, check_set_rows, NULL},
    [QMAT_NODE_ADD]        = {"add", STRIDED, {STRIDED | IN_PLACE, STRIDED | IN_PLACE}, NULL, check_binary, NULL},
    [QMAT_NODE_MUL]        = {"mul", STRIDED, {STRIDED | IN_PLACE, STRIDED | IN_PLACE}, NULL, check_binary, NULL},
    [QMAT_NODE_SCALE]      = {"scale", FLOAT, {FLOAT | IN_PLACE}, import_scale, check_same_shapes, NULL},
    [QMAT_NODE_ACTIVATION] = {"activation", FLOAT, {FLOAT | IN_PLACE}, import_activation, check_same_shapes, NULL},
    [QMAT_NODE_GLU]        = {"glu", FLOAT, {FLOAT | IN_PLACE, FLOAT | IN_PLACE}, import_activation, check_same_shapes, NULL},
    [QMAT_NODE_RMS_NORM]   = {"rms_norm", FLOAT, {NORM_SOURCES}, import_norm, check_norm, NULL},
    [QMAT_NODE_LAYER_NORM] = {"layer_norm", FLOAT, {NORM_SOURCES}, import_norm, check_norm, NULL},
    [QMAT_NODE_ROPE]       = {"rope", FLOAT, {FLOAT | IN_PLACE, I32, F32 | OPTIONAL}, import_rope, check_rope, NULL},
    [QMAT_NODE_SOFTMAX]    = {"softmax", FLOAT, {FLOAT | IN_PLACE, FLOAT | OPTIONAL, F32 | OPTIONAL}, import_softmax, check_softmax, NULL},
    [QMAT_NODE_ATTENTION]  = {"attention", F32 | SLICED, {FLOAT | SLICED, ROWS, ROWS, FLOAT | OPTIONAL | SLICED, F32 | OPTIONAL},
                              import_softmax, check_attention, attention_work},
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
