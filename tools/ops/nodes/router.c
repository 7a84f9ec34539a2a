/* The nodes top_k and router. A case's d is the number of experts, and its kv is k. */
#include "node.h"

#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>

enum {
    BIAS = 1
};

#define BOUND 1e-5

static void add_logits_and_ids(struct node_problem *problem, unsigned ids)
{
    struct node_size *size = &problem->size;
    size->kv = MIN(size->kv, size->d);
    node_add(problem, 0, QMAT_TYPE_F32, SHAPE_OF(size->d, size->n, size->heads, problem->batch), 1);
    node_add(problem, ids, QMAT_TYPE_I32, SHAPE_OF(size->kv, size->n, size->heads, problem->batch),
             1);
}

static void make_top_k(struct node_problem *problem)
{
    add_logits_and_ids(problem, DST);
}

static void make_router(struct node_problem *problem)
{
    struct qmat_router_params *params = &problem->params.router;
    add_logits_and_ids(problem, DST2);
    node_add(problem, DST, QMAT_TYPE_F32, problem->operands[DST2].shape, 1);
    const struct host_tensor *bias =
        node_add_other(problem, BIAS, QMAT_TYPE_F32, SHAPE_OF(problem->size.d, 1, 1, 1), NO_TOKENS);
    params->size = sizeof *params;
    params->gating =
        problem->size.variant ? (enum qmat_gating) problem->size.variant : QMAT_GATING_SOFTMAX;
    /* About as large as the differences between the p, so that both decide. */
    for (uint64_t i = 0; bias && i < shape_elements(bias->shape); i++)
        bias->values[i] /= params->gating == QMAT_GATING_SOFTMAX ? (float) problem->size.d : 4;
}

struct expert {
    uint64_t id;
    double p, score, terms;
};

static bool precedes(const struct expert *a, const struct expert *b)
{
    return ranks_before(a->score, a->id, b->score, b->id);
}

static int compare_experts(const void *a, const void *b)
{
    return precedes(b, a) - precedes(a, b);
}

/* With the logits as both p and score. The caller frees them. */
static struct expert *experts_of(const struct node_problem *problem, uint64_t row)
{
    const float *logits = problem->operands[0].values + row * problem->size.d;
    struct expert *experts = must_alloc(problem->size.d, sizeof *experts);
    for (uint64_t i = 0; i < problem->size.d; i++)
        experts[i] = (struct expert){.id = i, .p = logits[i], .score = logits[i]};
    return experts;
}

static void choose(const struct node_problem *problem, struct expert *experts,
                   struct reference_row *ids)
{
    qsort(experts, problem->size.d, sizeof *experts, compare_experts);
    for (uint64_t i = 0; i < problem->size.kv; i++)
        ids->values[i] = (double) experts[i].id;
}

static void top_k_reference(const struct node_problem *problem, struct reference_row *row)
{
    struct expert *experts = experts_of(problem, row->index);
    choose(problem, experts, row);
    free(experts);
}

static void softmax(struct expert *experts, uint64_t count)
{
    double largest = -INFINITY;
    double sum = 0;
    for (uint64_t i = 0; i < count; i++)
        largest = fmax(largest, experts[i].p);
    for (uint64_t i = 0; i < count; i++)
        sum += experts[i].p = exp(experts[i].p - largest);
    for (uint64_t i = 0; i < count; i++)
        experts[i].p /= sum;
}

static void route(const struct node_problem *problem, struct reference_row *weights,
                  struct reference_row *ids)
{
    const struct qmat_router_params *params = &problem->params.router;
    const uint64_t d = problem->size.d;
    const uint64_t k = problem->size.kv;
    const struct host_tensor *biases = node_source(problem, BIAS);
    const float *bias =
        biases ? row_at(biases, row_place_of(&problem->operands[0], ids->index)) : NULL;
    struct expert *experts = experts_of(problem, ids->index);
    for (uint64_t i = 0; i < d; i++) {
        weights->growth =
            fmax(weights->growth, isfinite(experts[i].p) ? fabs(experts[i].p) / 16 : 0);
        if (params->gating == QMAT_GATING_SIGMOID)
            experts[i].p = 1 / (1 + exp(-experts[i].p));
    }
    if (params->gating == QMAT_GATING_SOFTMAX)
        softmax(experts, d);
    for (uint64_t i = 0; bias && i < d; i++) {
        experts[i].score = experts[i].p + bias[i];
        experts[i].terms = fabs(experts[i].p) + fabsf(bias[i]);
    }
    choose(problem, experts, ids);
    for (uint64_t i = 0; bias && i < MIN(k, d - 1); i++)
        ids->spoiled |=
            experts[i].score - experts[i + 1].score <
            BOUND * (1 + weights->growth) * fmax(experts[i].terms, experts[i + 1].terms);

    if (params->gating == QMAT_GATING_TOP_K_SOFTMAX)
        softmax(experts, k);
    double sum = 0;
    for (uint64_t i = 0; i < k; i++)
        sum += experts[i].p;
    double factor = params->scale != 0 ? params->scale : 1;
    factor /= params->normalize ? fmax(sum + params->epsilon, params->min_sum) : 1;
    for (uint64_t i = 0; i < k; i++) {
        weights->values[i] = experts[i].p * factor;
        weights->terms[i] = fabs(weights->values[i]);
    }
    weights->spoiled = ids->spoiled || isnan(sum);
    free(experts);
}

static void solve_router(const struct node_problem *problem, struct reference_row *weights,
                         struct reference_row *ids)
{
    for (uint64_t row = 0; row < shape_rows(problem->operands[0].shape); row++)
        route(problem, &weights[row], &ids[row]);
}

/* Cases */

static void five_five_five_one(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++)
        x->values[i] = i % 4 == 3 ? 1 : 5;
}

/* The first row is all NaN, and the last is left as it is. The two zeros are equal. */
static void special_scores(struct node_problem *problem)
{
    static const float values[] = {NAN, -0.0F, -INFINITY, 0, -NAN, INFINITY, -0.0F};
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape) - x->shape[0]; i++) {
        if (i < x->shape[0])
            x->values[i] = NAN;
        else if (i % 2)
            x->values[i] = values[i / 2 % COUNT_OF(values)];
    }
}

/* The winners then lie in as few threads of a kernel as they can. */
static void ascending(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i++)
        x->values[i] = (float) (i % x->shape[0]) / 64;
}

static void masked_experts(struct node_problem *problem)
{
    const struct host_tensor *x = &problem->operands[0];
    for (uint64_t i = 0; i < shape_elements(x->shape); i += 3)
        x->values[i] = -INFINITY;
}

/* The probabilities are 0.6 and 0.4. */
static void bias_for_the_second(struct node_problem *problem)
{
    for (int i = 0; i < 2; i++) {
        problem->operands[0].values[i] = logf(i ? 0.4F : 0.6F);
        problem->operands[BIAS].values[i] = (float) i;
    }
}

static double four_tenths(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    (void) problem, (void) row, (void) element;
    return 0.4;
}

static const struct test_case selection_cases[] = {
    {"random", FLOAT_TYPES, NODE(.d = {128}, .kv = {1, 8}, .n = {1, 9}, .batch = 2, .twice = true)},
    {"tails", ONE_F32, NODE(.d = {1, 2, 3, 33, 127, 160, 257, 1023}, .kv = {1, 6, 40})},
    {"all-chosen", ONE_F32, NODE(.d = {8, 127, 1023}, .kv = {1023})},
    {"most-experts", ONE_F32, NODE(.d = {QMAT_MAX_EXPERTS}, .kv = {10, 300})},
    {"ties", ONE_F32, NODE(.d = {4, 128}, .kv = {2, 100}, .alter = five_five_five_one)},
    {"ascending", ONE_F32, NODE(.d = {128, 160, 1023}, .kv = {8}, .alter = ascending)},
    {"nan", ONE_F32, NODE(.d = {4, 67}, .kv = {2, 67}, .n = {5}, .alter = special_scores)},
    {"odd-strides", ONE_F32,
     NODE(.kv = {4}, .heads = {3}, .batch = 2, .with = EVERY_OPERAND,
          ALL_AT(.offset = 1, .row_gap = 1, .matrix_gap = 2))},
    {"permuted-source", ONE_F32, NODE(.kv = {4}, .batch = 2, .at = {{.interleaved = true}})},
    {"many-rows", ONE_F32, NODE(.d = {4}, .kv = {2}, .n = {70000}, .heads = {1})},
    {"workgroups", ONE_F32, .limit = &few_node_workgroups,
     NODE(.kv = {4}, .n = {331}, .heads = {3})},
    {0},
};

#define GATINGS \
    .variant = {QMAT_GATING_SOFTMAX, QMAT_GATING_SIGMOID, QMAT_GATING_TOP_K_SOFTMAX}, .kv = {6}
#define ROUTER(...) .params = QMAT_PARAMS(qmat_router_params, __VA_ARGS__)

static const struct test_case router_cases[] = {
    {"gatings", ONE_F32, NODE(GATINGS, ROUTER(.scale = 2.5F))},
    {"normalize", ONE_F32,
     NODE(GATINGS, ROUTER(.normalize = true, .epsilon = 0.125F, .scale = -3))},
    {"min-sum", ONE_F32, NODE(.kv = {6}, .n = {9}, ROUTER(.normalize = true, .min_sum = 0.36F))},
    {"bias", ONE_F32,
     NODE(GATINGS, .n = {9}, .with = OPERAND(BIAS), .other = {0, 3, 2}, ROUTER(.normalize = true))},
    {"bias-is-no-weight", ONLY_F32,
     NODE(.d = {2}, .kv = {1}, .n = {1}, .heads = {1}, .with = OPERAND(BIAS),
          .alter = bias_for_the_second, .expect = four_tenths)},
    {"nan-and-bias", ONE_F32,
     NODE(GATINGS, .n = {5}, .with = OPERAND(BIAS), .alter = special_scores)},
    {"masked-experts", ONE_F32, NODE(GATINGS, .alter = masked_experts)},
    {"overflow", ONE_F32, NODE(GATINGS, .magnitude = 100, ROUTER(.normalize = true))},
    {"rows-are-independent", ONE_F32, .exact_only = true,
     NODE(.kv = {8}, .n = {70}, ROUTER(.normalize = true), .independent = true)},
    {0},
};

static const struct node_op top_k = {
    .opcode = QMAT_NODE_TOP_K,
    .typed = OPERAND(0),
    .make = make_top_k,
    .reference = top_k_reference,
    .on_gpu = {.d = "128", .kv = "8"},
    .on_processor = {.d = "128", .kv = "8"},
};

static const struct node_op router = {
    .opcode = QMAT_NODE_ROUTER,
    .typed = OPERAND(0) | OPERAND(BIAS),
    .optional = OPERAND(BIAS),
    .make = make_router,
    .solve = solve_router,
    .error = BOUND,
    .typical = {ROUTER(.normalize = true)},
    .on_gpu = {.d = "128", .kv = "8"},
    .on_processor = {.d = "128", .kv = "8"},
};

const struct op top_k_op = NODE_OP("top_k", &top_k, selection_cases);
const struct op router_op = NODE_OP("router", &router, selection_cases, router_cases);
