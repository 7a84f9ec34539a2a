/* What softmax and attention share: masks, and the step from scores to probabilities. */
#ifndef QMAT_TOOLS_SOFTMAX_H
#define QMAT_TOOLS_SOFTMAX_H

#include "node.h"

#define SOFTMAX(...) .params = QMAT_PARAMS(qmat_softmax_params, __VA_ARGS__)

/* Adds the case's mask for `kv` keys as source `first`, and its sinks as the next source. */
void softmax_add_mask_and_sinks(struct node_problem *problem, unsigned first, uint64_t kv);

/* One row of scores, with what the sources from `first` say about it. */
struct softmax_row {
    const struct qmat_softmax_params *params;
    const float *mask; /* or NULL */
    double slope;
    double sink; /* -infinity if there is none */
};

struct softmax_row softmax_row_at(const struct node_problem *problem, unsigned first,
                                  struct row_place place);

bool softmax_sees(const struct softmax_row *row, uint64_t key);

/* Replaces scores, which are not yet scaled, with probabilities. Those of masked keys are not read.
 * Returns false if any other is NaN or infinite. */
bool softmax_apply(const struct softmax_row *row, double *scores, uint64_t count);

/* For a case's `alter`: masks every key for the second query. */
void softmax_mask_one_query(struct node_problem *problem, unsigned mask);

/* Likewise: masks all keys but the last, for every query. */
void softmax_mask_all_but_last(struct node_problem *problem, unsigned mask);

#endif
