/* The operands of a fused op, for some of its tokens. */
#ifndef QMAT_OPERANDS_H
#define QMAT_OPERANDS_H

#include "list.h"

/* x and the norm's weight; and for each output two matrices and seven tensors. */
#define MAX_OPERANDS (2 + 9 * QMAT_MAX_FUSED_OUTPUTS)
#define NO_TOKENS QMAT_MAX_DIMS

struct operands {
    const qmat_device *device;
    uint64_t first, tokens;
    size_t count, access_count;
    struct qmat_operand at[MAX_OPERANDS];
    struct access accesses[MAX_OPERANDS];
};

static inline void begin_operands(struct operands *it, const qmat_device *device, uint64_t first,
                                  uint64_t tokens)
{
    it->device = device;
    it->first = first;
    it->tokens = tokens;
    it->count = it->access_count = 0;
}

/* `token_dim` counts the tokens, or is NO_TOKENS. */
static inline const struct qmat_operand *
add_tensor(struct operands *it, const struct qmat_tensor *tensor, size_t token_dim)
{
    if (!tensor)
        return NULL;
    struct qmat_operand *operand = &it->at[it->count++];
    /* It has been imported before, so this cannot fail. */
    (void) qmat_import_tensor("", it->device, tensor, TENSOR_ANY_TYPE | TENSOR_NO_BUFFER, operand,
                              &it->accesses[it->access_count++]);
    if (token_dim != NO_TOKENS)
        qmat_narrow(operand, token_dim, it->first, it->tokens);
    return operand;
}

static inline const struct qmat_operand *add_weights(struct operands *it,
                                                     const qmat_weights *weights)
{
    if (!weights)
        return NULL;
    struct qmat_operand *w = &it->at[it->count++];
    *w = (struct qmat_operand){.size = sizeof *w, .type = weights->info.type};
    memcpy(w->shape, weights->info.shape, sizeof w->shape);
    qmat_locate_piece(w, weights, 0);
    if (weights->packs_on_device)
        it->accesses[it->access_count++] = access_to_weights(weights);
    return w;
}

static inline const struct qmat_operand *
add_result(struct operands *it, const struct qmat_tensor *tensor, size_t token_dim)
{
    const struct qmat_operand *operand = add_tensor(it, tensor, token_dim);
    it->accesses[it->access_count - 1].writes = true;
    return operand;
}

#endif
