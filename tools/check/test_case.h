/* One op, described by a table row: made, run between guards, and compared with float64. */
#ifndef QMAT_TOOLS_TRIAL_H
#define QMAT_TOOLS_TRIAL_H

#include "tools/harness/guarded_tensor.h"
#include "tools/harness/problem.h"

#define TRIAL_LIST 6

struct check;

/* A field that is left 0 has the plainest meaning. Lists end at their first 0. */
struct trial {
    /* Lengths go with each other by position, and a shorter list repeats its last. Each k is
     * rounded up to whole blocks. */
    uint64_t k[TRIAL_LIST], m[TRIAL_LIST];
    uint64_t matrix_bytes; /* in place of m: an odd number of rows that take at least this */
    /* Vectors, or tokens, in an op: each with every shape. By default, some of 1 to 33. */
    uint64_t n[TRIAL_LIST];
    /* Ops follow each other, on further vectors, until there have been this many. */
    uint64_t least_vectors;
    uint64_t w_batch[2], x_batch[2];
    uint64_t experts, used, x_used; /* with experts, the op is mul_mat_id */
    bool plain, x_f16;
    bool twice; /* a second run must give the same bits */
    struct placement w_at, x_at, y_at, ids_at;

    uint64_t seed;
    double w_rms, x_rms;
    /* In place of the usual random blocks. */
    void (*make_weights)(enum qmat_type type, uint64_t count, void *blocks);
    /* These two alter random data. */
    void (*alter_x)(float *x, uint64_t k, uint64_t vector);
    void (*alter_ids)(int32_t *ids, uint64_t used, uint64_t token, uint64_t experts);
};

/* The trial at each shape, n and precision. */
void trial_check(struct check *check, const struct trial *trial);

/* At precision exact, the vectors have the same bits in ops of each n. */
void trial_check_independence(struct check *check, const struct trial *trial);

/* The rows of the trial's shape number `shape`, at `k`. */
uint64_t trial_rows(const struct trial *trial, size_t shape, enum qmat_type type, uint64_t k);

/* For cases that record lists of their own. */

/* Calls `each` with weights of k by k, at each n and precision. */
void trial_each_square(struct check *check, const struct trial *trial,
                       void (*each)(struct check *check, const struct matrices *w, uint64_t n,
                                    enum qmat_precision precision));

/* Faults unless `y`, from the list's op number `step`, is within the contract. */
void trial_judge_step(struct check *check, const struct problem *problem,
                      enum qmat_precision precision, const float *y, size_t step);

#endif
