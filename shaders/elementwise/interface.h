/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_ELEMENTWISE_INTERFACE_H
#define QMAT_ELEMENTWISE_INTERFACE_H

#define DIMS 4
#define OPERANDS 3

struct Params {
    float scale, bias; /* in a GLU, `bias` is that of the up projection */
    float low, high;   /* of a clamp */
    float limit;       /* of a GLU, or 0 */
};

#endif
