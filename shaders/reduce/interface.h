/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_REDUCE_INTERFACE_H
#define QMAT_REDUCE_INTERFACE_H

#define DIMS 3
#define OPERANDS 2

struct Params {
    uint32_t row_length;
    float scale; /* of a sum */
};

#endif
