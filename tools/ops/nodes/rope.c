/* The nodes rope and norm_rope. */
#include "node.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <math.h>

enum {
    POSITIONS = 1,
    FACTORS,
    WEIGHT,
    INDICES
};

#define USUAL_CONTEXT 4096

static uint64_t count_section_pairs(const struct qmat_rope_params *params)
{
    const uint32_t *sections = params->sections;
    return (uint64_t) sections[0] + sections[1] + sections[2] + sections[3];
}

/* Adds src[0], the positions and the factors. */
static void add_rotation(struct node_problem *problem)
{
    struct node_size *size = &problem->size;
    struct qmat_rope_params *params = &problem->params.rope;
    size->d = MAX(size->d, 2);
    params->size = sizeof *params;
    params->layout = size->variant == 1 + QMAT_ROPE_NEOX ? QMAT_ROPE_NEOX : QMAT_ROPE_ADJACENT;
    params->dims = params->dims ? params->dims : (uint32_t) (size->d - size->d % 2);
    params->base = params->base != 0 ? params->base : 10000;

    const uint64_t shape[] = {size->d, size->heads, size->n, problem->batch};
    node_add(problem, 0, QMAT_TYPE_F32, shape, 2);
    const struct host_tensor *positions =
        node_add(problem, POSITIONS, QMAT_TYPE_I32,
                 SHAPE_OF(size->n, count_section_pairs(params) ? 4 : 1, 1, 1), 0);
    for (uint64_t i = 0; i < shape_elements(positions->shape); i++)
        positions->integers[i] = (int64_t) (random_next(&problem->random) % USUAL_CONTEXT);
    const struct host_tensor *factors =
        node_add(problem, FACTORS, QMAT_TYPE_F32, SHAPE_OF(params->dims / 2, 1, 1, 1), NO_TOKENS);
    for (uint64_t i = 0; factors && i < params->dims / 2; i++)
        factors->values[i] = (float) random_between(&problem->random, 1, 8);
}

static void make_rope(struct node_problem *problem)
{
    add_rotation(problem);
    node_add(problem, DST, QMAT_TYPE_F32, problem->operands[0].shape, 2);
}

/* With indices, the tokens go to every other row of a cache, from the last one down. */
static void make_norm_rope(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    if (!problem->spec->params)
        problem->params.rope.epsilon = 1e-6F;
    add_rotation(problem);
    node_add(problem, WEIGHT, QMAT_TYPE_F32, SHAPE_OF(size->d, 1, 1, 1), NO_TOKENS);
    const struct host_tensor *indices =
        node_add(problem, INDICES, QMAT_TYPE_I64, SHAPE_OF(size->n, 1, 1, 1), 0);
    for (uint64_t j = 0; indices && j < size->n; j++)
        indices->integers[j] = (int64_t) (2 * (size->n - j));
    node_add(problem, DST, QMAT_TYPE_F32,
             SHAPE_OF(size->d, size->heads, indices ? 2 * size->n + 1 : size->n, 1),
             indices ? NO_TOKENS : 2);
}

static double frequency_of(const struct node_problem *problem, uint64_t pair)
{
    const struct qmat_rope_params *params = &problem->params.rope;
    const struct host_tensor *factors = node_source(problem, FACTORS);
    double width = fmax((double) params->yarn_high - params->yarn_low, 0.001);
    double ramp = fmin(fmax(((double) pair - params->yarn_low) / width, 0), 1);
    double mix = params->yarn_mix * (1 - ramp);
    double scale = params->frequency_scale != 0 ? params->frequency_scale : 1;
    return pow(params->base, -2.0 * (double) pair / params->dims) /
           (factors ? factors->values[pair] : 1) * (scale * (1 - mix) + mix);
}

static uint64_t section_of(const struct qmat_rope_params *params, uint64_t pair)
{
    if (!count_section_pairs(params))
        return 0;
    const uint64_t j = pair % count_section_pairs(params);
    if (params->interleaved)
        return j < UINT64_C(3) * params->sections[j % 3] ? j % 3 : 3;
    uint64_t section = 0;
    for (uint64_t end = params->sections[0]; end <= j; end += params->sections[section])
        section++;
    return section;
}

/* Of the row's values, in place. */
static void rotate(const struct node_problem *problem, struct reference_row *row)
{
    const struct qmat_rope_params *params = &problem->params.rope;
    const struct row_place place = row_place_of(&problem->operands[0], row->index);
    const int64_t *positions = problem->operands[POSITIONS].integers + place.i2;
    const double magnitude = params->magnitude != 0 ? params->magnitude : 1;
    for (uint64_t i = 0; i < problem->size.d; i++) {
        row->terms[i] = fabs(row->values[i]);
        row->spoiled |= !isfinite(row->values[i]);
    }
    for (uint64_t pair = 0; pair < params->dims / 2; pair++) {
        uint64_t a = params->offset + (params->layout == QMAT_ROPE_NEOX ? pair : 2 * pair);
        uint64_t b = a + (params->layout == QMAT_ROPE_NEOX ? params->dims / 2 : 1);
        double position = (double) positions[section_of(params, pair) * problem->size.n];
        double angle = position * frequency_of(problem, pair);
        double cosine = cos(angle) * magnitude;
        double sine = sin(angle) * magnitude;
        const double first = row->values[a], second = row->values[b];
        row->values[a] = first * cosine - second * sine;
        row->values[b] = first * sine + second * cosine;
        row->terms[a] = fabs(first * cosine) + fabs(second * sine);
        row->terms[b] = fabs(first * sine) + fabs(second * cosine);
    }
}

static void rope_reference(const struct node_problem *problem, struct reference_row *row)
{
    for (uint64_t i = 0; i < problem->size.d; i++)
        row->values[i] = problem->operands[0].values[row->index * problem->size.d + i];
    rotate(problem, row);
}

static void norm_rope_reference(const struct node_problem *problem, struct reference_row *row)
{
    const struct host_tensor *weight = node_source(problem, WEIGHT);
    const struct host_tensor *indices = node_source(problem, INDICES);
    const uint64_t d = problem->size.d, heads = problem->size.heads;
    const float *x = &problem->operands[0].values[row->index * d];
    double total = problem->params.rope.epsilon;
    for (uint64_t i = 0; i < d; i++)
        total += (double) x[i] * x[i] / (double) d;
    for (uint64_t i = 0; i < d; i++)
        row->values[i] = total == 0 ? 0 : x[i] / sqrt(total) * (weight ? weight->values[i] : 1);
    rotate(problem, row);
    if (!indices)
        return;
    const uint64_t index = (uint64_t) indices->integers[row->index / heads];
    row->index =
        index < problem->operands[DST].shape[2] ? index * heads + row->index % heads : NO_ROW;
}

/* Cases */

/* A context shift rotates by negative positions. */
static void far_positions(struct node_problem *problem)
{
    static const int64_t positions[] = {0,       -1,      -4095,         131071,
                                        1000003, 1 << 24, (1 << 24) - 1, -(1 << 24)};
    for (uint64_t i = 0; i < problem->size.n; i++)
        problem->operands[POSITIONS].integers[i] = positions[i % COUNT_OF(positions)];
}

static void unit_vector_far_out(struct node_problem *problem)
{
    node_fill(problem, 0, 0);
    problem->operands[0].values[0] = 1;
    problem->operands[POSITIONS].integers[0] = 131071;
}

static double rotated_unit_vector(const struct node_problem *problem, uint64_t row,
                                  uint64_t element)
{
    (void) problem, (void) row;
    static const double pair[] = {-0.817983, -0.575242};
    return element < 2 ? pair[element] : 0;
}

#define BOTH_LAYOUTS .variant = {1 + QMAT_ROPE_ADJACENT, 1 + QMAT_ROPE_NEOX}
#define ROPE(...) .params = QMAT_PARAMS(qmat_rope_params, __VA_ARGS__)
#define YARN .frequency_scale = 0.25F, .magnitude = 1.1386F, .yarn_low = 9, .yarn_high = 26

static const struct test_case rope_cases[] = {
    {"layouts", FLOAT_TYPES, NODE(BOTH_LAYOUTS, .d = {2, 6, 64, 80, 128, 256}, .heads = {5})},
    {"neox-in-place", F32_AND_F16,
     NODE(.variant = {1 + QMAT_ROPE_NEOX}, .d = {6, 128, 2050}, .in_place = OPERAND(0))},
    {"far-out", ONLY_F32,
     NODE(.n = {1}, .heads = {1}, .alter = unit_vector_far_out, .expect = rotated_unit_vector)},
    {"far-positions", ONE_F32,
     NODE(BOTH_LAYOUTS, .d = {80, 128}, .n = {8}, ROPE(.base = 500000), .alter = far_positions)},
    {"partial", F32_AND_F16,
     NODE(BOTH_LAYOUTS, .d = {4, 5}, ROPE(.dims = 2), .at = {{.offset = 1, .row_gap = 3}})},
    {"partial-head", ONE_F32, NODE(BOTH_LAYOUTS, .d = {80}, ROPE(.dims = 20, .magnitude = 1.5F))},
    {"partial-in-place", ONE_F32,
     NODE(BOTH_LAYOUTS, .d = {96}, ROPE(.dims = 32), .in_place = OPERAND(0))},
    {"offset", ONE_F32, NODE(BOTH_LAYOUTS, .d = {96, 101}, ROPE(.dims = 32, .offset = 64))},
    {"offset-in-place", ONE_F32,
     NODE(BOTH_LAYOUTS, .d = {100}, ROPE(.dims = 32, .offset = 62), .in_place = OPERAND(0))},
    {"sections", ONE_F32,
     NODE(BOTH_LAYOUTS, .batch = 2, ROPE(.sections = {5, 0, 7, 2}),
          .at = {[POSITIONS] = {.row_gap = 1}})},
    {"interleaved-sections", ONE_F32,
     NODE(.variant = {1 + QMAT_ROPE_NEOX}, .d = {80},
          ROPE(.dims = 64, .sections = {14, 9, 7}, .interleaved = 1))},
    {"factors", F32_AND_F16, NODE(BOTH_LAYOUTS, .d = {96, 128}, .with = OPERAND(FACTORS))},
    {"linear-scaling", ONE_F32, NODE(ROPE(.base = 1e6F, .frequency_scale = 0.3F))},
    {"yarn", ONE_F32, NODE(BOTH_LAYOUTS, .d = {128}, ROPE(YARN, .yarn_mix = 1))},
    {"yarn-with-a-step", ONE_F32,
     NODE(ROPE(.frequency_scale = 0.5F, .yarn_mix = 1, .yarn_low = 7, .yarn_high = 7))},
    {"yarn-and-factors-far-out", ONE_F32,
     NODE(.d = {128}, .n = {8}, ROPE(YARN, .yarn_mix = 0.7F), .with = OPERAND(FACTORS),
          .alter = far_positions)},
    {0},
};

static const struct node_op rope = {
    .opcode = QMAT_NODE_ROPE,
    .typed = OPERAND(0) | OPERAND(DST),
    .optional = OPERAND(FACTORS),
    .make = make_rope,
    .reference = rope_reference,
    .error = 1e-5,
    .on_gpu = {.d = "128", .heads = "32"},
    .on_processor = {.d = "64", .heads = "8"},
};

const struct op rope_op = NODE_OP("rope", &rope, layout_cases, arithmetic_cases, rope_cases);

/* Squares that overflow and underflow, zeros, and NaN in one head. */
static void hard_heads(struct node_problem *problem)
{
    static const float scales[] = {1e20F, 1, 1e-20F, 0, 2e37F, 1e-30F, NAN};
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++)
        x->values[i] *= scales[i / x->shape[0] % COUNT_OF(scales)];
}

/* The last is in range if its high word is ignored. */
static void indices_out_of_range(struct node_problem *problem)
{
    const struct host_tensor *indices = &problem->operands[INDICES];
    indices->integers[0] = -1;
    indices->integers[1] = (int64_t) problem->operands[DST].shape[2];
    indices->integers[2] = indices->type == QMAT_TYPE_I64 ? (INT64_C(1) << 32) + 1 : INT32_MAX;
}

#define NEOX .variant = {1 + QMAT_ROPE_NEOX}
#define TO_CACHE .with = OPERAND(INDICES), .typed = OPERAND(DST)

static const struct test_case norm_rope_cases[] = {
    {"random", FLOAT_TYPES, NODE(BOTH_LAYOUTS, .d = {128}, .n = {1, 9}, .twice = true)},
    {"tails", ONE_F32, NODE(NEOX, .d = {2, 5, 64, 80, 129, 256}, .heads = {5})},
    {"odd-strides", F32_AND_F16,
     NODE(.d = {67}, .heads = {3}, .with = EVERY_OPERAND,
          ALL_AT(.offset = 1, .row_gap = 1, .matrix_gap = 2))},
    {"to-cache", FLOAT_TYPES, NODE(NEOX, TO_CACHE, .d = {128}, .n = {1, 9})},
    {"indices-out-of-range", ONE_F32, NODE(TO_CACHE, .n = {5}, .alter = indices_out_of_range)},
    {"narrow-indices", ONE_F32,
     NODE(TO_CACHE, .n = {5}, .i32 = OPERAND(INDICES), .alter = indices_out_of_range)},
    {"no-rows", ONE_F32, .run = node_no_rows, NODE(TO_CACHE)},
    {"in-place", ONE_F32,
     NODE(BOTH_LAYOUTS, .d = {101}, .heads = {3}, .in_place = OPERAND(0),
          ROPE(.dims = 32, .offset = 6, .epsilon = 3))},
    {"no-weight", ONE_F32, NODE(.without = OPERAND(WEIGHT))},
    {"magnitudes", ONLY_F32, NODE(.d = {128}, .n = {7}, ROPE(.epsilon = 0), .alter = hard_heads)},
    {"sections", ONE_F32,
     NODE(NEOX, .d = {256}, ROPE(.dims = 64, .sections = {11, 11, 10}, .interleaved = 1),
          .at = {[POSITIONS] = {.row_gap = 1}})},
    {"yarn-and-factors-far-out", ONE_F32,
     NODE(.d = {128}, .n = {8}, ROPE(YARN, .yarn_mix = 0.7F), .with = OPERAND(FACTORS),
          .alter = far_positions)},
    {"workgroups", ONE_F32, .limit = &few_node_workgroups,
     NODE(NEOX, TO_CACHE, .d = {128}, .n = {331}, .heads = {3, 16})},
    {"rows-are-independent", ONE_F32, .exact_only = true,
     NODE(NEOX, .d = {128}, .n = {70}, .heads = {64}, .independent = true)},
    {0},
};

static const struct node_op norm_rope = {
    .opcode = QMAT_NODE_NORM_ROPE,
    .typed = OPERAND(0) | OPERAND(WEIGHT) | OPERAND(DST),
    .optional = OPERAND(FACTORS) | OPERAND(INDICES),
    .scatters = true,
    .make = make_norm_rope,
    .reference = norm_rope_reference,
    .error = 2e-5,
    .typical = {NEOX},
    .on_gpu = {.d = "128", .heads = "32"},
    .on_processor = {.d = "64", .heads = "8"},
};

const struct op norm_rope_op = NODE_OP("norm_rope", &norm_rope, norm_rope_cases);
