/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_SSM_CONV_INTERFACE_H
#define QMAT_SSM_CONV_INTERFACE_H

#define DIMS 2
#define OPERANDS 3

#define CONV_TILE 32 /* channels, and tokens */

struct Params {
    uint32_t channels, tokens;
    uint32_t x_stride, taps_stride; /* from channel to channel, in bytes */
    uint32_t y_stride;              /* from token to token */
};

#endif
