/* The first argument of fused_mat_vec.cl. This file is both C and OpenCL C, and follows
 * node/params.h. */
#ifndef QMAT_KERNELS_FUSED_H
#define QMAT_KERNELS_FUSED_H

struct fused_params {
    struct params product; /* its y is not used */
    struct wide gate_offset;
    struct tensor y, bias, gate_bias, residual, indices;
    struct activation activation;
    struct rotation rotation;
    unsigned head_size; /* 0 without rope */
};

#endif
