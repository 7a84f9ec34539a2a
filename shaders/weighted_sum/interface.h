/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_WEIGHTED_SUM_INTERFACE_H
#define QMAT_WEIGHTED_SUM_INTERFACE_H

#define DIMS 2
#define OPERANDS 4

struct Params {
    uint32_t term_stride[2];                /* the low word, and the high one */
    uint32_t terms, vectors, vectors_magic; /* a row has `vectors` quads, or elements */
};

#endif
