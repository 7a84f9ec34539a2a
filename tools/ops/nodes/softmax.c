/* The node softmax, and the parts of it that attention shares. */
#include "softmax.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <math.h>

enum {
    MASK = 1,
    SINKS = 2
};

static float mask_value(struct node_problem *problem, int64_t used, int64_t query, int64_t key)
{
    const struct node_case *spec = problem->spec;
    if (key >= used)
        return -INFINITY;
    if (spec->mask == MASK_OPEN)
        return 0;
    if (spec->mask == MASK_SCATTERED) {
        double bias = random_between(&problem->random, -3, 3);
        return random_next(&problem->random) % 3 ? (float) bias : -INFINITY;
    }
    /* With more queries than keys, the first queries share the first key. */
    int64_t distance = MAX(used - (int64_t) problem->size.n + query, 0) - key;
    if (distance < 0 || (spec->mask == MASK_SLIDING && distance >= (int64_t) spec->window))
        return -INFINITY;
    return problem->params.softmax.max_bias > 0 ? (float) -distance : 0;
}

void softmax_add_mask_and_sinks(struct node_problem *problem, unsigned first, uint64_t kv)
{
    const struct node_size *size = &problem->size;
    const struct host_tensor *mask =
        node_add_other(problem, first, QMAT_TYPE_F16, SHAPE_OF(kv, size->n, 1, 1), 1);
    for (uint64_t row = 0; mask && row < shape_rows(mask->shape); row++) {
        struct row_place place = row_place_of(mask, row);
        int64_t used = (int64_t) kv - (int64_t) (problem->spec->unused * (place.i3 + 1));
        for (uint64_t key = 0; key < kv; key++)
            mask->values[row * kv + key] =
                mask_value(problem, used, (int64_t) place.i1, (int64_t) key);
    }
    /* Sinks are near the logarithm of a row's sum, where they take a good part of it. */
    const struct host_tensor *sinks =
        node_add(problem, first + 1, QMAT_TYPE_F32, SHAPE_OF(size->heads, 1, 1, 1), NO_TOKENS);
    for (uint64_t head = 0; sinks && head < size->heads; head++)
        sinks->values[head] += logf((float) kv) + 1;
}

static double alibi_slope(double max_bias, uint64_t heads, uint64_t head)
{
    uint64_t power = 1;
    while (2 * power <= heads)
        power *= 2;
    double steps = head < power ? (double) head + 1 : (double) (head - power) + 0.5;
    return exp2(-max_bias * steps / (double) power);
}

struct softmax_row softmax_row_at(const struct node_problem *problem, unsigned first,
                                  struct row_place place)
{
    const struct host_tensor *mask = node_source(problem, first);
    const struct host_tensor *sinks = node_source(problem, first + 1);
    return (struct softmax_row){
        .params = &problem->params.softmax,
        .mask = mask ? row_at(mask, place) : NULL,
        .slope = alibi_slope(problem->params.softmax.max_bias, problem->size.heads, place.i2),
        .sink = sinks ? sinks->values[place.i2] : -INFINITY,
    };
}

bool softmax_sees(const struct softmax_row *row, uint64_t key)
{
    return !row->mask || row->mask[key] != -INFINITY;
}

static double bias_of(const struct softmax_row *row, uint64_t key)
{
    return row->mask ? row->slope * row->mask[key] : 0;
}

bool softmax_apply(const struct softmax_row *row, double *scores, uint64_t count)
{
    const double cap = row->params->soft_cap;
    double largest = row->sink;
    for (uint64_t key = 0; key < count; key++) {
        if (!softmax_sees(row, key))
            continue;
        if (!isfinite(scores[key]))
            return false;
        double score = scores[key] * row->params->scale;
        scores[key] = (cap != 0 ? cap * tanh(score / cap) : score) + bias_of(row, key);
        largest = fmax(largest, scores[key]);
    }
    double sum = isfinite(row->sink) ? exp(row->sink - largest) : 0;
    for (uint64_t key = 0; key < count; key++) {
        scores[key] = softmax_sees(row, key) ? exp(scores[key] - largest) : 0;
        sum += scores[key];
    }
    for (uint64_t key = 0; sum > 0 && key < count; key++)
        scores[key] /= sum;
    return true;
}

void softmax_mask_one_query(struct node_problem *problem, unsigned mask)
{
    const struct host_tensor *tensor = &problem->operands[mask];
    float *row = row_at(tensor, (struct row_place){.i1 = 1});
    for (uint64_t key = 0; key < tensor->shape[0]; key++)
        row[key] = -INFINITY;
}

void softmax_mask_all_but_last(struct node_problem *problem, unsigned mask)
{
    const struct host_tensor *tensor = &problem->operands[mask];
    for (uint64_t i = 0; i < shape_elements(tensor->shape); i++)
        tensor->values[i] = (i + 1) % tensor->shape[0] ? -INFINITY : 0;
}

static void make_softmax(struct node_problem *problem)
{
    if (!problem->params.size)
        problem->params.softmax = *QMAT_PARAMS(qmat_softmax_params, .scale = 1.3F);
    node_add_rows(problem);
    softmax_add_mask_and_sinks(problem, MASK, problem->size.d);
}

static void softmax_reference(const struct node_problem *problem, struct reference_row *row)
{
    const struct row_place place = row_place_of(&problem->operands[DST], row->index);
    const struct softmax_row scores = softmax_row_at(problem, MASK, place);
    const float *x = row_at(&problem->operands[0], place);
    for (uint64_t key = 0; key < problem->size.d; key++) {
        row->values[key] = x[key];
        double size = fabs(row->values[key] * scores.params->scale) + fabs(bias_of(&scores, key));
        if (softmax_sees(&scores, key))
            row->growth = fmax(row->growth, size / 16);
    }
    row->spoiled = !softmax_apply(&scores, row->values, problem->size.d);
    for (uint64_t key = 0; key < problem->size.d; key++)
        row->terms[key] = row->values[key];
}

/* Cases */

static void one_row_masked(struct node_problem *problem)
{
    softmax_mask_one_query(problem, MASK);
}

static void last_key_only(struct node_problem *problem)
{
    softmax_mask_all_but_last(problem, MASK);
}

static double one_at_the_end(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    (void) row;
    return element == problem->size.d - 1;
}

static void nan_where_masked(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t row = 0; row < shape_rows(x->shape); row++) {
        struct softmax_row scores = softmax_row_at(problem, MASK, row_place_of(x, row));
        for (uint64_t key = 0; key < x->shape[0]; key++) {
            if (!softmax_sees(&scores, key))
                x->values[row * x->shape[0] + key] = key % 2 ? NAN : INFINITY;
        }
    }
}

/* Rows near 100, near -100, and of both. */
static void plus_and_minus_100(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++) {
        uint64_t kind = i / x->shape[0] % 3;
        x->values[i] += (kind == 2 ? i % 2 : kind) ? -100 : 100;
    }
}

static const struct test_case softmax_cases[] = {
    {"no-mask", F32_AND_F16, NODE(.d = {1, 67, 1024, 5000}, .without = OPERAND(MASK))},
    {"mask-types", FLOAT_TYPES,
     NODE(.d = {64, 67}, .mask = MASK_SCATTERED, .typed = OPERAND(MASK))},
    {"mask-broadcast", ONE_F32,
     NODE(.heads = {6}, .batch = 4, .mask = MASK_SCATTERED, .other = {0, 0, 3, 2})},
    {"sliding-mask", ONE_F32, NODE(.d = {700}, .n = {9}, .mask = MASK_SLIDING, .window = 100)},
    {"masked-row", F32_AND_F16, NODE(.d = {67, 2048}, .alter = one_row_masked)},
    {"masked-row-with-sinks", ONE_F32, NODE(.with = OPERAND(SINKS), .alter = one_row_masked)},
    {"last-key-only", ONE_F32, NODE(.d = {512}, .alter = last_key_only, .expect = one_at_the_end)},
    {"nan-where-masked", ONE_F32,
     NODE(.d = {67, 2048}, .mask = MASK_SCATTERED, .alter = nan_where_masked)},
    {"overflow", ONE_F32,
     NODE(.d = {67, 2048}, .without = OPERAND(MASK), SOFTMAX(.scale = 1),
          .alter = plus_and_minus_100)},
    {"overflow-with-sinks", ONE_F32,
     NODE(.with = OPERAND(SINKS), SOFTMAX(.scale = 1), .alter = plus_and_minus_100)},
    {"negative-scale", ONE_F32, NODE(SOFTMAX(.scale = -2))},
    {"sinks", F32_AND_F16, NODE(.d = {67, 2048}, .heads = {5}, .batch = 2, .with = OPERAND(SINKS))},
    {"alibi", ONE_F32, NODE(.heads = {1, 8, 12}, .batch = 2, SOFTMAX(.scale = 1, .max_bias = 8))},
    {"soft-cap", ONE_F32,
     NODE(.magnitude = 4, .mask = MASK_SCATTERED, SOFTMAX(.scale = 2, .soft_cap = 5))},
    {0},
};

static const struct node_op softmax = {
    .opcode = QMAT_NODE_SOFTMAX,
    .typed = OPERAND(0) | OPERAND(DST),
    .optional = OPERAND(SINKS),
    .make = make_softmax,
    .reference = softmax_reference,
    .error = 1e-5,
    .on_gpu = {.d = "1024", .heads = "32"},
    .on_processor = {.d = "256", .heads = "8"},
};

const struct op softmax_op =
    NODE_OP("softmax", &softmax, layout_cases, arithmetic_cases, softmax_cases);
