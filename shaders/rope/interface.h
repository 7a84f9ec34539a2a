/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_ROPE_INTERFACE_H
#define QMAT_ROPE_INTERFACE_H

#define DIMS 2
#define OPERANDS 3

#define FOR_EACH_ROPE_CONSTANT(X)                     \
    X(13, FIRST_SLOT) /* the first that is rotated */ \
    X(14, INTERLEAVED)                                \
    X(15, SECTION0) /* the pairs of each section */   \
    X(16, SECTION1)                                   \
    X(17, SECTION2)                                   \
    X(18, SECTION3)                                   \
    X(19, WEIGHT_TYPE)  /* of norm_rope; or ABSENT */ \
    X(20, THREAD_SLOTS) /* likewise */

struct Params {
    uint64_t factors;
    uint64_t frequencies; /* of each pair, in turns, as a double-float */
    uint32_t dst_head_stride, src_head_stride;
    uint32_t row_length, pairs; /* the channels to write, and the pairs to rotate */
    uint32_t slots_magic;       /* for the division by half of row_length, rounded up */
    uint32_t section_stride;    /* from one position of a token to its next */
    float magnitude;
};

/* All the push constants of norm_rope.comp, which has no loop nest. Members that are also in
 * `Params` mean the same. */
struct NormRopeParams {
    uint64_t src, dst, positions, factors, weight;
    uint64_t indices; /* or 0; with the lowest bit set if they are i64 */
    uint64_t frequencies;
    uint32_t dst_head_stride, src_head_stride, dst_token_stride, src_token_stride;
    uint32_t items, token_items, dst_rows;
    uint32_t row_length, pairs, section_stride;
    float epsilon, magnitude;
};

#endif
