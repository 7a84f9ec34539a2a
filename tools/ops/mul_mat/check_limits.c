/* Ops at and beyond a device's limits: its own, and lowered ones that stand for other devices. */
#include "cases.h"
#include "repeated.h"

#define KIB UINT64_C(1024)

static const struct device_limit small_allocations = {"max_allocation", 1024 * KIB};
static const struct device_limit little_shared_memory = {"shared_bytes", 16 * KIB};
static const struct device_limit few_workgroups = {"max_groups", 64};
static const struct device_limit short_submissions = {"core.max_work", 22};

static const struct product_case default_case = {0};

/* A long op must be split into several submissions, or a GPU's watchdog may kill it. The processor
 * has no watchdog. */
static void expect_splits(struct check *check, const void *params,
                          void (*run)(struct check *check, const void *params))
{
    unsigned before = check->devices->submission_splits;
    run(check, params);
    bool each_was_split = check->devices->submission_splits - before >= check->precisions.count;
    if (check->devices->info->kind != QMAT_DEVICE_CPU && !each_was_split)
        check_fail(check, "the op went as one submission, which a watchdog may kill");
}

static void sliced_op(struct check *check, const void *params)
{
    expect_splits(check, params, product_case_run);
}

static void long_op(struct check *check, const void *params)
{
    expect_splits(check, params, repeated_check);
}

/* Activations and results stay under the small allocation: only weights are stored in pieces. */
const struct test_case limit_cases[] = {
    {"over-128-mib", ONE_FLOAT, .run = repeated_check,
     PRODUCT(.k = {8192}, .m = {8219}, .n = {1, 9})},
    {"pieces-round-trip", EVERY_TYPE, .limit = &small_allocations, .run = packing_round_trip,
     PRODUCT(.k = {1024}, .matrix_bytes = 400 * KIB)},
    {"pieces", EACH_FAMILY, .limit = &small_allocations,
     PRODUCT(.k = {2048}, .matrix_bytes = 1500 * KIB)},
    {"pieces-of-batches", TWO_TYPES, .limit = &small_allocations,
     PRODUCT(.k = {512}, .matrix_bytes = 200 * KIB, .n = {1, 9}, .w_batch = {3, 2},
             .x_batch = {3, 2}, .y_at = {.offset = 1, .row_gap = 3})},
    {"pieces-within-batches", TWO_TYPES, .limit = &small_allocations,
     PRODUCT(.k = {1024}, .matrix_bytes = 1100 * KIB, .n = {1, 8}, .w_batch = {2},
             .x_batch = {2, 2})},
    {"pieces-of-experts", TWO_TYPES, .limit = &small_allocations,
     PRODUCT(.k = {512}, .matrix_bytes = 200 * KIB, .experts = 7, .used = 2)},
    {"pieces-within-experts", TWO_TYPES, .limit = &small_allocations,
     PRODUCT(.k = {1024}, .matrix_bytes = 1100 * KIB, .n = {1, 9}, .min_tokens = 5, .experts = 3,
             .used = 2, .alter_ids = ids_some_out_of_range)},
    {"shared-memory", EVERY_TYPE, .limit = &little_shared_memory, .params = &default_case},
    {"shared-memory-routing", TWO_TYPES, .limit = &little_shared_memory,
     PRODUCT(.k = {256}, .m = {17}, .n = {1, 257}, .experts = 256, .used = 8)},
    {"workgroups", TWO_TYPES, .limit = &few_workgroups,
     PRODUCT(.k = {32}, .m = {16411}, .n = {1, 33})},
    {"workgroups-of-batches", TWO_TYPES, .limit = &few_workgroups,
     PRODUCT(.k = {32}, .m = {3}, .n = {1, 33}, .x_batch = {67, 3})},
    {"slices", TWO_TYPES, .limit = &short_submissions, .run = sliced_op,
     PRODUCT(.k = {256}, .n = {301}, .x_batch = {2}, .y_at = {.row_gap = 1}, .twice = true)},
    {"slices-of-tokens", TWO_TYPES, .limit = &short_submissions, .run = sliced_op,
     PRODUCT(.k = {256}, .n = {301}, .experts = 4, .used = 2, .ids_at = {.row_gap = 1})},
    {0},
};

const struct test_case huge_cases[] = {
    {"over-32-bits", SIMPLE_BLOCKS, .huge_bytes = repeated_bytes, .run = repeated_check,
     PRODUCT(.k = {65536}, .m = {65537}, .n = {33, 9, 8, 2, 1})},
    {"over-32-bits-of-experts", SIMPLE_BLOCKS, .huge_bytes = repeated_bytes, .run = repeated_check,
     PRODUCT(.k = {7168}, .m = {2048}, .n = {513, 1}, .experts = 300)},
    {"long-op", SIMPLE_BLOCKS, .huge_bytes = repeated_bytes, .run = long_op,
     PRODUCT(.k = {16384}, .m = {16384}, .n = {16384})},
    {0},
};
