/* The test cases of the products. Their tables are in check_*.c, one file for each group. */
#ifndef QMAT_TOOLS_MUL_MAT_CASES_H
#define QMAT_TOOLS_MUL_MAT_CASES_H

#include "product.h"
#include "tools/check/check.h"

#define CASE_LIST_MAX 6

/* The `params` of a test case. A field that is left 0 has its default. Lists end at their first 0.
 */
struct product_case {
    /* Shape i is k[i] by m[i], and the shorter list repeats its last item. Each k is rounded up to
     * whole blocks. */
    uint64_t k[CASE_LIST_MAX], m[CASE_LIST_MAX];
    uint64_t matrix_bytes; /* in place of m: an odd number of rows that take at least this */
    /* Batch sizes: each runs with every shape. By default, some of 1 to 33. */
    uint64_t n[CASE_LIST_MAX];
    /* The list repeats the op on further tokens until it has covered this many. */
    uint64_t min_tokens;
    uint64_t w_batch[2], x_batch[2];
    uint64_t experts, used, x_used; /* with experts, the op is mul_mat_id */
    bool plain, x_f16;
    bool outliers;        /* on zero weights, as large as each precision promises to hold */
    bool outlier_weights; /* likewise: each row's first span, on zero activations */
    bool twice;           /* a second run must give the same bits */
    struct placement w_at, x_at, y_at, ids_at;

    uint64_t seed;
    double w_rms, x_rms;
    /* These three alter the random data. */
    void (*make_weights)(enum qmat_type type, uint64_t count, void *blocks);
    void (*alter_x)(float *x, uint64_t k, uint64_t token);
    void (*alter_ids)(int32_t *ids, uint64_t used, uint64_t token, uint64_t experts);
};

#define PRODUCT(...) .params = (&(const struct product_case){__VA_ARGS__})

extern const struct test_case packing_cases[], value_cases[], shape_cases[], expert_cases[],
    list_cases[], transfer_cases[], property_cases[], limit_cases[], huge_cases[];

/* Runs a product_case at each shape, batch size and precision. */
void product_case_run(struct check *check, const void *params);

/* Checks that, at precision exact, a token's result has the same bits at each batch size. */
void product_case_run_batch_invariance(struct check *check, const void *params);

/* The m of the case's shape number `shape`, given its `k`. */
uint64_t product_case_rows(const struct product_case *spec, size_t shape, enum qmat_type type,
                           uint64_t k);

/* For cases that record lists of their own. */

/* Calls `each` with weights of k by k, at each batch size and precision. */
void product_case_each_square(struct check *check, const struct product_case *spec,
                              void (*each)(struct check *check, const struct matrices *w,
                                           uint64_t n, enum qmat_precision precision));

/* Fails the test unless `y`, from the list's op number `step`, is within the error bound. */
void check_list_step(struct check *check, const struct problem *problem,
                     enum qmat_precision precision, const float *y, size_t step);

/* Parts of one group that others use too. */
void packing_round_trip(struct check *check, const void *params);
void ids_some_out_of_range(int32_t *ids, uint64_t used, uint64_t token, uint64_t experts);

#endif
