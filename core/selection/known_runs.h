/* What the known answers of fused products and of fused experts share: a run with one token and one
 * with a batch, each on its own copy of the operands. */
#ifndef QMAT_KNOWN_RUNS_H
#define QMAT_KNOWN_RUNS_H

#include "select.h"

enum {
    KNOWN_M = 40,
    KNOWN_N = 11,
    KNOWN_K = 512,
};

struct known_run {
    uint64_t n;
    qmat_buffer *buffer; /* has the operands */
    qmat_list *list;
    bool accepted;
    void *result; /* the operands afterwards */
};

struct known_problem {
    qmat_device *device;
    const struct offer *offer;
    const void *operands;
    size_t bytes;
    const void *data; /* for these two */
    /* Sets `accepted`, and if so records the op. */
    enum qmat_status (*record)(const void *data, struct known_run *run);
    /* If not, qmat_last_error() says how wrong. */
    bool (*is_right)(const void *data, const void *result, size_t token);
};

/* A member of the caller's `struct operands`, in the buffer of `run`. */
#define TENSOR(member, TYPE, ...)                                                                \
    QMAT_PARAMS(qmat_tensor, .buffer = run->buffer, .offset = offsetof(struct operands, member), \
                .type = QMAT_TYPE_##TYPE, .dims = 2, .shape = {__VA_ARGS__})

static inline enum qmat_precision known_precision(const struct offer *offer)
{
    return MIN(QMAT_PRECISION_DEFAULT, offer->impl.strictest);
}

#pragma GCC visibility push(hidden)

/* A run that the plugin declines counts as right. */
enum qmat_status qmat_run_known_problem(const struct known_problem *problem, bool *right);

#pragma GCC visibility pop

#endif
