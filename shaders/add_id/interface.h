/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_ADD_ID_INTERFACE_H
#define QMAT_ADD_ID_INTERFACE_H

#define DIMS 3
#define OPERANDS 4

struct Params {
    uint32_t expert_stride[2];                /* the low word, and the high one */
    uint32_t experts, vectors, vectors_magic; /* a row has `vectors` quads, or elements */
};

#endif
