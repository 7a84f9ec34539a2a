/* The experts of a layer on their way to a plugin. */
#ifndef QMAT_EXPERTS_H
#define QMAT_EXPERTS_H

#include "list.h"

enum {
    EXPERT_GATE,
    EXPERT_UP,
    EXPERT_DOWN,
    EXPERT_MATRICES,
};

/* It has been validated. The tensors are still the host's. */
struct experts {
    qmat_device *device;
    struct qmat_experts op;
    uint64_t n;
    bool is_over_x; /* y is */
    bool is_known_answer;
};

static inline const qmat_weights *expert_weights(const struct qmat_experts *op, size_t matrix)
{
    return matrix == EXPERT_GATE ? op->gate : matrix == EXPERT_UP ? op->up : op->down;
}

#pragma GCC visibility push(hidden)

/* Whether one plugin takes all of it. Tensors need no buffers. */
bool qmat_experts_are_accepted(const struct experts *experts);

/* Records an op that is accepted. */
enum qmat_status qmat_record_experts(qmat_list *list, const struct experts *experts);

#pragma GCC visibility pop

#endif
