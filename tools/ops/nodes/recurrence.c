/* The nodes ssm_scan and gated_delta_net. A case's d is dv, its kv is dk, and its kv_heads is H0.
 */
#include "node.h"

#include "core/common/recurrence.h"
#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>

/* A case's variants. */
enum {
    ONE_DECAY = 1,
    DECAY_PER_ELEMENT = 2,
};

static bool is_scan(const struct node_problem *problem)
{
    return problem->op->opcode == QMAT_NODE_SSM_SCAN;
}

static void fill_between(struct node_problem *problem, const struct host_tensor *tensor, double low,
                         double high)
{
    for (uint64_t i = 0; i < shape_elements(tensor->shape); i++)
        tensor->values[i] = (float) random_between(&problem->random, low, high);
}

static void normalize_rows(const struct host_tensor *tensor)
{
    const uint64_t length = tensor->shape[0];
    for (float *row = tensor->values; row < tensor->values + shape_elements(tensor->shape);
         row += length) {
        double squares = 1e-12;
        for (uint64_t i = 0; i < length; i++)
            squares += (double) row[i] * row[i];
        for (uint64_t i = 0; i < length; i++)
            row[i] = (float) (row[i] / sqrt(squares));
    }
}

/* The decays are slow, so that the first state still counts after dozens of tokens. */
static void make_recurrence(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const bool scan = is_scan(problem);
    const uint64_t dk = size->kv;
    const uint64_t heads = size->heads;
    const uint64_t batch = problem->batch;
    const uint64_t x[] = {size->d, heads, size->n, batch};
    const uint64_t keys[] = {dk, problem->spec->kv_heads ? problem->spec->kv_heads : heads, size->n,
                             batch};
    const uint64_t decays[] = {size->variant == DECAY_PER_ELEMENT ? dk : 1, heads,
                               scan ? 1 : size->n, scan ? 1 : batch};
    node_add(problem, STATE_VALUES, QMAT_TYPE_F32, x, 2);
    normalize_rows(node_add(problem, STATE_KEYS, QMAT_TYPE_F32, keys, 2));
    node_add(problem, STATE_QUERIES, QMAT_TYPE_F32, keys, 2);
    fill_between(
        problem,
        node_add(problem, STATE_STEPS, QMAT_TYPE_F32, SHAPE_OF(1, heads, size->n, batch), 2),
        scan ? -3 : 0, 2);
    fill_between(problem,
                 node_add(problem, STATE_DECAYS, QMAT_TYPE_F32, decays, scan ? NO_TOKENS : 2), -0.2,
                 0);

    const struct host_tensor *ids =
        node_add(problem, STATE_IDS, QMAT_TYPE_I32, SHAPE_OF(batch, 1, 1, 1), NO_TOKENS);
    for (uint64_t i = 0; ids && i < batch; i++)
        ids->integers[i] = (int64_t) (batch - i);
    node_add(problem, STATE_SLOTS, QMAT_TYPE_F32,
             SHAPE_OF(dk, size->d, heads, ids ? batch + 1 : batch), NO_TOKENS);
    node_add(problem, DST, QMAT_TYPE_F32, x, 2);
    node_add(problem, DST2, QMAT_TYPE_F32, SHAPE_OF(dk, size->d, heads, batch), NO_TOKENS);
}

/* One token of one head: updates the head's rows of the state, and computes its row of y. */
static void advance(const struct node_problem *problem, struct row_place place, double *decay,
                    struct reference_row *state, struct reference_row *y)
{
    const struct host_tensor *operands = problem->operands;
    const bool scan = is_scan(problem);
    const uint64_t dk = problem->size.kv;
    struct row_place group = place;
    group.i1 /= scan ? problem->size.heads / operands[STATE_KEYS].shape[1] : 1;
    const float *x = row_at(&operands[STATE_VALUES], place);
    const float *key = row_at(&operands[STATE_KEYS], group);
    const float *query = row_at(&operands[STATE_QUERIES], group);
    const float *rates = row_at(&operands[STATE_DECAYS], place);
    const double given = *row_at(&operands[STATE_STEPS], place);
    const double step = scan && given < 40 ? log1p(exp(given)) : given;
    const double scale = scan ? 1 : 1 / sqrt((double) dk);
    for (uint64_t i = 0; i < dk; i++)
        decay[i] = exp(rates[i % operands[STATE_DECAYS].shape[0]] * (scan ? step : 1));

    for (uint64_t channel = 0; channel < problem->size.d; channel++) {
        double *s = state[channel].values;
        double *terms = state[channel].terms;
        double residual = x[channel];
        double residual_terms = fabs(residual);
        for (uint64_t i = 0; !scan && i < dk; i++) {
            residual -= s[i] * decay[i] * key[i];
            residual_terms += fabs(s[i] * decay[i] * key[i]);
        }
        for (uint64_t i = 0; i < dk; i++) {
            s[i] = s[i] * decay[i] + key[i] * step * residual;
            terms[i] = terms[i] * decay[i] + fabs(key[i] * step) * residual_terms;
            y->values[channel] += s[i] * query[i] * scale;
            y->terms[channel] += terms[i] * fabsf(query[i]) * scale;
        }
        state[channel].spoiled |= !isfinite(residual);
        y->spoiled |= state[channel].spoiled;
        y->growth = state[channel].growth = (double) problem->size.n / 128;
    }
}

static void solve_recurrence(const struct node_problem *problem, struct reference_row *y,
                             struct reference_row *states)
{
    const struct node_size *size = &problem->size;
    const struct host_tensor *slots = &problem->operands[STATE_SLOTS];
    const struct host_tensor *ids = node_source(problem, STATE_IDS);
    for (uint64_t row = 0; row < size->d * size->heads * problem->batch; row++) {
        struct row_place place = row_place_of(&problem->operands[DST2], row);
        place.i3 = ids ? (uint64_t) ids->integers[place.i3] : place.i3;
        const float *first = row_at(slots, place);
        for (uint64_t i = 0; place.i3 < slots->shape[3] && i < size->kv; i++) {
            states[row].values[i] = first[i];
            states[row].terms[i] = fabsf(first[i]);
        }
    }
    double *decay = must_alloc(size->kv, sizeof *decay);
    for (uint64_t row = 0; row < shape_rows(problem->operands[DST].shape); row++) {
        const struct row_place place = row_place_of(&problem->operands[DST], row);
        advance(problem, place, decay, &states[(place.i3 * size->heads + place.i1) * size->d],
                &y[row]);
    }
    free(decay);
}

static double recurrence_flops(const struct node_problem *problem)
{
    return (is_scan(problem) ? 5 : 7) *
           (double) (shape_elements(problem->operands[DST2].shape) * problem->size.n);
}

/* Cases */

static void ids_out_of_range(struct node_problem *problem)
{
    int64_t *ids = problem->operands[STATE_IDS].integers;
    ids[0] = -1;
    ids[2] = (int64_t) problem->operands[STATE_SLOTS].shape[3];
    ids[3] = ids[1];
}

/* In the second token of the first head. */
static void one_nan(struct node_problem *problem)
{
    row_at(&problem->operands[STATE_VALUES], (struct row_place){.i2 = 1})[1] = NAN;
}

static void no_decay(struct node_problem *problem)
{
    node_fill(problem, STATE_DECAYS, 0);
}

/* exp() underflows, and a softplus that took the exponential of its argument would overflow. */
static void extreme_gates(struct node_problem *problem)
{
    fill_between(problem, &problem->operands[STATE_DECAYS], -300, 0);
    if (is_scan(problem))
        fill_between(problem, &problem->operands[STATE_STEPS], 0, 200);
}

#define SMALL .d = {5}, .kv = {16}
#define BOTH_DECAYS .variant = {ONE_DECAY, DECAY_PER_ELEMENT}
#define GAPS                                       \
    {                                              \
        .offset = 1, .row_gap = 1, .matrix_gap = 1 \
    }

/* A kernel may be compiled for each shape of the state, so the cases share a few. */
static const struct test_case recurrence_cases[] = {
    {"random", ONLY_F32,
     NODE(BOTH_DECAYS, .d = {24}, .kv = {128}, .heads = {6}, .kv_heads = 2, .n = {1, 2, 8, 9, 33},
          .batch = 2, .twice = true)},
    {"tails", ONLY_F32, NODE(.d = {3}, .kv = {1, 67, 80, 512})},
    {"decay-per-element", ONLY_F32,
     NODE(.variant = {DECAY_PER_ELEMENT}, .d = {1}, .kv = {7, 16}, .heads = {37})},
    {"ids", ONLY_F32, NODE(SMALL, .n = {1, 3}, .batch = 3, .with = OPERAND(STATE_IDS))},
    {"ids-out-of-range", ONLY_F32,
     NODE(SMALL, .batch = 4, .with = OPERAND(STATE_IDS), .alter = ids_out_of_range)},
    {"odd-strides", ONLY_F32,
     NODE(SMALL, .n = {1, 3}, .batch = 3, .with = OPERAND(STATE_IDS),
          .at = {GAPS, GAPS, GAPS, GAPS, GAPS, [DST2] = {.offset = 1}})},
    {"permuted-source", ONLY_F32, NODE(SMALL, .batch = 3, .at = {{.interleaved = true}})},
    {"in-place", ONLY_F32, NODE(SMALL, .batch = 3, .in_place = OPERAND(STATE_SLOTS))},
    {"tokens-may-be-split", ONLY_F32, .exact_only = true,
     NODE(SMALL, .n = {20}, .batch = 2, .in_place = OPERAND(STATE_SLOTS), .independent = true)},
    {"nan", ONLY_F32, NODE(SMALL, .alter = one_nan)},
    {"no-decay", ONLY_F32, NODE(SMALL, .n = {2048}, .alter = no_decay)},
    {"extreme-gates", ONLY_F32, NODE(SMALL, .n = {9}, .alter = extreme_gates)},
    {"many-rows", ONLY_F32, NODE(SMALL, .n = {1}, .batch = 7000)},
    {"workgroups", ONLY_F32, .limit = &few_node_workgroups, NODE(SMALL, .batch = 331)},
    {0},
};

#define RECURRENCE(code, ...)                                                   \
    (&(const struct node_op){                                                   \
        .opcode = (code),                                                       \
        .optional = OPERAND(STATE_IDS),                                         \
        .resident = OPERAND(STATE_SLOTS),                                       \
        .f32_only = true,                                                       \
        .make = make_recurrence,                                                \
        .solve = solve_recurrence,                                              \
        .error = 1e-5,                                                          \
        .on_gpu = {__VA_ARGS__},                                                \
        .on_processor = {.d = "32", .kv = "32", .heads = "8", .kv_heads = "2"}, \
        .flops = recurrence_flops})

/* The shapes of Mamba 2 and of Qwen3.5. */
const struct op ssm_scan_op =
    NODE_OP("ssm_scan",
            RECURRENCE(QMAT_NODE_SSM_SCAN, .d = "64", .kv = "128", .heads = "64", .kv_heads = "1"),
            recurrence_cases);
const struct op gated_delta_net_op = NODE_OP(
    "gated_delta_net",
    RECURRENCE(QMAT_NODE_GATED_DELTA_NET, .d = "128", .kv = "128", .heads = "32", .kv_heads = "16"),
    recurrence_cases);
