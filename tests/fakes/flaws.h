/* Functions for qmat_impl.record that are wrong, each in a way that real kernels have been. */
#ifndef TESTS_FLAWS_H
#define TESTS_FLAWS_H

#include <qmat_plugin.h>

typedef enum qmat_status record_fn(const struct qmat_impl *impl, void *list,
                                   const struct qmat_op *op);

/* Wrong at any size, so that the known-answer check sees it. */
record_fn record_wrong_sign;

/* Flushes the subnormal half at the start of each block, in the weights themselves. */
record_fn record_flushing_halves;

/* These are for `qmat check` to find. They take mul_mat alone. */
record_fn record_without_last_tile;
record_fn record_with_f16_sums;
record_fn record_past_the_end;

#endif
