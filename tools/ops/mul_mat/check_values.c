/* Magnitudes that random data in [-1, 1] never reaches. Most have overflowed or vanished in the
 * 16-bit arithmetic of some other library. */
#include "blocks.h"
#include "cases.h"

#include "tools/harness/outliers.h"
#include "tools/harness/util.h"

#include <math.h>

static void fill(float *x, uint64_t count, float value)
{
    for (uint64_t i = 0; i < count; i++)
        x[i] = value;
}

static void scale(float *x, uint64_t count, float factor)
{
    for (uint64_t i = 0; i < count; i++)
        x[i] *= factor;
}

static void all_300(float *x, uint64_t k, uint64_t token)
{
    (void) token;
    fill(x, k, 300);
}

/* A sum that is clamped on its way up does not come back to 0. */
static void up_then_down(float *x, uint64_t k, uint64_t token)
{
    (void) token;
    fill(x, k / 2, 300);
    fill(x + k / 2, k - k / 2, -300);
}

static void one_outlier(float *x, uint64_t k, uint64_t token)
{
    x[(37 + 101 * token) % k] = 1e5F;
}

static void one_large_block(float *x, uint64_t k, uint64_t token)
{
    fill(x + (1 + 5 * token) % (k / 32) * 32, 32, 3000);
}

static void tiny_with_zero_block(float *x, uint64_t k, uint64_t token)
{
    scale(x, k, 2.5e-5F);
    fill(x + token % (k / 256) * 256, 256, 0);
}

static void magnitudes_side_by_side(float *x, uint64_t k, uint64_t token)
{
    static const float factors[] = {1e-20F, 1e20F, 0, 1e30F, 1e-30F, 1};
    scale(x, k, factors[token % COUNT_OF(factors)]);
}

/* The largest part is not at the start, for a kernel that would guess the range from there. */
static void magnitudes_in_one_token(float *x, uint64_t k, uint64_t token)
{
    uint64_t large = (1 + token) % howmany(k, 256);
    for (uint64_t i = 0; i < k; i++)
        x[i] *= i / 256 == large ? 1e20F : 1e-20F;
}

static void f16_extremes(float *x, uint64_t k, uint64_t token)
{
    scale(x, k, token % 2 ? 1e-6F : 18000);
}

static void odd_ones_not_finite(float *x, uint64_t k, uint64_t token)
{
    static const float non_finite[] = {NAN, INFINITY, -INFINITY};
    if (token % 2)
        x[(k - 1 + 131 * (token / 2)) % k] = non_finite[token / 2 % COUNT_OF(non_finite)];
}

static void all_tenths(float *x, uint64_t k, uint64_t token)
{
    fill(x, k, 0.1F * (float) (1 + token));
}

#define OUTLIERS .outliers = true, .min_tokens = OUTLIER_TOKENS

const struct test_case value_cases[] = {
    {"random", EVERY_TYPE, PRODUCT(.twice = true)},
    {"sum-overflow", EVERY_TYPE, PRODUCT(.make_weights = blocks_ones, .alter_x = all_300)},
    {"short-sum-overflow", TWO_TYPES,
     PRODUCT(.k = {256}, .m = {32}, .n = {1, 33}, .make_weights = blocks_ones, .alter_x = all_300)},
    {"hidden-overflow", EVERY_TYPE, PRODUCT(.make_weights = blocks_ones, .alter_x = up_then_down)},
    {"outlier", EVERY_TYPE, PRODUCT(.alter_x = one_outlier)},
    /* A workgroup of many subgroups finds the range of a long token. */
    {"long-outlier", ONE_FLOAT, PRODUCT(.k = {8192}, .n = {33}, .alter_x = one_outlier)},
    {"outlier-channels", EVERY_TYPE, PRODUCT(OUTLIERS)},
    {"outlier-weights", EVERY_TYPE, PRODUCT(.outlier_weights = true)},
    {"long-outlier-rows", TWO_TYPES, PRODUCT(OUTLIERS, .k = {67872}, .m = {40}, .n = {2, 9})},
    /* Equal terms have equal rounding errors, which add up instead of averaging out. */
    {"long-sums", TWO_TYPES,
     PRODUCT(.k = {1 << 20}, .m = {2}, .n = {1, 9}, .min_tokens = 2, .make_weights = blocks_ones,
             .alter_x = all_tenths)},
    {"block-sum", EVERY_TYPE, PRODUCT(.alter_x = one_large_block)},
    {"tiny", EVERY_TYPE,
     PRODUCT(.make_weights = blocks_small_and_varied, .alter_x = tiny_with_zero_block)},
    {"magnitudes", EVERY_TYPE, PRODUCT(.min_tokens = 6, .alter_x = magnitudes_side_by_side)},
    {"mixed-magnitudes", EVERY_TYPE, PRODUCT(.alter_x = magnitudes_in_one_token)},
    {"huge-weights", EVERY_TYPE, PRODUCT(.make_weights = blocks_huge)},
    {"tiny-weights", EVERY_TYPE, PRODUCT(.make_weights = blocks_tiny)},
    {"one-sided", EVERY_TYPE, PRODUCT(.make_weights = blocks_one_sided)},
    {"not-finite", EVERY_TYPE, PRODUCT(.min_tokens = 7, .alter_x = odd_ones_not_finite)},
    {"f16-extremes", TWO_TYPES, PRODUCT(.min_tokens = 2, .x_f16 = true, .alter_x = f16_extremes)},
    {"f16-outlier-channels", TWO_TYPES, PRODUCT(OUTLIERS, .x_rms = 0.25, .x_f16 = true)},
    {"f16-not-finite", TWO_TYPES,
     PRODUCT(.min_tokens = 7, .x_f16 = true, .alter_x = odd_ones_not_finite)},
    {"plain-sum-overflow", FLOAT_TYPES,
     PRODUCT(.plain = true, .make_weights = blocks_ones, .alter_x = all_300)},
    {"plain-magnitudes", FLOAT_TYPES,
     PRODUCT(.min_tokens = 6, .plain = true, .alter_x = magnitudes_side_by_side)},
    {"plain-outlier-channels", FLOAT_TYPES, PRODUCT(OUTLIERS, .m = {64}, .plain = true)},
    {"plain-huge-weights", FLOAT_TYPES, PRODUCT(.plain = true, .make_weights = blocks_huge)},
    {"plain-tiny-weights", FLOAT_TYPES, PRODUCT(.plain = true, .make_weights = blocks_tiny)},
    {"plain-not-finite", FLOAT_TYPES,
     PRODUCT(.min_tokens = 7, .plain = true, .alter_x = odd_ones_not_finite)},
    {"experts-magnitudes", TWO_TYPES,
     PRODUCT(.min_tokens = 6, .experts = 4, .used = 2, .alter_x = magnitudes_side_by_side)},
    {"experts-outlier-channels", TWO_TYPES, PRODUCT(OUTLIERS, .experts = 4, .used = 2)},
    {"experts-not-finite", TWO_TYPES,
     PRODUCT(.min_tokens = 7, .experts = 4, .used = 2, .alter_x = odd_ones_not_finite)},
    {0},
};
