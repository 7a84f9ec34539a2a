/* The node attention: its problems and its reference. */
#include "attention.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>

float *attention_cache_of(const struct node_problem *problem, unsigned operand,
                          struct row_place query)
{
    const struct host_tensor *cache = &problem->operands[operand];
    return row_at(cache, (struct row_place){0, query.i2 / (problem->size.heads / cache->shape[2]),
                                            query.i3 / (problem->batch / cache->shape[3])});
}

/* A key where kernels go wrong: the last or the first that a query sees, the masked one beside
 * either, or any. */
static uint64_t choose_key(struct node_problem *problem, const struct softmax_row *scores)
{
    const uint64_t kv = problem->size.kv;
    uint64_t first = 0;
    uint64_t last = kv - 1;
    while (first < last && !softmax_sees(scores, first))
        first++;
    while (last > first && !softmax_sees(scores, last))
        last--;
    const uint64_t any = first + random_next(&problem->random) % (last - first + 1);
    const uint64_t keys[] = {last, last, first, MIN(last + 1, kv - 1), first ? first - 1 : last,
                             any,  any,  any};
    return keys[random_next(&problem->random) % COUNT_OF(keys)];
}

/* Random queries average a long cache, and the loss of one key then stays within the error bound.
 * So each query is turned toward one key, which gets about half of its weight unless it is masked.
 */
static void aim_queries(struct node_problem *problem)
{
    const struct host_tensor *queries = &problem->operands[QUERIES];
    const uint64_t d = problem->size.d;
    const double score = log((double) problem->size.kv) + 0.5;
    for (uint64_t row = 0; row < shape_rows(queries->shape); row++) {
        const struct row_place place = row_place_of(queries, row);
        const struct softmax_row scores = softmax_row_at(problem, MASK, place);
        const uint64_t index = row ? choose_key(problem, &scores) : problem->size.kv - 1;
        const float *key = attention_cache_of(problem, KEYS, place) + index * d;
        const double step = score / problem->params.softmax.scale / (double) d;
        for (uint64_t i = 0; i < d; i++)
            queries->values[row * d + i] += (float) (step * key[i]);
    }
}

static void make_attention(struct node_problem *problem)
{
    const struct node_case *spec = problem->spec;
    const struct node_size *size = &problem->size;
    struct qmat_softmax_params *params = &problem->params.softmax;
    params->size = sizeof *params;
    if (params->scale == 0)
        params->scale = 1 / sqrtf((float) size->d) / (spec->magnitude != 0 ? spec->magnitude : 1);

    const uint64_t block = qmat_type_get(size->type)->block_weights;
    const uint64_t dv = spec->dv ? roundup(spec->dv, block) : size->d;
    const uint64_t kv_heads = MAX(spec->kv_heads, 1);
    const uint64_t kv_batch = spec->kv_batch ? spec->kv_batch : problem->batch;
    const enum qmat_type f32 = QMAT_TYPE_F32;
    node_add(problem, QUERIES, f32, SHAPE_OF(size->d, size->n, size->heads, problem->batch), 1);
    node_add(problem, KEYS, f32, SHAPE_OF(size->d, size->kv, kv_heads, kv_batch), NO_TOKENS);
    node_add(problem, VALUES, f32, SHAPE_OF(dv, size->kv, kv_heads, kv_batch), NO_TOKENS);
    node_add(problem, DST, f32, SHAPE_OF(dv, size->n, size->heads, problem->batch), 1);
    softmax_add_mask_and_sinks(problem, MASK, size->kv);
    aim_queries(problem);
}

static void attention_reference(const struct node_problem *problem, struct reference_row *row)
{
    const uint64_t kv = problem->size.kv;
    const uint64_t dk = problem->size.d;
    const uint64_t dv = problem->operands[DST].shape[0];
    const struct row_place place = row_place_of(&problem->operands[DST], row->index);
    const struct softmax_row scores = softmax_row_at(problem, MASK, place);
    const float *query = row_at(&problem->operands[QUERIES], place);
    const float *keys = attention_cache_of(problem, KEYS, place);
    const float *values = attention_cache_of(problem, VALUES, place);

    double *weights = must_alloc(kv, sizeof *weights);
    for (uint64_t key = 0; key < kv; key++) {
        if (!softmax_sees(&scores, key))
            continue;
        double sum = 0;
        double magnitudes = 0;
        for (uint64_t i = 0; i < dk; i++) {
            double product = (double) query[i] * keys[key * dk + i];
            sum += product;
            magnitudes += fabs(product);
        }
        weights[key] = sum;
        row->growth = fmax(row->growth, fabsf(scores.params->scale) * magnitudes);
    }
    row->spoiled = !softmax_apply(&scores, weights, kv);
    for (uint64_t key = 0; key < kv; key++) {
        if (!softmax_sees(&scores, key))
            continue;
        for (uint64_t i = 0; i < dv; i++) {
            double term = weights[key] * values[key * dv + i];
            row->values[i] += term;
            row->terms[i] += fabs(term);
        }
    }
    for (uint64_t i = 0; i < dv; i++)
        row->spoiled |= !isfinite(row->values[i]);
    free(weights);
}

/* Only the keys that a query sees count, as in the papers on FlashAttention. */
static double attention_flops(const struct node_problem *problem)
{
    const struct host_tensor *dst = &problem->operands[DST];
    const struct host_tensor *mask = node_source(problem, MASK);
    double keys = (double) problem->size.kv;
    if (mask) {
        uint64_t seen = 0;
        for (uint64_t i = 0, count = shape_elements(mask->shape); i < count; i++)
            seen += mask->values[i] != -INFINITY;
        keys = (double) seen / (double) shape_rows(mask->shape);
    }
    return 2 * keys * (double) (problem->size.d + dst->shape[0]) * (double) shape_rows(dst->shape);
}

static const struct node_op attention = {
    .opcode = QMAT_NODE_ATTENTION,
    .typed = OPERAND(KEYS) | OPERAND(VALUES),
    .optional = OPERAND(SINKS),
    .resident = OPERAND(KEYS) | OPERAND(VALUES),
    .takes_blocks = true,
    .make = make_attention,
    .reference = attention_reference,
    .error = 1e-3,
    .exact_error = 1e-5,
    .typical = {GGML_LAYOUT},
    .on_gpu = {.d = "128", .kv = "512,4096", .heads = "32", .kv_heads = "8"},
    .on_processor = {.d = "64", .kv = "256", .heads = "8", .kv_heads = "2"},
    .flops = attention_flops,
};

const struct op attention_op = NODE_OP("attention", &attention, attention_cases);
