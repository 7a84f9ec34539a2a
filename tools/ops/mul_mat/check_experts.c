/* mul_mat_id: few tokens and many, and ids that a router should not give but may. */
#include "cases.h"

#include "tools/harness/util.h"

static void all_to_one(int32_t *ids, uint64_t used, uint64_t token, uint64_t experts)
{
    (void) token;
    for (uint64_t i = 0; i < used; i++)
        ids[i] = (int32_t) experts - 2;
}

void ids_some_out_of_range(int32_t *ids, uint64_t used, uint64_t token, uint64_t experts)
{
    const int32_t wrong[] = {-1, (int32_t) experts, INT32_MAX, INT32_MIN, 1 << 16};
    ids[token % used] = wrong[token % COUNT_OF(wrong)];
}

static void all_out_of_range(int32_t *ids, uint64_t used, uint64_t token, uint64_t experts)
{
    for (uint64_t i = 0; i < used; i++)
        ids[i] = (int32_t) (experts + token + i);
}

const struct test_case expert_cases[] = {
    {"basic", EVERY_TYPE, PRODUCT(.n = {33}, .experts = 4, .used = 2)},
    {"one-token", EACH_FAMILY, PRODUCT(.n = {1}, .experts = 4, .used = 2)},
    {"shared-x", TWO_TYPES, PRODUCT(.k = {256}, .experts = 8, .used = 3, .twice = true)},
    {"own-x", TWO_TYPES, PRODUCT(.k = {256}, .experts = 8, .used = 4, .x_used = 4)},
    {"repeated-x", TWO_TYPES,
     PRODUCT(.k = {256}, .n = {1, 33}, .experts = 8, .used = 4, .x_used = 2)},
    {"tails", TWO_TYPES,
     PRODUCT(.k = {67, 1312}, .m = {129, 1}, .n = {1, 33}, .experts = 3, .used = 2)},
    {"f16-activations", TWO_TYPES,
     PRODUCT(.k = {256}, .n = {1, 33}, .experts = 4, .used = 2, .x_f16 = true)},
    {"strides", TWO_TYPES,
     PRODUCT(.k = {256}, .n = {1, 33}, .experts = 8, .used = 2, .x_used = 2,
             .x_at = {.offset = 1, .row_gap = 3, .matrix_gap = 1},
             .y_at = {.offset = 1, .row_gap = 2, .matrix_gap = 1},
             .ids_at = {.offset = 1, .row_gap = 6})},
    {"out-of-range", TWO_TYPES,
     PRODUCT(.k = {256}, .min_tokens = 5, .experts = 4, .used = 2,
             .alter_ids = ids_some_out_of_range)},
    {"none-in-range", TWO_TYPES,
     PRODUCT(.k = {256}, .experts = 4, .used = 2, .alter_ids = all_out_of_range)},
    {"all-to-one", TWO_TYPES,
     PRODUCT(.k = {256}, .n = {1, 257}, .experts = 16, .used = 2, .alter_ids = all_to_one)},
    /* 8 to 56 tokens to an expert on average, as in a prompt: some overflow what others fit. */
    {"uneven-tiles", TWO_TYPES,
     PRODUCT(.k = {256}, .n = {16, 32, 64, 112}, .experts = 16, .used = 8)},
    {"all-used", TWO_TYPES,
     PRODUCT(.k = {256}, .n = {257}, .experts = 16, .used = 16, .twice = true)},
    {"most-experts", TWO_TYPES,
     PRODUCT(.k = {32}, .m = {17}, .n = {1, 33}, .experts = QMAT_MAX_EXPERTS, .used = 8)},
    {0},
};
