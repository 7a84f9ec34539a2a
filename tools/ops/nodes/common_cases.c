/* The cases that nodes share: sizes, layouts, limits, and the promises about NaN and bits. */
#include "node.h"

#include <math.h>

const struct device_limit few_node_workgroups = {"max_groups", 64};

/* One row gets NaN, and another infinity. */
static void spoil_two_rows(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    x->values[x->shape[0] + 1] = NAN;
    x->values[4 * x->shape[0] - 1] = INFINITY;
}

const struct test_case layout_cases[] = {
    {"random", FLOAT_TYPES, NODE(.d = {128, 896}, .n = {1, 9}, .batch = 2, .twice = true)},
    {"tails", F32_AND_F16,
     NODE(.d = {1, 2, 3, 5, 31, 33, 63, 65, 127, 255, 257, 1023, 1025}, .n = {1, 5}, .heads = {1})},
    {"long-rows", ONE_F32, NODE(.d = {4096, 14336, 70001}, .n = {2}, .heads = {1})},
    {"strided", F32_AND_F16,
     NODE(.d = {64, 67}, .heads = {3}, .batch = 2, .with = EVERY_OPERAND,
          ALL_AT(.row_gap = 8, .matrix_gap = 1))},
    {"odd-strides", F32_AND_F16,
     NODE(.d = {64, 67}, .heads = {3}, .batch = 2, .with = EVERY_OPERAND,
          ALL_AT(.row_gap = 1, .matrix_gap = 2))},
    {"offset-of-one", FLOAT_TYPES,
     NODE(.d = {1, 64, 67}, .with = EVERY_OPERAND, ALL_AT(.offset = 1))},
    {"source-offset", F32_AND_F16, NODE(.at = {{.offset = 1}})},
    {"second-source-offset", F32_AND_F16, NODE(.at = {[1] = {.offset = 1}})},
    {"result-offset", F32_AND_F16, NODE(.at = {[DST] = {.offset = 1}})},
    {"permuted-source", ONE_F32,
     NODE(.n = {5}, .heads = {3}, .batch = 2, .at = {{.interleaved = true}})},
    {"permuted-result", ONE_F32,
     NODE(.n = {5}, .heads = {3}, .batch = 2, .at = {[DST] = {.interleaved = true}})},
    {"nan", ONE_F32, NODE(.d = {5, 64, 300}, .n = {5}, .alter = spoil_two_rows)},
    {"many-rows", ONE_F32, NODE(.d = {4}, .n = {70000}, .heads = {1})},
    {"many-matrices", ONE_F32, NODE(.d = {4}, .n = {1}, .kv = {2}, .heads = {70000})},
    {"many-batches", ONE_F32, NODE(.d = {4}, .n = {1}, .kv = {2}, .heads = {1}, .batch = 70000)},
    {"workgroups", ONE_F32, .limit = &few_node_workgroups,
     NODE(.d = {5, 260}, .n = {331}, .heads = {3}, .batch = 2)},
    {"workgroups-of-one-row", ONE_F32, .limit = &few_node_workgroups,
     NODE(.d = {140002}, .n = {1}, .kv = {2}, .heads = {1})},
    {0},
};

const struct test_case arithmetic_cases[] = {
    {"from-halves", HALF_TYPES, NODE(.d = {64, 67}, .typed = OPERAND(0))},
    {"to-halves", HALF_TYPES, NODE(.d = {64, 67}, .typed = OPERAND(DST))},
    {"in-place", F32_AND_F16,
     NODE(.d = {7, 128, 4100}, .n = {5}, .with = EVERY_OPERAND, .in_place = OPERAND(0))},
    {"in-place-strided", ONE_F32,
     NODE(.d = {67}, .in_place = OPERAND(0), .at = {{.offset = 1, .row_gap = 2}})},
    {"rows-are-independent", ONE_F32, .exact_only = true,
     NODE(.d = {67, 128, 2048}, .n = {70}, .with = EVERY_OPERAND, .independent = true)},
    {0},
};
