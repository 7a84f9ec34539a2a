/* The nodes activation and glu. */
#include "node.h"

#include "tools/harness/util.h"

#include <float.h>
#include <math.h>

static void make_activation(struct node_problem *problem)
{
    node_add_rows(problem);
    if (problem->op->opcode == QMAT_NODE_GLU)
        node_add(problem, 1, QMAT_TYPE_F32, problem->operands[0].shape, 1);
    uint64_t function = problem->size.variant ? problem->size.variant : QMAT_ACTIVATION_SILU;
    if (!problem->params.size)
        problem->params.activation =
            *QMAT_PARAMS(qmat_activation_params, .function = (enum qmat_activation) function);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* f(x) is the sum of two terms, of which all but the GELUs have one. */
struct two_terms {
    double first, second;
};

static struct two_terms activate(const struct qmat_activation_params *params, double x)
{
    switch (params->function) {
    case QMAT_ACTIVATION_GELU:
        return (struct two_terms){x / 2, x / 2 * tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))};
    case QMAT_ACTIVATION_GELU_ERF:
        return (struct two_terms){x / 2, x / 2 * erf(x * M_SQRT1_2)};
    case QMAT_ACTIVATION_GELU_QUICK:
        return (struct two_terms){x / 2, x * sigmoid(1.702 * x) - x / 2};
    case QMAT_ACTIVATION_RELU:
        return (struct two_terms){fmax(x, 0), 0};
    case QMAT_ACTIVATION_SIGMOID:
        return (struct two_terms){sigmoid(x), 0};
    case QMAT_ACTIVATION_TANH:
        return (struct two_terms){tanh(x), 0};
    case QMAT_ACTIVATION_SOFTPLUS:
        return (struct two_terms){x > 40 ? x : log1p(exp(x)), 0};
    case QMAT_ACTIVATION_EXP:
        return (struct two_terms){exp(x), 0};
    case QMAT_ACTIVATION_LOG:
        return (struct two_terms){log(x), 0};
    case QMAT_ACTIVATION_SQRT:
        return (struct two_terms){sqrt(x), 0};
    case QMAT_ACTIVATION_ABS:
        return (struct two_terms){fabs(x), 0};
    case QMAT_ACTIVATION_STEP:
        return (struct two_terms){x > 0, 0};
    case QMAT_ACTIVATION_CEIL:
        return (struct two_terms){ceil(x), 0};
    case QMAT_ACTIVATION_CLAMP:
        return (struct two_terms){fmin(fmax(x, params->min), params->max), 0};
    default:
        return (struct two_terms){x * sigmoid(x), 0};
    }
}

static void activation_reference(const struct node_problem *problem, struct reference_row *row)
{
    const struct qmat_activation_params *params = &problem->params.activation;
    const struct row_place place = row_place_of(&problem->operands[DST], row->index);
    const float *x = row_at(&problem->operands[0], place);
    const float *up = node_source(problem, 1) ? row_at(&problem->operands[1], place) : NULL;
    const float limit = params->limit != 0 ? params->limit : INFINITY;
    for (uint64_t i = 0; i < problem->size.d; i++) {
        struct two_terms f = activate(params, fminf(x[i], limit));
        double factor = up ? fmaxf(fminf(up[i], limit), -limit) : 1;
        row->values[i] = (f.first + f.second) * (factor + params->up_bias);
        row->terms[i] = (fabs(f.first) + fabs(f.second)) * (fabs(factor) + fabsf(params->up_bias));
        row->spoiled |= !isfinite(x[i]) || (up && !isfinite(up[i])) || !(fabs(f.first) <= FLT_MAX);
    }
}

/* Cases */

/* Each row has one value, so that no large element hides the error of a small one. */
static void fill_rows(struct node_problem *problem, const float *values, size_t count)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++) {
        uint64_t row = i / x->shape[0];
        x->values[i] = values[row / 2 % count] * (row % 2 ? -1.0F : 1.0F);
    }
}

static void large_arguments(struct node_problem *problem)
{
    static const float values[] = {100, 10, 20, 45, 60, 200, 1e4F, 1e13F, 1e20F, 1e37F};
    fill_rows(problem, values, COUNT_OF(values));
}

static void small_arguments(struct node_problem *problem)
{
    static const float values[] = {0, 1e-30F, 1e-10F, 1e-5F, 1e-3F, 0.02F, 0.1F, 0.5F, 1, 3};
    fill_rows(problem, values, COUNT_OF(values));
}

/* Where a logarithm loses its relative accuracy most easily. */
static void near_one(struct node_problem *problem)
{
    static const float values[] = {0.7F,         0.71F,  0.999F, 1 - 0x1p-24F,
                                   1 + 0x1p-23F, 1.001F, 1.41F,  1.42F};
    fill_rows(problem, values, COUNT_OF(values));
}

#define ALL_FUNCTIONS .variant = {1, 2, 3, 4, 5, 6, 7}
#define OTHER_FUNCTIONS .variant = {8, 9, 10, 11, 12, 13, 14}
#define FUNCTION(name, ...) \
    .params = QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_##name, __VA_ARGS__)

static const struct test_case activation_cases[] = {
    {"functions", F32_AND_F16, NODE(ALL_FUNCTIONS, .d = {67, 256}, .magnitude = 2)},
    {"overflow", ONLY_F32,
     NODE(ALL_FUNCTIONS, .d = {4}, .n = {20}, .heads = {1}, .alter = large_arguments)},
    {"near-zero", ONLY_F32,
     NODE(ALL_FUNCTIONS, .d = {4}, .n = {20}, .heads = {1}, .alter = small_arguments)},
    {0},
};

/* Half of the rows are negative, and those of a logarithm or a root then count as spoiled. */
static const struct test_case unary_cases[] = {
    {"other-functions-large", ONLY_F32,
     NODE(OTHER_FUNCTIONS, .d = {4}, .n = {20}, .heads = {1}, .alter = large_arguments)},
    {"other-functions-small", ONLY_F32,
     NODE(OTHER_FUNCTIONS, .d = {4}, .n = {20}, .heads = {1}, .alter = small_arguments)},
    {"other-functions-near-one", ONLY_F32,
     NODE(OTHER_FUNCTIONS, .d = {4}, .n = {16}, .heads = {1}, .alter = near_one)},
    {"clamp", F32_AND_F16, NODE(.d = {67}, FUNCTION(CLAMP, .min = -0.5F, .max = 1))},
    {"clamp-one-side", ONE_F32, NODE(.d = {67}, FUNCTION(CLAMP, .min = 0.25F, .max = INFINITY))},
    {0},
};

static const struct test_case glu_cases[] = {
    {"limit", ONE_F32, NODE(.d = {64, 67}, FUNCTION(SILU, .limit = 0.75F))},
    {"limit-and-up-bias", ONE_F32, NODE(FUNCTION(GELU_QUICK, .limit = 1.5F, .up_bias = 1))},
    {"softplus", ONE_F32, NODE(.variant = {QMAT_ACTIVATION_SOFTPLUS})},
    {"in-place-second", F32_AND_F16, NODE(.d = {7, 128, 4100}, .in_place = OPERAND(1))},
    {"second-source-halves", HALF_TYPES, NODE(.d = {64, 67}, .typed = OPERAND(1))},
    /* As when one product gives the gate and the up projection side by side. */
    {"halves-of-a-row", ONE_F32,
     NODE(.d = {96}, .at = {{.row_gap = 96}, {.offset = 96, .row_gap = 96}})},
    {0},
};

#define ACTIVATION_OP(code)                                     \
    (&(const struct node_op){.opcode = (code),                  \
                             .typed = EVERY_OPERAND,            \
                             .make = make_activation,           \
                             .reference = activation_reference, \
                             .error = 1e-5,                     \
                             .on_gpu = {.d = "14336"},          \
                             .on_processor = {.d = "1024"}})

const struct op activation_op =
    NODE_OP("activation", ACTIVATION_OP(QMAT_NODE_ACTIVATION), layout_cases, arithmetic_cases,
            activation_cases, unary_cases);
const struct op glu_op = NODE_OP("glu", ACTIVATION_OP(QMAT_NODE_GLU), layout_cases,
                                 arithmetic_cases, activation_cases, glu_cases);
