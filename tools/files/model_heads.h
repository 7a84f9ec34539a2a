/* A model's attention, from its metadata. */
#ifndef QMAT_TOOLS_MODEL_HEADS_H
#define QMAT_TOOLS_MODEL_HEADS_H

#include "model.h"

struct model_heads {
    uint64_t heads, kv_heads;
    uint64_t dk, dv;
    struct qmat_rope_params rope;
};

/* Of the block with that number. The message of a failure names the key that is at fault. */
enum qmat_status model_heads_read(const struct model *model, uint64_t block,
                                  struct model_heads *heads);

/* Whether general.architecture matches a shell pattern, which may use @(a|b). */
bool model_is(const struct model *model, const char *pattern);

#endif
