/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_ELEMENTWISE_INTERFACE_H
#define QMAT_ELEMENTWISE_INTERFACE_H

#define DIMS 4
#define OPERANDS 3

struct Params {
    float scale, bias;
};

#endif
