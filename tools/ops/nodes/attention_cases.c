/* The cases of attention. Each head size and cache type may cost a device a pipeline, so most cases
 * have heads of 64 and an f16 cache. */
#include "attention.h"

#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>

static const struct device_limit short_submissions = {"core.max_work", 20};
static const struct device_limit little_shared_memory = {"shared_bytes", 16384};

/* Sets each value of a cache from its key, its channel and its sequence. */
static void fill_cache(struct node_problem *problem, unsigned operand,
                       float (*value)(const struct host_tensor *cache, struct row_place key,
                                      uint64_t channel))
{
    const struct host_tensor *cache = &problem->operands[operand];
    for (uint64_t i = 0; i < shape_elements(cache->shape); i++)
        cache->values[i] =
            value(cache, row_place_of(cache, i / cache->shape[0]), i % cache->shape[0]);
}

/* Puts NaN and infinity in the rows of the cache that no query sees. */
static void stale_rows(struct node_problem *problem)
{
    const struct host_tensor *queries = &problem->operands[QUERIES];
    const struct host_tensor *keys = &problem->operands[KEYS];
    bool *seen = must_alloc(shape_rows(keys->shape), sizeof *seen);
    for (uint64_t row = 0; row < shape_rows(queries->shape); row++) {
        const struct row_place place = row_place_of(queries, row);
        const struct softmax_row scores = softmax_row_at(problem, MASK, place);
        uint64_t first = (uint64_t) (attention_cache_of(problem, KEYS, place) - keys->values);
        for (uint64_t key = 0; key < problem->size.kv; key++)
            seen[first / keys->shape[0] + key] |= softmax_sees(&scores, key);
    }
    for (unsigned operand = KEYS; operand <= VALUES; operand++) {
        const struct host_tensor *cache = &problem->operands[operand];
        for (uint64_t i = 0; i < shape_elements(cache->shape); i++) {
            uint64_t row = i / cache->shape[0];
            if (!seen[row])
                cache->values[i] = row % 3 ? NAN : INFINITY;
        }
    }
    free(seen);
}

static void one_query_masked(struct node_problem *problem)
{
    softmax_mask_one_query(problem, MASK);
}

static void all_masked(struct node_problem *problem)
{
    node_fill(problem, MASK, -INFINITY);
    stale_rows(problem);
}

static void last_key_only(struct node_problem *problem)
{
    softmax_mask_all_but_last(problem, MASK);
}

static void equal_scores(struct node_problem *problem)
{
    node_fill(problem, QUERIES, 0);
    node_fill(problem, VALUES, 100);
}

static float key_in_its_channel(const struct host_tensor *cache, struct row_place key,
                                uint64_t channel)
{
    return key.i1 % cache->shape[0] == channel ? 1 : 0;
}

/* With scores of 0 the bound is at its tightest, and each channel counts some of the keys. */
static void count_keys(struct node_problem *problem)
{
    node_fill(problem, QUERIES, 0);
    fill_cache(problem, VALUES, key_in_its_channel);
}

static float first_key_wins(const struct host_tensor *cache, struct row_place key, uint64_t channel)
{
    (void) cache, (void) channel;
    return key.i1 ? 31 : 32;
}

static void scores_beyond_f16(struct node_problem *problem)
{
    node_fill(problem, QUERIES, 32);
    fill_cache(problem, KEYS, first_key_wins);
}

static void values_of_one(struct node_problem *problem)
{
    node_fill(problem, VALUES, 1);
}

static float sequence_number(const struct host_tensor *cache, struct row_place key,
                             uint64_t channel)
{
    (void) cache, (void) channel;
    return (float) key.i3 + 1;
}

static void numbered_sequences(struct node_problem *problem)
{
    fill_cache(problem, VALUES, sequence_number);
    stale_rows(problem);
}

static void scale_channel(const struct host_tensor *tensor, uint64_t channel, float factor)
{
    for (uint64_t row = 0; row < shape_rows(tensor->shape); row++)
        tensor->values[row * tensor->shape[0] + channel] *= factor;
}

/* Large channels of the keys meet small ones of the queries, and the reverse, as in Qwen2. */
static void outlier_channels(struct node_problem *problem)
{
    scale_channel(&problem->operands[KEYS], 5, 200);
    scale_channel(&problem->operands[QUERIES], 5, 1 / 200.0F);
    scale_channel(&problem->operands[KEYS], 40, 1 / 300.0F);
    scale_channel(&problem->operands[QUERIES], 40, 300);
    scale_channel(&problem->operands[VALUES], 17, 30);
}

static void large_values(struct node_problem *problem)
{
    for (uint64_t channel = 0; channel < problem->operands[VALUES].shape[0]; channel++)
        scale_channel(&problem->operands[VALUES], channel, 15000);
}

/* Keys and values beyond the range of f16, in a cache whose type holds them. */
static void wide_range(struct node_problem *problem)
{
    for (uint64_t channel = 0; channel < problem->size.d; channel++) {
        scale_channel(&problem->operands[KEYS], channel, 1e6F);
        scale_channel(&problem->operands[QUERIES], channel, 1e-6F);
        scale_channel(&problem->operands[VALUES], channel, 1e8F);
    }
}

/* Values, or their blocks' scales, that are subnormal as halves. */
static void subnormal_values(struct node_problem *problem)
{
    for (uint64_t channel = 0; channel < problem->operands[VALUES].shape[0]; channel++)
        scale_channel(&problem->operands[VALUES], channel, 1e-4F);
}

/* One query has NaN, another infinity, and a third is far larger than its neighbours. */
static void spoiled_queries(struct node_problem *problem)
{
    const uint64_t d = problem->size.d;
    float *queries = problem->operands[QUERIES].values;
    queries[d + 1] = NAN;
    queries[3 * d - 1] = INFINITY;
    for (uint64_t i = 0; i < d; i++)
        queries[3 * d + i] *= 1e12F;
}

/* The last head of the cache has NaN, in a key and in a value that all queries see. */
static void spoiled_head(struct node_problem *problem)
{
    const struct row_place last = {.i2 = problem->size.heads - 1};
    attention_cache_of(problem, KEYS, last)[0] = NAN;
    attention_cache_of(problem, VALUES, last)[0] = NAN;
}

/* Literal results */

static double value_of_key(const struct node_problem *problem, uint64_t row, uint64_t key,
                           uint64_t element)
{
    const struct host_tensor *dst = &problem->operands[DST];
    const float *values = attention_cache_of(problem, VALUES, row_place_of(dst, row));
    return values[key * dst->shape[0] + element];
}

static double first_value(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    return value_of_key(problem, row, 0, element);
}

static double last_value(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    return value_of_key(problem, row, problem->size.kv - 1, element);
}

static double zero(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    (void) problem, (void) row, (void) element;
    return 0;
}

static double hundred(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    (void) problem, (void) row, (void) element;
    return 100;
}

/* 1 in the first sequence, and 2 in the second. */
static double one_then_two(const struct node_problem *problem, uint64_t row, uint64_t element)
{
    (void) element;
    return row_place_of(&problem->operands[DST], row).i3 ? 2 : 1;
}

/* Decoding, and a prompt. */
#define BOTH_PATHS .n = {1, 33}

const struct test_case attention_cases[] = {
    {"random", CACHE_TYPES,
     NODE(BOTH_PATHS, .kv = {256}, .heads = {4}, .kv_heads = 2, GGML_LAYOUT, .twice = true)},
    {"tokens", F16_CACHE, NODE(.n = {1, 2, 3, 8, 9, 33, 130}, .kv = {160}, GGML_LAYOUT)},
    {"kv-tails", F16_CACHE,
     NODE(BOTH_PATHS, .kv = {1, 2, 15, 17, 31, 33, 63, 65, 127, 129, 255, 257})},
    {"long-cache", F16_AND_Q8_0, NODE(.n = {1, 9}, .kv = {4099}, .heads = {4}, .twice = true)},
    {"very-long-cache", F16_CACHE, NODE(.n = {1}, .kv = {33001}, .heads = {8})},
    {"every-key-counts", F16_CACHE,
     NODE(.n = {1, 17}, .kv = {200, 2051}, .heads = {1}, .alter = count_keys)},
    {"head-32", F16_CACHE, NODE(BOTH_PATHS, .d = {32}, GGML_LAYOUT)},
    {"head-80", F16_CACHE, NODE(BOTH_PATHS, .d = {80}, GGML_LAYOUT)},
    {"head-96", F16_CACHE, NODE(BOTH_PATHS, .d = {96}, GGML_LAYOUT)},
    {"head-128", F16_AND_Q8_0,
     NODE(BOTH_PATHS, .d = {128}, .kv = {256}, .heads = {8}, .kv_heads = 2, GGML_LAYOUT)},
    {"head-256", F16_CACHE, NODE(BOTH_PATHS, .d = {256}, GGML_LAYOUT)},
    {"head-192-and-128", F16_CACHE, NODE(BOTH_PATHS, .d = {192}, .dv = 128, GGML_LAYOUT)},
    {"head-64-and-96", F16_CACHE, NODE(BOTH_PATHS, .dv = 96)},
    /* DeepSeek's latent attention. */
    {"head-576-and-512", F16_CACHE,
     NODE(BOTH_PATHS, .d = {576}, .dv = 512, .heads = {16}, .kv_heads = 1)},
    {"grouped-heads", F16_CACHE,
     NODE(.n = {1, 3, 33}, .heads = {2, 6, 8, 14, 16}, .kv_heads = 2, GGML_LAYOUT)},
    {"one-kv-head", F16_CACHE, NODE(.n = {1, 2}, .heads = {71})},
    {"strided", F16_AND_Q8_0,
     NODE(BOTH_PATHS, .heads = {4}, .kv_heads = 2, .batch = 2, .with = OPERAND(SINKS),
          ALL_AT(.row_gap = 8, .matrix_gap = 3))},
    {"offset-of-one", F16_AND_Q8_0,
     NODE(BOTH_PATHS, .with = OPERAND(SINKS), ALL_AT(.offset = 1, .row_gap = 1))},
    {"f16-queries", F16_CACHE, NODE(BOTH_PATHS, .f16 = OPERAND(QUERIES))},
    {"bf16-queries", F16_CACHE, NODE(BOTH_PATHS, .bf16 = OPERAND(QUERIES))},
    {"f16-values", Q8_0_CACHE, NODE(BOTH_PATHS, .f16 = OPERAND(VALUES))},
    {"f16-keys", Q8_0_CACHE, NODE(BOTH_PATHS, .f16 = OPERAND(KEYS))},

    {"no-mask", F16_CACHE, NODE(BOTH_PATHS, .kv = {77, 512}, .without = OPERAND(MASK))},
    {"sliding-mask", F16_CACHE,
     NODE(.n = {1, 130}, .kv = {700}, .mask = MASK_SLIDING, .window = 100, .alter = stale_rows)},
    {"scattered-mask", F16_CACHE,
     NODE(.n = {1, 3, 33}, .kv = {200}, .mask = MASK_SCATTERED, .alter = stale_rows)},
    {"f32-mask", F16_CACHE, NODE(BOTH_PATHS, .mask = MASK_SCATTERED, .f32 = OPERAND(MASK))},
    {"bf16-mask", F16_CACHE, NODE(BOTH_PATHS, .mask = MASK_SCATTERED, .bf16 = OPERAND(MASK))},
    {"mask-of-each-head", F16_CACHE,
     NODE(BOTH_PATHS, .heads = {3, 6}, .batch = 4, .mask = MASK_SCATTERED, .other = {0, 0, 3, 2})},
    {"masked-query", F16_CACHE, NODE(.n = {2, 33}, .kv = {77, 1030}, .alter = one_query_masked)},
    {"all-masked", F16_CACHE,
     NODE(BOTH_PATHS, .kv = {77, 1030}, .alter = all_masked, .expect = zero)},
    {"all-masked-with-sinks", F16_CACHE,
     NODE(BOTH_PATHS, .with = OPERAND(SINKS), .alter = all_masked, .expect = zero)},
    {"last-key-only", F16_CACHE,
     NODE(BOTH_PATHS, .kv = {512}, .alter = last_key_only, .expect = last_value)},
    {"past-the-mask", F16_CACHE,
     NODE(.n = {3}, .kv = {113}, .mask = MASK_OPEN, .alter = values_of_one,
          .expect = one_then_two)},
    {"stale-rows", CACHE_TYPES,
     NODE(BOTH_PATHS, .kv = {256, 1024}, .unused = 141, GGML_LAYOUT, .alter = stale_rows)},

    {"soft-cap", F16_CACHE, NODE(BOTH_PATHS, .mask = MASK_SCATTERED, SOFTMAX(.soft_cap = 2))},
    {"sinks", F16_CACHE,
     NODE(BOTH_PATHS, .kv = {77, 1030}, .heads = {6}, .kv_heads = 2, .with = OPERAND(SINKS))},
    {"alibi", F16_CACHE,
     NODE(BOTH_PATHS, .heads = {8, 12}, .kv_heads = 4, SOFTMAX(.max_bias = 8), GGML_LAYOUT)},
    {"cap-sinks-and-alibi", F16_CACHE,
     NODE(BOTH_PATHS, .heads = {3}, .batch = 2, .with = OPERAND(SINKS),
          SOFTMAX(.max_bias = 4, .soft_cap = 30))},
    {"sequences", F16_CACHE,
     NODE(BOTH_PATHS, .kv = {256}, .heads = {4}, .kv_heads = 2, .batch = 3, .unused = 50,
          .other = {0, 0, 1, 3}, GGML_LAYOUT, .alter = stale_rows)},
    {"sequences-share-a-cache", F16_CACHE, NODE(BOTH_PATHS, .batch = 6, .kv_batch = 2)},
    {"quantized-streams", Q8_0_CACHE,
     NODE(BOTH_PATHS, .kv = {96}, .kv_heads = 2, .batch = 2, .unused = 20, .other = {0, 0, 1, 2},
          .at = {[KEYS... VALUES] = {.interleaved = true, .matrix_gap = 5}},
          .alter = numbered_sequences, .expect = one_then_two)},

    {"sums-in-f32", F16_CACHE,
     NODE(.n = {1, 17}, .kv = {4096}, .heads = {1}, .mask = MASK_OPEN, .alter = equal_scores,
          .expect = hundred)},
    {"scores-beyond-f16", F16_CACHE,
     NODE(BOTH_PATHS, .d = {128}, .kv = {2}, .mask = MASK_OPEN, SOFTMAX(.scale = 1),
          .alter = scores_beyond_f16, .expect = first_value)},
    {"outlier-channels", F16_CACHE, NODE(BOTH_PATHS, .alter = outlier_channels)},
    {"large-values", F16_CACHE, NODE(BOTH_PATHS, .kv = {300}, .alter = large_values)},
    {"subnormal-halves", F16_AND_Q8_0, NODE(BOTH_PATHS, .alter = subnormal_values)},
    {"large-queries", F16_CACHE, NODE(BOTH_PATHS, .magnitude = 1e9F)},
    {"tiny-queries", F16_CACHE, NODE(BOTH_PATHS, .magnitude = 1e-9F)},
    {"wide-range", WIDE_FLOATS, NODE(BOTH_PATHS, .alter = wide_range)},
    {"nan-in-queries", F16_CACHE, NODE(.n = {4, 33}, .alter = spoiled_queries)},
    {"nan-in-a-head", F16_CACHE,
     NODE(BOTH_PATHS, .heads = {4}, .kv_heads = 2, GGML_LAYOUT, .alter = spoiled_head)},
    {"rows-are-independent", F16_CACHE, .exact_only = true,
     NODE(.n = {33}, .kv = {77, 1030}, .heads = {4}, .independent = true)},

    {"many-rows", F16_CACHE, NODE(.d = {32}, .n = {70000}, .kv = {3}, .heads = {1})},
    {"workgroups", F16_CACHE, .limit = &few_node_workgroups,
     NODE(.d = {32}, .n = {1, 9}, .kv = {5}, .heads = {67}, .kv_heads = 67, .batch = 2)},
    {"workgroups-of-tokens", F16_CACHE, .limit = &few_node_workgroups,
     NODE(.d = {32}, .n = {8400}, .kv = {5}, .heads = {1})},
    {"workgroups-of-sequences", F16_CACHE, .limit = &few_node_workgroups,
     NODE(.d = {32}, .n = {1}, .kv = {5}, .heads = {1}, .batch = 67)},
    {"shared-memory", F16_CACHE, .limit = &little_shared_memory, NODE(BOTH_PATHS, .d = {64, 256})},
    {"slices", F16_CACHE, .limit = &short_submissions,
     NODE(.n = {130}, .kv = {160}, .heads = {4}, .kv_heads = 2, .batch = 2, GGML_LAYOUT,
          .splits = true)},
    {0},
};
