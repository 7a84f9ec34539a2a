/* The matrix products: on packed weights, on experts, and on a plain float tensor. */
#ifndef QMAT_TOOLS_MUL_MAT_OPS_H
#define QMAT_TOOLS_MUL_MAT_OPS_H

#include "product.h"
#include "tools/harness/op.h"

/* The `params` of their problem sizes. */
enum {
    PARAM_MATRICES, /* matrices of weights, or experts */
    PARAM_BATCH,    /* matrices of activations, or experts that each token uses */
};

extern const struct op mul_mat_op, mul_mat_id_op, mul_mat_plain_op;

/* Their `read_options`, from workloads.c. */
void mul_mat_read_options(const struct arguments *arguments, struct workload *workload);
void mul_mat_id_read_options(const struct arguments *arguments, struct workload *workload);

#endif
