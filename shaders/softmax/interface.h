/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_SOFTMAX_INTERFACE_H
#define QMAT_SOFTMAX_INTERFACE_H

#define DIMS 3
#define OPERANDS 4

struct Params {
    uint64_t sinks;
    uint32_t row_length;
    float scale, soft_cap, max_bias;
};

#endif
