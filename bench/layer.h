/* Times one tensor of weights at several n, for qmat and for the peer. */
#ifndef BENCH_LAYER_H
#define BENCH_LAYER_H

#include "bench.h"

#define MAX_BATCH_SIZES 64

struct layer {
    const struct op *op;
    enum qmat_type type;
    uint64_t m, k;
    uint64_t matrices;               /* experts, or heads of keys; 0 means 1 */
    uint64_t uses;                   /* experts for each token, or heads of queries; likewise */
    uint64_t n[MAX_BATCH_SIZES + 1]; /* ends with 0 */
    const char *settings[8];         /* each is timed as a row of its own; ends with NULL */
};

/* Prints a row for each n and precision, unless the type is not wanted. */
void time_layer(struct bench *bench, const struct layer *layer);

#endif
