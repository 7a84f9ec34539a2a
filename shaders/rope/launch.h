/* What the launchers of rope and norm_rope share. */
#ifndef QMAT_ROPE_LAUNCH_H
#define QMAT_ROPE_LAUNCH_H

#include "shaders/node/nest.h"

#include "interface.h"
#include "rope.h"

enum {
    FOR_EACH_ROPE_CONSTANT(NODE_CONSTANT_ID) ROPE_CONSTANT_COUNT
};

/* Sets those that slots.glsl reads. */
void rope_constants(struct launch *launch, const struct qmat_rope_params *rope);

/* The heads that share one computation of an angle. */
uint32_t rope_heads_per_thread(const struct qmat_node_op *op, uint64_t slots, uint32_t most);

#endif
