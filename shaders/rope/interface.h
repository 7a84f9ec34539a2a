/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_ROPE_INTERFACE_H
#define QMAT_ROPE_INTERFACE_H

#define DIMS 2
#define OPERANDS 3

#define FRACTION_BITS 52

struct Params {
    uint64_t factors;
    int64_t log2_ratio; /* of one pair's frequency to the last one's, in fixed point */
    uint32_t dst_head_stride, src_head_stride;
    uint32_t row_length, pairs; /* the channels to write, and the pairs to rotate */
    uint32_t slots, slots_magic;
    float magnitude, frequency_scale, yarn_mix, yarn_low;
    float yarn_slope[2]; /* 1 / (yarn_high - yarn_low), as a double-float */
};

#endif
