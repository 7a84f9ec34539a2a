/* Ops at and beyond the limits of a device: its own, and lower ones that stand for other devices'.
 */
#include "check.h"
#include "repeated.h"

#define KIB UINT64_C(1024)

static const struct mask small_allocations = {"max_allocation", 1024 * KIB};
static const struct mask little_shared_memory = {"shared_bytes", 16 * KIB};
static const struct mask few_workgroups = {"max_groups", 64};
static const struct mask short_submissions = {"core.max_work", 22};

/* The processor has no watchdog. */
static void expect_cuts(struct check *check, const struct trial *trial,
                        void (*run)(struct check *check, const struct trial *trial))
{
    unsigned before = check->rig->cuts;
    run(check, trial);
    bool each_was_cut = check->rig->cuts - before >= check->precisions.count;
    if (check->rig->info->kind != QMAT_DEVICE_CPU && !each_was_cut)
        check_fault(check, "the op went as one submission, which a watchdog may end");
}

static void sliced_op(struct check *check, const struct trial *trial)
{
    expect_cuts(check, trial, trial_check);
}

static void long_op(struct check *check, const struct trial *trial)
{
    expect_cuts(check, trial, repeated_check);
}

/* Activations and results stay under the small allocation: only weights are stored in pieces. */
const struct check_case limit_cases[] = {
    {"over-128-mib", ONE_FLOAT, .run = repeated_check,
     .trial = {.k = {8192}, .m = {8219}, .n = {1, 9}}},
    {"pieces-round-trip", EVERY_TYPE, .mask = &small_allocations, .run = packing_round_trip,
     .trial = {.k = {1024}, .matrix_bytes = 400 * KIB}},
    {"pieces", EACH_FAMILY, .mask = &small_allocations,
     .trial = {.k = {2048}, .matrix_bytes = 1500 * KIB}},
    {"pieces-of-batches", TWO_TYPES, .mask = &small_allocations,
     .trial = {.k = {512},
               .matrix_bytes = 200 * KIB,
               .n = {1, 9},
               .w_batch = {3, 2},
               .x_batch = {3, 2},
               .y_at = {.offset = 1, .row_gap = 3}}},
    {"pieces-within-batches", TWO_TYPES, .mask = &small_allocations,
     .trial =
         {.k = {1024}, .matrix_bytes = 1100 * KIB, .n = {1, 8}, .w_batch = {2}, .x_batch = {2, 2}}},
    {"pieces-of-experts", TWO_TYPES, .mask = &small_allocations,
     .trial = {.k = {512}, .matrix_bytes = 200 * KIB, .experts = 7, .used = 2}},
    {"pieces-within-experts", TWO_TYPES, .mask = &small_allocations,
     .trial = {.k = {1024},
               .matrix_bytes = 1100 * KIB,
               .n = {1, 9},
               .least_vectors = 5,
               .experts = 3,
               .used = 2,
               .alter_ids = ids_some_out_of_range}},
    {"shared-memory", EVERY_TYPE, .mask = &little_shared_memory},
    {"shared-memory-routing", TWO_TYPES, .mask = &little_shared_memory,
     .trial = {.k = {256}, .m = {17}, .n = {1, 257}, .experts = 256, .used = 8}},
    {"workgroups", TWO_TYPES, .mask = &few_workgroups,
     .trial = {.k = {32}, .m = {16411}, .n = {1, 33}}},
    {"workgroups-of-batches", TWO_TYPES, .mask = &few_workgroups,
     .trial = {.k = {32}, .m = {3}, .n = {1, 33}, .x_batch = {67, 3}}},
    {"slices", TWO_TYPES, .mask = &short_submissions, .run = sliced_op,
     .trial = {.k = {256}, .n = {301}, .x_batch = {2}, .y_at = {.row_gap = 1}, .twice = true}},
    {"slices-of-tokens", TWO_TYPES, .mask = &short_submissions, .run = sliced_op,
     .trial = {.k = {256}, .n = {301}, .experts = 4, .used = 2, .ids_at = {.row_gap = 1}}},
    {0},
};

const struct check_case huge_cases[] = {
    {"over-32-bits", SIMPLE_BLOCKS, .huge = true, .run = repeated_check,
     .trial = {.k = {65536}, .m = {65537}, .n = {33, 9, 8, 2, 1}}},
    {"over-32-bits-of-experts", SIMPLE_BLOCKS, .huge = true, .run = repeated_check,
     .trial = {.k = {7168}, .m = {2048}, .n = {513, 1}, .experts = 300}},
    {"long-op", SIMPLE_BLOCKS, .huge = true, .run = long_op,
     .trial = {.k = {16384}, .m = {16384}, .n = {16384}}},
    {0},
};
