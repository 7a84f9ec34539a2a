/* The nodes rms_norm, layer_norm and l2_norm. */
#include "node.h"

#include <math.h>

enum {
    WEIGHT = 1,
    BIAS = 2
};

#define AFFINE (OPERAND(WEIGHT) | OPERAND(BIAS))

static void make_norm(struct node_problem *problem)
{
    const uint64_t row[] = {problem->size.d, 1, 1, 1};
    node_add_rows(problem);
    node_add_other(problem, WEIGHT, QMAT_TYPE_F32, row, NO_TOKENS);
    node_add_other(problem, BIAS, QMAT_TYPE_F32, row, NO_TOKENS);
    if (!problem->params.size)
        problem->params.norm = *QMAT_PARAMS(qmat_norm_params, .epsilon = 1e-5F);
}

static void norm_reference(const struct node_problem *problem, struct reference_row *row)
{
    const uint64_t d = problem->size.d;
    const struct row_place place = row_place_of(&problem->operands[DST], row->index);
    const float *x = row_at(&problem->operands[0], place);
    const struct host_tensor *weights = node_source(problem, WEIGHT);
    const struct host_tensor *biases = node_source(problem, BIAS);
    const float *weight = weights ? row_at(weights, place) : NULL;
    const float *bias = biases ? row_at(biases, place) : NULL;

    double mean = 0;
    for (uint64_t i = 0; problem->op->opcode == QMAT_NODE_LAYER_NORM && i < d; i++)
        mean += x[i];
    mean /= (double) d;
    double squares = 0;
    for (uint64_t i = 0; i < d; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    double deviation = sqrt(squares / (double) d + problem->params.norm.epsilon);
    if (problem->op->opcode == QMAT_NODE_L2_NORM)
        deviation = fmax(sqrt(squares), problem->params.norm.epsilon);
    row->spoiled = !isfinite(squares);
    for (uint64_t i = 0; i < d; i++) {
        double factor = deviation > 0 ? (weight ? weight[i] : 1) / deviation : 0;
        double offset = bias ? bias[i] : 0;
        row->values[i] = (x[i] - mean) * factor + offset;
        row->terms[i] = (fabsf(x[i]) + fabs(mean)) * fabs(factor) + fabs(offset);
    }
}

/* Cases */

static void ones(struct node_problem *problem)
{
    node_fill(problem, 0, 1);
    node_fill(problem, WEIGHT, 1);
}

static double one_half(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    (void) problem, (void) row, (void) element;
    return 0.5;
}

static void zeros(struct node_problem *problem)
{
    node_fill(problem, 0, 0);
}

/* The variance must not come from mean(x^2) - mean(x)^2. */
static void large_mean(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++)
        x->values[i] += 5000;
}

/* Rows from 1e-30 to 1e30, and in each a channel far above the rest. */
static void unequal_rows(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++) {
        uint64_t row = i / x->shape[0];
        x->values[i] *= powf(1e10F, (float) (row % 7) - 3) * (i % x->shape[0] == row ? 1e4F : 1);
    }
}

#define EPSILON(value) .params = QMAT_PARAMS(qmat_norm_params, .epsilon = (value))

static const struct test_case norm_cases[] = {
    {"bare", F32_AND_F16, NODE(.d = {67, 128}, .without = AFFINE)},
    {"weight-and-bias", F32_AND_F16, NODE(.d = {67, 768}, .with = AFFINE)},
    {"bias-alone", ONE_F32, NODE(.with = OPERAND(BIAS), .without = OPERAND(WEIGHT))},
    {"weight-halves", HALF_TYPES, NODE(.d = {64, 67}, .with = AFFINE, .typed = OPERAND(WEIGHT))},
    {"broadcast", ONE_F32,
     NODE(.n = {6}, .heads = {4}, .batch = 6, .with = AFFINE, .other = {0, 3, 2, 2})},
    {"squares-overflow", ONLY_F32, NODE(.d = {67, 4096}, .magnitude = 1e20F)},
    {"sum-overflows", ONLY_F32, NODE(.d = {67, 4096}, .magnitude = 9e37F)},
    {"squares-underflow", ONLY_F32, NODE(.d = {67, 4096}, .magnitude = 1e-25F, EPSILON(0))},
    {"epsilon-dominates", ONLY_F32, NODE(.magnitude = 1e-25F, .without = OPERAND(BIAS))},
    {"squares-overflow-f16", HALF_TYPES, NODE(.d = {1024}, .magnitude = 1e4F)},
    {"unequal-rows", ONLY_F32, NODE(.d = {67, 512}, .n = {7}, EPSILON(0), .alter = unequal_rows)},
    {"large-mean", ONLY_F32, NODE(.d = {67, 4096}, .alter = large_mean)},
    {"zeros", ONE_F32, NODE(EPSILON(0), .without = AFFINE, .alter = zeros)},
    {"large-epsilon", ONE_F32, NODE(EPSILON(3))},
    {0},
};

static const struct test_case rms_norm_cases[] = {
    {"epsilon", ONE_F32, NODE(EPSILON(3), .alter = ones, .expect = one_half)},
    {0},
};

/* It has the kernel of rms_norm, but for the divisor. */
static const struct test_case l2_norm_cases[] = {
    {"random", ONE_F32, NODE(.d = {67, 128}, .n = {1, 9}, .batch = 2, .twice = true)},
    {"weight-and-bias", ONE_F32, NODE(.d = {128}, .with = AFFINE, .in_place = OPERAND(0))},
    {"epsilon-is-a-floor", ONE_F32, NODE(.d = {128}, .n = {9}, EPSILON(11.3F))},
    {"unequal-rows", ONLY_F32, NODE(.d = {67}, .n = {7}, EPSILON(0), .alter = unequal_rows)},
    {"small-epsilon", ONLY_F32, NODE(.d = {67}, .magnitude = 1e-25F, EPSILON(1e-23F))},
    {"zeros", ONE_F32, NODE(.d = {128}, EPSILON(0), .alter = zeros)},
    {"many-rows", ONE_F32, NODE(.d = {4}, .n = {70000}, .heads = {1})},
    {0},
};

static const struct node_op rms_norm = {
    .opcode = QMAT_NODE_RMS_NORM,
    .typed = EVERY_OPERAND,
    .optional = OPERAND(BIAS),
    .make = make_norm,
    .reference = norm_reference,
    .error = 1e-5,
    .on_gpu = {.d = "4096"},
    .on_processor = {.d = "1024"},
};

static const struct node_op layer_norm = {
    .opcode = QMAT_NODE_LAYER_NORM,
    .typed = EVERY_OPERAND,
    .make = make_norm,
    .reference = norm_reference,
    .error = 1e-5,
    .on_gpu = {.d = "4096"},
    .on_processor = {.d = "1024"},
};

static const struct node_op l2_norm = {
    .opcode = QMAT_NODE_L2_NORM,
    .typed = EVERY_OPERAND,
    .optional = AFFINE,
    .make = make_norm,
    .reference = norm_reference,
    .error = 1e-5,
    .on_gpu = {.d = "128", .heads = "16"},
    .on_processor = {.d = "64", .heads = "8"},
};

const struct op l2_norm_op = NODE_OP("l2_norm", &l2_norm, l2_norm_cases);
const struct op rms_norm_op =
    NODE_OP("rms_norm", &rms_norm, layout_cases, arithmetic_cases, norm_cases, rms_norm_cases);
const struct op layer_norm_op =
    NODE_OP("layer_norm", &layer_norm, layout_cases, arithmetic_cases, norm_cases);
