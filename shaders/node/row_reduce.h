/* For the kernels that reduce rows: see row_reduce.glsl. */
#ifndef QMAT_NODE_ROW_REDUCE_H
#define QMAT_NODE_ROW_REDUCE_H

#include "nest.h"

/* Sets up a launch whose items are the rows of `op`. Its order of summation depends on the length
 * of a row alone, as precision exact requires. */
void plan_row_reduce(struct launch *launch, const struct qmat_node_op *op);

#endif
