/* The node reduce. */
#include "node.h"

#include <math.h>

static void make_reduce(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    node_add_rows(problem);
    problem->operands[DST].shape[0] = 1;
    const uint64_t reduction = size->variant ? size->variant : QMAT_REDUCE_SUM;
    problem->params.reduce =
        *QMAT_PARAMS(qmat_reduce_params, .reduction = (enum qmat_reduction) reduction);
}

static void reduce_reference(const struct node_problem *problem, struct reference_row *row)
{
    const enum qmat_reduction reduction = problem->params.reduce.reduction;
    const float *x = problem->operands[0].values + row->index * problem->size.d;
    const double divisor = reduction == QMAT_REDUCE_MEAN ? (double) problem->size.d : 1;
    float largest = x[0];
    for (uint64_t i = 0; i < problem->size.d; i++) {
        largest = fmaxf(largest, x[i]);
        row->values[0] += x[i] / divisor;
        row->terms[0] += fabsf(x[i]) / divisor;
        row->spoiled |= !isfinite(x[i]) && !(reduction == QMAT_REDUCE_MAX && x[i] < 0);
    }
    if (reduction == QMAT_REDUCE_MAX) {
        row->values[0] = largest;
        row->terms[0] = fabsf(largest);
    }
}

/* Cases */

/* A kernel that pads with zeros would give 0. */
static void all_negative(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++)
        x->values[i] = i % 3 ? -1 - fabsf(x->values[i]) : -INFINITY;
}

/* Rounding errors then all lean one way. */
static void constant(struct node_problem *problem)
{
    node_fill(problem, 0, 0.1F);
}

static const struct test_case reduce_cases[] = {
    {"reductions", ONE_F32,
     NODE(.variant = {QMAT_REDUCE_MEAN, QMAT_REDUCE_MAX}, .d = {1, 8, 67, 70001})},
    {"negative-maximum", ONE_F32,
     NODE(.variant = {QMAT_REDUCE_MAX}, .d = {8, 67}, .alter = all_negative)},
    {"long-sum", ONLY_F32, NODE(.d = {1000001}, .n = {1}, .heads = {1}, .alter = constant)},
    {"rows-are-independent", ONE_F32, .exact_only = true,
     NODE(.d = {67, 128}, .n = {70}, .independent = true)},
    {0},
};

static const struct node_op reduce = {
    .opcode = QMAT_NODE_REDUCE,
    .typed = OPERAND(0),
    .make = make_reduce,
    .reference = reduce_reference,
    .error = 1e-5,
    .on_gpu = {.d = "4096"},
    .on_processor = {.d = "1024"},
};

const struct op reduce_op = NODE_OP("reduce", &reduce, layout_cases, reduce_cases);
