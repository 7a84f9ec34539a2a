/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_NORM_INTERFACE_H
#define QMAT_NORM_INTERFACE_H

#define DIMS 3
#define OPERANDS 4

struct Params {
    uint32_t row_length;
    float inverse_length, epsilon;
};

#endif
