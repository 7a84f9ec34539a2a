/* For the kernels that reduce rows: see row_reduce.glsl. */
#ifndef QMAT_NODE_ROW_REDUCE_H
#define QMAT_NODE_ROW_REDUCE_H

#include "nest.h"

/* The most threads of a workgroup. */
uint32_t max_reduce_threads(const struct qmat_vk_info *gpu);

/* Sets SUBGROUP, and returns that. */
uint32_t plan_subgroups(struct launch *launch);

/* Sets up a launch whose items are the rows of src[0]. Its order of summation depends on the length
 * of a row alone, as precision exact requires. */
void plan_row_reduce(struct launch *launch, const struct qmat_node_op *op);

#endif
