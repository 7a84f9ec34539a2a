/* The operands of one op, dense and in host memory. As in ggml, an op has sources (`src`) and one
 * result (`dst`). The result is f32. */
#ifndef QMAT_TOOLS_PROBLEM_H
#define QMAT_TOOLS_PROBLEM_H

#include "matrices.h"

#define MAX_SOURCES 2

struct problem;

struct source {
    enum qmat_type type; /* on the device: i32, or a float type that holds `data` exactly */
    uint64_t shape[QMAT_MAX_DIMS];
    unsigned token_dim; /* the dimension whose length is the batch size */
    void *data;         /* int32_t for i32, and float for the other types; the problem owns it */
    /* Optional, for indices of at most three dimensions. Writes other values for op number `op` of
     * a timed list, so that the rows which they select do not stay in a cache. */
    void (*vary)(const struct problem *problem, size_t op, void *data);
};

struct problem {
    const struct matrices *w;       /* empty but for the type, if the op has no weights */
    struct source src[MAX_SOURCES]; /* those that the op has come first; the rest are zero */
    uint64_t dst_shape[QMAT_MAX_DIMS];
    unsigned dst_token_dim;
};

size_t problem_source_count(const struct problem *problem);

/* The values of a source that has `vary`, for op number `op` of a timed list of `ops`. The last op
 * gets the problem's own, so that the reference applies to the result that remains. */
void problem_vary_source(const struct problem *problem, size_t index, size_t op, size_t ops,
                         void *data);

void problem_free(struct problem *problem);

#endif
