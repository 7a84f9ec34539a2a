/* The node weighted_sum. A case's heads are the terms of a sum. */
#include "node.h"

#include "tools/harness/util.h"

#include <math.h>

#define RESIDUAL OPERAND(2)

static void make_weighted_sum(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const uint64_t *result = SHAPE_OF(size->d, size->n, problem->batch, 1);
    node_add(problem, 0, QMAT_TYPE_F32, SHAPE_OF(size->d, size->heads, size->n, problem->batch), 2);
    node_add(problem, 1, QMAT_TYPE_F32, SHAPE_OF(size->heads, size->n, problem->batch, 1), 1);
    node_add(problem, 2, QMAT_TYPE_F32, result, 1);
    node_add(problem, DST, QMAT_TYPE_F32, result, 1);
}

static void add_term(struct reference_row *row, const float *x, double weight, uint64_t length)
{
    for (uint64_t i = 0; i < length; i++) {
        row->values[i] += x[i] * weight;
        row->terms[i] += fabs(x[i] * weight);
        row->spoiled |= !isfinite(x[i]);
    }
}

static void weighted_sum_reference(const struct node_problem *problem, struct reference_row *row)
{
    const struct row_place place = row_place_of(&problem->operands[DST], row->index);
    const float *weights = row_at(&problem->operands[1], place);
    for (uint64_t term = 0; term < problem->size.heads; term++)
        add_term(row, row_at(&problem->operands[0], (struct row_place){term, place.i1, place.i2}),
                 weights[term], problem->size.d);
    if (node_source(problem, 2))
        add_term(row, row_at(&problem->operands[2], place), 1, problem->size.d);
    row->growth = (double) problem->size.heads / 128;
}

static double weighted_sum_flops(const struct node_problem *problem)
{
    return 2 * (double) shape_elements(problem->operands[0].shape);
}

/* Cases */

/* In the last term of the first token, which a kernel that pads the terms may read again. */
static void one_infinity(struct node_problem *problem)
{
    problem->operands[0].values[problem->size.d * problem->size.heads - 1] = INFINITY;
}

static const struct test_case weighted_sum_cases[] = {
    {"random", FLOAT_TYPES,
     NODE(.d = {67, 128}, .n = {1, 9}, .heads = {8}, .batch = 2, .with = RESIDUAL, .twice = true)},
    {"terms", ONE_F32, NODE(.d = {64}, .heads = {1, 2, 7, 9, 17, QMAT_MAX_EXPERTS})},
    {"tails", ONE_F32, NODE(.d = {1, 3, 5, 255, 1025}, .n = {1, 5}, .with = RESIDUAL)},
    {"odd-strides", ONE_F32,
     NODE(.d = {64, 67}, .heads = {3}, .batch = 2, .with = RESIDUAL,
          ALL_AT(.offset = 1, .row_gap = 1, .matrix_gap = 2))},
    {"residual-offset", ONE_F32, NODE(.with = RESIDUAL, .at = {[2] = {.offset = 1}})},
    {"permuted-source", ONE_F32,
     NODE(.n = {5}, .heads = {3}, .batch = 2, .at = {{.interleaved = true}})},
    {"in-place", ONE_F32, NODE(.d = {7, 128}, .n = {5}, .with = RESIDUAL, .in_place = RESIDUAL)},
    {"nan", ONE_F32, NODE(.n = {5}, .heads = {3}, .alter = one_infinity)},
    {"large", ONLY_F32, NODE(.magnitude = 1e30F)},
    {"many-rows", ONE_F32, NODE(.d = {4}, .n = {70000}, .heads = {2})},
    {"workgroups", ONE_F32, .limit = &few_node_workgroups,
     NODE(.d = {5, 260}, .n = {331}, .heads = {3}, .batch = 2)},
    {"rows-are-independent", ONE_F32, .exact_only = true,
     NODE(.d = {67, 128}, .n = {70}, .with = RESIDUAL, .independent = true)},
    {0},
};

static const struct node_op weighted_sum = {
    .opcode = QMAT_NODE_WEIGHTED_SUM,
    .typed = OPERAND(0) | RESIDUAL | OPERAND(DST),
    .optional = RESIDUAL,
    .make = make_weighted_sum,
    .reference = weighted_sum_reference,
    .error = 1e-5,
    .typical = {.with = RESIDUAL},
    .on_gpu = {.d = "2048", .heads = "8"},
    .on_processor = {.d = "256", .heads = "8"},
    .flops = weighted_sum_flops,
};

const struct op weighted_sum_op = NODE_OP("weighted_sum", &weighted_sum, weighted_sum_cases);
