/* The node ssm_conv. A case's d is the number of channels, and its variant that of taps. */
#include "node.h"

#include "tools/harness/util.h"

#include <math.h>

#define USUAL_TAPS 4

static void make_ssm_conv(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const uint64_t taps = size->variant ? size->variant : USUAL_TAPS;
    node_add(problem, 0, QMAT_TYPE_F32, SHAPE_OF(taps - 1 + size->n, size->d, problem->batch, 1),
             NO_TOKENS);
    node_add(problem, 1, QMAT_TYPE_F32, SHAPE_OF(taps, size->d, 1, 1), NO_TOKENS);
    node_add(problem, DST, QMAT_TYPE_F32, SHAPE_OF(size->d, size->n, problem->batch, 1), NO_TOKENS);
}

static void ssm_conv_reference(const struct node_problem *problem, struct reference_row *row)
{
    const struct row_place place = row_place_of(&problem->operands[DST], row->index);
    for (uint64_t channel = 0; channel < problem->size.d; channel++) {
        const struct row_place own = {.i1 = channel, .i2 = place.i2};
        const float *x = row_at(&problem->operands[0], own) + place.i1;
        const float *taps = row_at(&problem->operands[1], own);
        for (uint64_t i = 0; i < problem->operands[1].shape[0]; i++) {
            row->values[channel] += (double) x[i] * taps[i];
            row->terms[channel] += fabs((double) x[i] * taps[i]);
            row->spoiled |= !isfinite(x[i]);
        }
    }
}

static double ssm_conv_flops(const struct node_problem *problem)
{
    return 2 *
           (double) (shape_elements(problem->operands[DST].shape) * problem->operands[1].shape[0]);
}

/* Cases */

static void one_nan(struct node_problem *problem)
{
    problem->operands[0].values[9] = NAN;
}

static const struct test_case ssm_conv_cases[] = {
    {"random", ONLY_F32, NODE(.d = {128}, .n = {1, 2, 8, 9, 33}, .batch = 2, .twice = true)},
    {"tails", ONLY_F32, NODE(.d = {1, 31, 33, 67}, .n = {1, 31, 32, 65})},
    {"taps", ONLY_F32, NODE(.variant = {1, 3, 9, 64}, .d = {37}, .n = {1, 40})},
    {"odd-strides", ONLY_F32,
     NODE(.d = {67}, .batch = 3, ALL_AT(.offset = 1, .row_gap = 1, .matrix_gap = 2))},
    {"permuted-source", ONLY_F32, NODE(.batch = 3, .at = {{.interleaved = true}})},
    {"nan", ONLY_F32, NODE(.n = {20}, .alter = one_nan)},
    {"many-rows", ONLY_F32, NODE(.d = {4}, .n = {70000})},
    {"workgroups", ONLY_F32, .limit = &few_node_workgroups,
     NODE(.d = {70}, .n = {40}, .batch = 37)},
    {0},
};

static const struct node_op ssm_conv = {
    .opcode = QMAT_NODE_SSM_CONV,
    .f32_only = true,
    .make = make_ssm_conv,
    .reference = ssm_conv_reference,
    .error = 1e-5,
    .on_gpu = {.d = "8192"},
    .on_processor = {.d = "1024"},
    .flops = ssm_conv_flops,
};

const struct op ssm_conv_op = NODE_OP("ssm_conv", &ssm_conv, ssm_conv_cases);
