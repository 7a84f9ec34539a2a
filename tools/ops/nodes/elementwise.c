/* The nodes of plain arithmetic: add, sub, mul, div, add_id and scale. */
#include "node.h"

#include "tools/harness/generate.h"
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
    const struct host_tensor *right =
        node_add_other(problem, 1, QMAT_TYPE_F32, problem->operands[0].shape, 1);
    /* A quotient must fit its result, which may be f16. */
    for (uint64_t i = 0; problem->op->opcode == QMAT_NODE_DIV && i < shape_elements(right->shape);
         i++)
        right->values[i] += copysignf(0.01F, right->values[i]);
}

static void binary_reference(const struct node_problem *problem, struct reference_row *row)
{
    const float *left = source_row(problem, 0, row);
    const float *right = source_row(problem, 1, row);
    const enum qmat_opcode opcode = problem->op->opcode;
    const bool adds = opcode == QMAT_NODE_ADD || opcode == QMAT_NODE_SUB;
    for (uint64_t i = 0; i < problem->size.d; i++) {
        double a = left[i];
        double b = right[i % problem->operands[1].shape[0]];
        if (adds)
            row->values[i] = opcode == QMAT_NODE_ADD ? a + b : a - b;
        else
            row->values[i] = opcode == QMAT_NODE_MUL ? a * b : a / b;
        row->terms[i] = adds ? fabs(a) + fabs(b) : fabs(row->values[i]);
        row->spoiled |= !isfinite(a) || !isfinite(b);
    }
}

/* The heads are the experts that a token uses, and kv is the number of all experts. */
static void make_add_id(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const uint64_t shape[] = {size->d, size->heads, size->n, problem->batch};
    node_add(problem, 0, QMAT_TYPE_F32, shape, 2);
    node_add(problem, 1, QMAT_TYPE_F32, SHAPE_OF(size->d, size->kv, 1, 1), NO_TOKENS);
    node_add(problem, DST, QMAT_TYPE_F32, shape, 2);
    const struct host_tensor *ids =
        node_add(problem, 2, QMAT_TYPE_I32, SHAPE_OF(size->heads, size->n, problem->batch, 1), 1);
    for (uint64_t i = 0; i < shape_elements(ids->shape); i++)
        ids->integers[i] = (int64_t) (random_next(&problem->random) % size->kv);
}

static void add_id_reference(const struct node_problem *problem, struct reference_row *row)
{
    const uint64_t id = (uint64_t) problem->operands[2].integers[row->index];
    const float *x = source_row(problem, 0, row);
    const float *biases = row_at(&problem->operands[1], (struct row_place){.i1 = id});
    for (uint64_t i = 0; i < problem->size.d; i++) {
        double bias = id < problem->size.kv ? biases[i] : 0;
        row->values[i] = x[i] + bias;
        row->terms[i] = fabsf(x[i]) + fabs(bias);
        row->spoiled |= !isfinite(x[i]);
    }
}

static void make_scale(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const uint64_t shape[] = {size->d, size->n, size->heads, problem->batch};
    node_add_other(problem, 0, QMAT_TYPE_F32, shape, 1);
    node_add(problem, DST, QMAT_TYPE_F32, shape, 1);
    if (!problem->params.size)
        problem->params.scale = *QMAT_PARAMS(qmat_scale_params, .scale = -1.7F, .bias = 0.3F);
}

static void scale_reference(const struct node_problem *problem, struct reference_row *row)
{
    const float *x = source_row(problem, 0, row);
    const double scale = problem->params.scale.scale;
    const double bias = problem->params.scale.bias;
    for (uint64_t i = 0; i < problem->size.d; i++) {
        double value = x[i % problem->operands[0].shape[0]];
        row->values[i] = value * scale + bias;
        row->terms[i] = fabs(value * scale) + fabs(bias);
        row->spoiled |= !isfinite(value);
    }
}

/* Cases */

static void ids_out_of_range(struct node_problem *problem)
{
    const struct host_tensor *ids = &problem->operands[2];
    const int64_t wrong[] = {-1, (int64_t) problem->size.kv, INT32_MAX, INT32_MIN};
    for (uint64_t i = 0; i < shape_elements(ids->shape); i += 2)
        ids->integers[i] = wrong[i / 2 % COUNT_OF(wrong)];
}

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

/* They have the kernels of add and mul, and so need fewer. */
static const struct test_case sub_and_div_cases[] = {
    {"random", F32_AND_F16, NODE(.d = {67, 128}, .n = {1, 9}, .batch = 2, .twice = true)},
    {"broadcast-column", ONE_F32, NODE(MATRICES, .other = {1})},
    {"broadcast-divisors", ONE_F32, NODE(MATRICES, .other = {3, 2, 2, 3})},
    {"transposed", ONE_F32, NODE(.d = {67}, .n = {9}, .at = {[1] = {.transposed = true}})},
    {"in-place", ONE_F32, NODE(.d = {7, 128}, .in_place = OPERAND(0))},
    {"in-place-second", ONE_F32, NODE(.d = {7, 128}, .in_place = OPERAND(1))},
    {"large", ONLY_F32, NODE(.magnitude = 1e30F)},
    {"many-rows", ONE_F32, NODE(.d = {4}, .n = {70000}, .heads = {1})},
    {0},
};

static const struct test_case add_id_cases[] = {
    {"out-of-range", ONE_F32, NODE(.d = {64, 67}, .n = {5}, .alter = ids_out_of_range)},
    {"transposed-ids", ONE_F32, NODE(.batch = 2, .at = {[2] = {.transposed = true}})},
    {0},
};

static const struct test_case scale_cases[] = {
    {"repeat", ONE_F32, NODE(MATRICES, .other = {3, 2, 2, 3})},
    {"repeat-rows", ONE_F32, NODE(MATRICES, .other = {0, 1, 2, 1})},
    {"fill", F32_AND_F16, NODE(MATRICES, .other = {1, 1, 1, 1})},
    {"no-bias", ONE_F32, NODE(.params = QMAT_PARAMS(qmat_scale_params, .scale = 0.125F))},
    {"to-zero", ONE_F32, NODE(.params = QMAT_PARAMS(qmat_scale_params, .scale = 0))},
    {"large", ONLY_F32, NODE(.magnitude = 1e30F)},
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
const struct op sub_op =
    NODE_OP("sub", ELEMENTWISE(QMAT_NODE_SUB, make_binary, binary_reference, 1e-6, "4096"),
            sub_and_div_cases);
const struct op div_op =
    NODE_OP("div", ELEMENTWISE(QMAT_NODE_DIV, make_binary, binary_reference, 1e-6, "4096"),
            sub_and_div_cases);

static const struct node_op add_id = {
    .opcode = QMAT_NODE_ADD_ID,
    .typed = EVERY_OPERAND,
    .make = make_add_id,
    .reference = add_id_reference,
    .error = 1e-6,
    .on_gpu = {.d = "2880", .kv = "32", .heads = "4"},
    .on_processor = {.d = "256", .kv = "32", .heads = "4"},
};

const struct op add_id_op =
    NODE_OP("add_id", &add_id, layout_cases, arithmetic_cases, add_id_cases);
