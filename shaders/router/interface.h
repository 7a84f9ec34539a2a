/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_ROUTER_INTERFACE_H
#define QMAT_ROUTER_INTERFACE_H

#define DIMS 3
#define OPERANDS 4 /* the weights, the logits, the bias and the ids */

struct Params {
    uint32_t row_length, k, normalize;
    float epsilon, min_sum, scale;
};

#endif
