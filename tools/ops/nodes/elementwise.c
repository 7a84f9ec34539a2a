/* The nodes that work element by element: add, mul, scale, activation and glu. */
#include "node.h"

#include "tools/harness/util.h"

#include <math.h>

static const float *source_row(const struct node_problem *problem, unsigned source,
                               const struct reference_row *row)
{
    return row_at(&problem->operands[source], row_place_of(&problem->operands[DST], row->index));
}

static void make_binary(struct node_problem *problem)
{
    node_add_rows(problem);
    node_add_other(problem, 1, QMAT_TYPE_F32, problem->operands[0].shape, 1);
}

static void binary_reference(const struct node_problem *problem, struct reference_row *row)
{
    const float *left = source_row(problem, 0, row);
    const float *right = source_row(problem, 1, row);
    const bool adds = problem->op->opcode == QMAT_NODE_ADD;
    for (uint64_t i = 0; i < problem->size.d; i++) {
        double a = left[i];
        double b = right[i % problem->operands[1].shape[0]];
        row->values[i] = adds ? a + b : a * b;
        row->terms[i] = adds ? fabs(a) + fabs(b) : fabs(a * b);
        row->spoiled |= !isfinite(a) || !isfinite(b);
    }
}

static void make_scale(struct node_problem *problem)
{
    node_add_rows(problem);
    if (!problem->params.size)
        problem->params.scale = *QMAT_PARAMS(qmat_scale_params, .scale = -1.7F, .bias = 0.3F);
}

static void scale_reference(const struct node_problem *problem, struct reference_row *row)
{
    const float *x = source_row(problem, 0, row);
    const double scale = problem->params.scale.scale;
    const double bias = problem->params.scale.bias;
    for (uint64_t i = 0; i < problem->size.d; i++) {
        row->values[i] = x[i] * scale + bias;
        row->terms[i] = fabs(x[i] * scale) + fabs(bias);
        row->spoiled |= !isfinite(x[i]);
    }
}

static void make_activation(struct node_problem *problem)
{
    node_add_rows(problem);
    if (problem->op->opcode == QMAT_NODE_GLU)
        node_add(problem, 1, QMAT_TYPE_F32, problem->operands[0].shape, 1);
    uint64_t function = problem->size.variant ? problem->size.variant : QMAT_ACTIVATION_SILU;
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

static struct two_terms activate(enum qmat_activation function, double x)
{
    switch (function) {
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
    default:
        return (struct two_terms){x * sigmoid(x), 0};
    }
}

static void activation_reference(const struct node_problem *problem, struct reference_row *row)
{
    const float *x = source_row(problem, 0, row);
    const float *up = node_source(problem, 1) ? source_row(problem, 1, row) : NULL;
    for (uint64_t i = 0; i < problem->size.d; i++) {
        struct two_terms f = activate(problem->params.activation.function, x[i]);
        double factor = up ? up[i] : 1;
        row->values[i] = (f.first + f.second) * factor;
        row->terms[i] = (fabs(f.first) + fabs(f.second)) * fabs(factor);
        row->spoiled |= !isfinite(x[i]) || !isfinite(factor);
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

#define ALL_FUNCTIONS .variant = {1, 2, 3, 4, 5, 6, 7}
#define MATRICES .d = {12}, .n = {6}, .heads = {4}, .batch = 6

static const struct test_case binary_cases[] = {
    {"broadcast-row", F32_AND_F16, NODE(.d = {67, 256}, .batch = 2, .other = {0, 1, 1, 1})},
    {"broadcast-column", ONE_F32, NODE(MATRICES, .other = {1})},
    {"broadcast-scalar", ONE_F32, NODE(MATRICES, .other = {1, 1, 1, 1})},
    {"broadcast-divisors", F32_AND_F16, NODE(MATRICES, .other = {3, 2, 2, 3})},
    {"broadcast-quads", ONE_F32, NODE(MATRICES, .other = {4, 3, 1, 2})},
    {"second-source-halves", HALF_TYPES, NODE(.d = {64, 67}, .typed = OPERAND(1))},
    {"transposed", F32_AND_F16, NODE(.d = {67}, .n = {9}, .at = {[1] = {.transposed = true}})},
    {"all-transposed", ONE_F32, NODE(.d = {64}, .n = {9}, ALL_AT(.transposed = true))},
    {"spaced-elements", F32_AND_F16, NODE(.d = {64}, ALL_AT(.element_gap = 1))},
    {"in-place-second", F32_AND_F16, NODE(.d = {7, 128}, .in_place = OPERAND(1))},
    {"in-place-broadcast", ONE_F32, NODE(MATRICES, .other = {0, 1, 2, 1}, .in_place = OPERAND(0))},
    {"large", ONLY_F32, NODE(.magnitude = 1e30F)},
    {0},
};

static const struct test_case scale_cases[] = {
    {"no-bias", ONE_F32, NODE(.params = QMAT_PARAMS(qmat_scale_params, .scale = 0.125F))},
    {"to-zero", ONE_F32, NODE(.params = QMAT_PARAMS(qmat_scale_params, .scale = 0))},
    {"large", ONLY_F32, NODE(.magnitude = 1e30F)},
    {0},
};

static const struct test_case activation_cases[] = {
    {"functions", F32_AND_F16, NODE(ALL_FUNCTIONS, .d = {67, 256}, .magnitude = 2)},
    {"overflow", ONLY_F32,
     NODE(ALL_FUNCTIONS, .d = {4}, .n = {20}, .heads = {1}, .alter = large_arguments)},
    {"near-zero", ONLY_F32,
     NODE(ALL_FUNCTIONS, .d = {4}, .n = {20}, .heads = {1}, .alter = small_arguments)},
    {0},
};

static const struct test_case glu_cases[] = {
    {"in-place-second", F32_AND_F16, NODE(.d = {7, 128, 4100}, .in_place = OPERAND(1))},
    {"second-source-halves", HALF_TYPES, NODE(.d = {64, 67}, .typed = OPERAND(1))},
    /* As when one product gives the gate and the up projection side by side. */
    {"halves-of-a-row", ONE_F32,
     NODE(.d = {96}, .at = {{.row_gap = 96}, {.offset = 96, .row_gap = 96}})},
    {0},
};

#define ELEMENTWISE(code, make_problem, reference_of, bound, length) \
    (&(const struct node_op){.opcode = (code),                       \
                             .typed = EVERY_OPERAND,                 \
                             .make = (make_problem),                 \
                             .reference = (reference_of),            \
                             .error = (bound),                       \
                             .on_gpu = {.d = (length)},              \
                             .on_processor = {.d = "1024"}})

const struct op add_op =
    NODE_OP("add", ELEMENTWISE(QMAT_NODE_ADD, make_binary, binary_reference, 1e-6, "4096"),
            layout_cases, arithmetic_cases, binary_cases);
const struct op mul_op =
    NODE_OP("mul", ELEMENTWISE(QMAT_NODE_MUL, make_binary, binary_reference, 1e-6, "4096"),
            layout_cases, arithmetic_cases, binary_cases);
const struct op scale_op =
    NODE_OP("scale", ELEMENTWISE(QMAT_NODE_SCALE, make_scale, scale_reference, 1e-6, "4096"),
            layout_cases, arithmetic_cases, scale_cases);
const struct op activation_op =
    NODE_OP("activation",
            ELEMENTWISE(QMAT_NODE_ACTIVATION, make_activation, activation_reference, 1e-5, "14336"),
            layout_cases, arithmetic_cases, activation_cases);
const struct op glu_op =
    NODE_OP("glu", ELEMENTWISE(QMAT_NODE_GLU, make_activation, activation_reference, 1e-5, "14336"),
            layout_cases, arithmetic_cases, activation_cases, glu_cases);
