/* The nodes that move rows and convert them: copy, get_rows and set_rows. */
#include "node.h"

#include "quantize.h"
#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    INDICES = 1
};

#define BOTH_SIDES (OPERAND(0) | OPERAND(DST))

/* More bits than f32 holds, and for i64 more than 32, but few enough for a double. */
static void fill_integers(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; x->integers && i < shape_elements(x->shape); i++)
        x->integers[i] = (int64_t) random_next(&problem->random) / (1 << 12);
}

static void make_copy(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const uint64_t shape[] = {size->d, size->n, size->heads, problem->batch};
    node_add(problem, 0, QMAT_TYPE_F32, shape, NO_TOKENS);
    node_add_other(problem, DST, QMAT_TYPE_F32, shape, NO_TOKENS);
    fill_integers(problem);
}

static void take_row(const struct node_problem *problem, uint64_t from, struct reference_row *row)
{
    const uint64_t length = problem->operands[DST].shape[0];
    for (uint64_t i = 0; i < length; i++)
        row->values[i] = element_at(&problem->operands[0], from * length + i);
}

static void copy_reference(const struct node_problem *problem, struct reference_row *row)
{
    take_row(problem, row->index, row);
}

static void make_get_rows(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const uint64_t heads = size->heads;
    node_add(problem, 0, QMAT_TYPE_F32, SHAPE_OF(size->d, size->kv, heads, problem->batch),
             NO_TOKENS);
    const struct host_tensor *indices =
        node_add(problem, INDICES, QMAT_TYPE_I32, SHAPE_OF(size->n, heads, problem->batch, 1), 0);
    node_add(problem, DST, QMAT_TYPE_F32, SHAPE_OF(size->d, size->n, heads, problem->batch), 1);
    fill_integers(problem);
    /* The first rows are always among them, which is where the cases put special values. */
    for (uint64_t i = 0; i < shape_elements(indices->shape); i++)
        indices->integers[i] =
            (int64_t) ((i < 4 ? 3 - i : random_next(&problem->random)) % size->kv);
    indices->integers[shape_elements(indices->shape) - 1] = (int64_t) size->kv - 1;
}

static void get_rows_reference(const struct node_problem *problem, struct reference_row *row)
{
    const uint64_t rows = problem->size.kv;
    const uint64_t index = (uint64_t) problem->operands[INDICES].integers[row->index];
    if (index < rows)
        take_row(problem, row->index / problem->size.n * rows + index, row);
}

static void make_set_rows(struct node_problem *problem)
{
    struct node_size *size = &problem->size;
    const uint64_t heads = size->heads;
    size->kv = MAX(size->kv, size->n + 1);
    node_add(problem, 0, QMAT_TYPE_F32, SHAPE_OF(size->d, size->n, heads, problem->batch), 1);
    const struct host_tensor *indices = node_add_other(
        problem, INDICES, QMAT_TYPE_I64, SHAPE_OF(size->n, heads, problem->batch, 1), 0);
    node_add(problem, DST, QMAT_TYPE_F32, SHAPE_OF(size->d, size->kv, heads, problem->batch),
             NO_TOKENS);
    /* No two indices of one matrix are equal. */
    const uint64_t matrices = shape_rows(indices->shape);
    int32_t *picks = must_alloc(size->n * matrices, sizeof *picks);
    generate_ids(size->kv, size->n, matrices, random_next(&problem->random), picks);
    for (uint64_t i = 0; i < size->n * matrices; i++)
        indices->integers[i] = picks[i];
    free(picks);
}

static void set_rows_reference(const struct node_problem *problem, struct reference_row *row)
{
    const struct host_tensor *indices = &problem->operands[INDICES];
    const struct node_size *size = &problem->size;
    const struct row_place place = row_place_of(&problem->operands[0], row->index);
    const uint64_t list =
        place.i3 % indices->shape[2] * indices->shape[1] + place.i2 % indices->shape[1];
    const uint64_t index = (uint64_t) indices->integers[list * size->n + place.i1];
    take_row(problem, row->index, row);
    row->index = index < size->kv ? row->index / size->n * size->kv + index : NO_ROW;
}

/* Of the rows that move, on both sides. */
static uint64_t moved_bytes(const struct node_problem *problem)
{
    const uint64_t count = problem->size.d * problem->size.n * problem->size.heads * problem->batch;
    return type_bytes(problem->operands[0].type, count) +
           type_bytes(problem->operands[DST].type, count);
}

/* Cases */

/* Some of the wide ones would be in range if they were cut to 32 bits. */
static void indices_out_of_range(struct node_problem *problem)
{
    const struct host_tensor *indices = &problem->operands[INDICES];
    const int64_t rows = (int64_t) problem->size.kv;
    const int64_t narrow[] = {-1, rows, rows + 1, INT32_MAX, INT32_MIN, 1 << 26};
    const int64_t wide[] = {-1, rows, INT64_C(1) << 32, INT64_MAX, INT64_MIN, -(INT64_C(1) << 32)};
    for (uint64_t i = 0; i < shape_elements(indices->shape); i += 2)
        indices->integers[i] = (indices->type == QMAT_TYPE_I64 ? wide : narrow)[i / 2 % 6];
}

static void small_integers(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++)
        x->integers[i] %= i % 2 ? 1 << 24 : 1 << 12;
}

/* The edges of f16 and bf16: ties, the largest values, overflow and subnormals. A mask that is
 * converted must keep its -infinity. */
static void special_floats(struct node_problem *problem)
{
    static const float values[] = {
        0,
        -0.0F,
        INFINITY,
        -INFINITY,
        NAN,
        65504,
        65519,
        65521,
        -1e5F,
        FLT_MAX,
        3e38F,
        0x1p-14F,
        0x1.ffcp-15F,
        0x1p-24F,
        FLT_MIN,
        0x1.002p0F,
        0x1.006p0F,
        0x1.01p0F,
        0x1.03p0F,
        0x1.002002p0F,
        0x1.fffffep0F,
        -0x1.0ffffep0F,
    };
    for (size_t i = 0; i < COUNT_OF(values); i++)
        problem->operands[0].values[i] = values[i];
}

/* Blocks that a quantizer may get wrong: zeros, one value, one sign, a lone outlier, extremes of
 * both signs in both orders, and a large and a small scale. */
static void special_blocks(struct node_problem *problem)
{
    float(*blocks)[BLOCK_VALUES] = (float(*)[BLOCK_VALUES]) problem->operands[0].values;
    for (int i = 0; i < BLOCK_VALUES; i++) {
        blocks[0][i] = 0;
        blocks[1][i] = -3;
        blocks[2][i] = fabsf(blocks[2][i]) + 1;
        blocks[3][i] = -fabsf(blocks[3][i]) - 1;
        blocks[4][i] = i == BLOCK_VALUES - 1 ? 500 : blocks[4][i];
        blocks[7][i] *= 1e4F;
        blocks[8][i] *= 1e-2F;
    }
    blocks[5][3] = blocks[6][20] = 4;
    blocks[5][20] = blocks[6][3] = -4;
}

static const struct test_case copy_cases[] = {
    {"to-type", ROW_TYPES, NODE(.d = {32, 96, 1056}, .n = {1, 9}, .typed = OPERAND(DST))},
    {"from-type", ROW_TYPES, NODE(.d = {32, 96, 1056}, .n = {1, 9}, .typed = OPERAND(0))},
    {"same-type", ROW_TYPES, NODE(.d = {96}, ALL_AT(.offset = 1, .row_gap = 1))},
    {"from-f16", F16_AND_Q8_0, NODE(.d = {96}, .f16 = OPERAND(0))},
    {"to-bf16", F16_AND_Q8_0, NODE(.d = {96}, .bf16 = OPERAND(DST))},
    {"strided-blocks", ROW_TYPES,
     NODE(.d = {96}, .batch = 2, .typed = OPERAND(DST),
          ALL_AT(.offset = 1, .row_gap = 1, .interleaved = true))},
    {"special-floats", FLOAT_TYPES, NODE(.typed = OPERAND(DST), .alter = special_floats)},
    {"special-blocks", ROW_TYPES, NODE(.d = {320}, .typed = OPERAND(DST), .alter = special_blocks)},
    {"transposed-source", F32_AND_F16,
     NODE(.d = {3, 67}, .n = {1, 70}, .batch = 2, .at = {{.transposed = true}})},
    {"transposed-result", F32_AND_F16,
     NODE(.d = {3, 67}, .n = {1, 70}, .typed = OPERAND(DST),
          .at = {[DST] = {.transposed = true, .row_gap = 3}})},
    {"spaced-elements", F32_AND_F16, NODE(.d = {67}, ALL_AT(.element_gap = 2))},
    {"reshape", F32_AND_F16,
     NODE(.d = {6}, .n = {35}, .heads = {4}, .batch = 3, .other = {7, 9, 10, 4},
          ALL_AT(.row_gap = 1))},
    {"merge-heads", F32_AND_F16,
     NODE(.d = {64}, .n = {4}, .heads = {5}, .other = {256, 5, 1, 1},
          .at = {{.interleaved = true}})},
    {"reshape-to-blocks", F16_AND_Q8_0,
     NODE(.d = {64}, .n = {3}, .heads = {2}, .other = {96, 2, 1, 2}, .typed = OPERAND(DST),
          ALL_AT(.row_gap = 1))},
    {"reshape-from-blocks", F16_AND_Q8_0,
     NODE(.d = {64}, .n = {3}, .heads = {2}, .other = {96, 2, 1, 2}, .typed = OPERAND(0),
          ALL_AT(.row_gap = 1))},
    {"i32", ONLY_F32, NODE(.d = {1, 67}, .i32 = BOTH_SIDES, .at = {{.transposed = true}})},
    {"i32-to-floats", F32_AND_F16, NODE(.d = {64, 67}, .i32 = OPERAND(0), .alter = small_integers)},
    {"transposed-i32-to-floats", ONE_F32,
     NODE(.n = {9}, .i32 = OPERAND(0), .at = {{.transposed = true}}, .alter = small_integers)},
    {"i64", ONLY_F32, NODE(.d = {1, 67}, .i64 = BOTH_SIDES, .at = {[DST] = {.element_gap = 1}})},
    {0},
};

/* For get_rows and set_rows. */
static const struct test_case index_cases[] = {
    {"types", ROW_TYPES, NODE(.d = {32, 96, 1056}, .n = {1, 9}, .batch = 2, .twice = true)},
    {"strided-blocks", ROW_TYPES,
     NODE(.d = {96}, .batch = 2, ALL_AT(.offset = 1, .row_gap = 1, .interleaved = true))},
    {"out-of-range-i32", F16_AND_Q8_0,
     NODE(.n = {13}, .i32 = OPERAND(INDICES), .alter = indices_out_of_range)},
    {"out-of-range-i64", F16_AND_Q8_0,
     NODE(.n = {13}, .i64 = OPERAND(INDICES), .alter = indices_out_of_range)},
    {"strided-i32", ONE_F32,
     NODE(.batch = 2, .i32 = OPERAND(INDICES), .at = {[INDICES] = {.element_gap = 2}})},
    {"transposed-i64", ONE_F32,
     NODE(.batch = 2, .i64 = OPERAND(INDICES), .at = {[INDICES] = {.transposed = true}})},
    {"special-floats", FLOAT_TYPES, NODE(.n = {5}, .typed = OPERAND(DST), .alter = special_floats)},
    {"no-rows", F16_AND_Q8_0, .run = node_no_rows, NODE(.n = {3})},
    {0},
};

static const struct test_case get_rows_cases[] = {
    {"to-f16", F16_AND_Q8_0, NODE(.d = {96}, .f16 = OPERAND(DST))},
    {"to-bf16", F16_AND_Q8_0, NODE(.d = {96}, .bf16 = OPERAND(DST))},
    {"i32", ONLY_F32,
     NODE(.d = {1, 67}, .n = {13}, .i32 = BOTH_SIDES, .alter = indices_out_of_range)},
    {"subnormal-halves", F16_AND_Q8_0, NODE(.d = {96}, .magnitude = 1e-4F)},
    {"large-table", ONE_F32, NODE(.d = {4}, .n = {33}, .kv = {150000}, .heads = {1})},
    {0},
};

static const struct test_case set_rows_cases[] = {
    {"from-f16", F16_AND_Q8_0, NODE(.d = {96}, .f16 = OPERAND(0))},
    {"from-bf16", F16_AND_Q8_0, NODE(.d = {96}, .bf16 = OPERAND(0))},
    {"special-blocks", ROW_TYPES, NODE(.d = {320}, .alter = special_blocks)},
    {"shared-indices", F16_AND_Q8_0, NODE(.heads = {6}, .batch = 4, .other = {0, 3, 2})},
    {"one-list-of-indices", ONE_F32, NODE(.heads = {3}, .batch = 2, .other = {0, 1, 1})},
    /* How llama.cpp fills a transposed cache of values. Neighbours share a word of memory. */
    {"single-elements", HALF_TYPES, NODE(.d = {1}, .n = {3001}, .kv = {4001}, .heads = {1})},
    {0},
};

static const struct node_op copy = {
    .opcode = QMAT_NODE_COPY,
    .typed = BOTH_SIDES,
    .takes_blocks = true,
    .make = make_copy,
    .reference = copy_reference,
    .typical = {.typed = OPERAND(DST)},
    .on_gpu = {.d = "4096"},
    .on_processor = {.d = "1024"},
};

static const struct node_op get_rows = {
    .opcode = QMAT_NODE_GET_ROWS,
    .typed = OPERAND(0),
    .takes_blocks = true,
    .make = make_get_rows,
    .reference = get_rows_reference,
    .on_gpu = {.d = "4096", .kv = "4096"},
    .on_processor = {.d = "1024", .kv = "512"},
    .bytes = moved_bytes,
};

static const struct node_op set_rows = {
    .opcode = QMAT_NODE_SET_ROWS,
    .typed = OPERAND(DST),
    .takes_blocks = true,
    .scatters = true,
    .make = make_set_rows,
    .reference = set_rows_reference,
    .on_gpu = {.d = "1024", .kv = "4096"},
    .on_processor = {.d = "256", .kv = "512"},
    .bytes = moved_bytes,
};

const struct op copy_op = NODE_OP("copy", &copy, layout_cases, copy_cases);
const struct op get_rows_op =
    NODE_OP("get_rows", &get_rows, layout_cases, index_cases, get_rows_cases);
const struct op set_rows_op =
    NODE_OP("set_rows", &set_rows, layout_cases, index_cases, set_rows_cases);
