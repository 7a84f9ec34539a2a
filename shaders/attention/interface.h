/* What the attention shaders and their launchers agree on. Both languages include this file. */
#ifndef QMAT_ATTENTION_INTERFACE_H
#define QMAT_ATTENTION_INTERFACE_H

/* The push constants, which are full. Whatever is fixed for a model is a constant instead. */
struct AttentionArguments {
    uint64_t q, k, v, mask, sinks, dst; /* device addresses; 0 for an absent operand */
    /* In bytes, of dimensions 1 to 3. */
    uint32_t q_stride[3], k_stride[3], v_stride[3], mask_stride[3], dst_stride[3];
    uint32_t n, kv, batches;
    uint32_t heads_and_splits; /* heads << SPLIT_BITS | splits */
    float scale;
};

#define SPLIT_BITS 8

/* With several splits, the main kernel's `dst` and the reduction's `v` are the partial results:
 * for each batch, head, query and split, DV unnormalized sums, and then this many floats that begin
 * with the softmax's maximum and sum. */
#define PARTIAL_TAIL 4

/* Bits of ALIGNED: the operand's rows start at multiples of 16 bytes. */
#define ALIGNED_Q 1
#define ALIGNED_K 2
#define ALIGNED_V 4
#define ALIGNED_MASK 8
#define ALIGNED_DST 16

#define NO_MASK 255 /* as MASK_TYPE */

#define REDUCE_THREADS 128
#define SCAN_WINDOW                                                               \
    256 /* blocks of keys for which the tensor-core kernel scans the mask at once \
         */

/* Specialisation constants. A kernel ignores those that do not concern it. */
#define FOR_EACH_ATTENTION_CONSTANT(X)                                                        \
    X(0, THREADS)                                                                             \
    X(1, DK)                                                                                  \
    X(2, DV)                                                                                  \
    X(3, Q_TYPE) /* this and the next three are a qmat_type */                                \
    X(4, K_TYPE)                                                                              \
    X(5, V_TYPE)                                                                              \
    X(6, MASK_TYPE)                                                                           \
    X(7, ALIGNED)                                                                             \
    X(8, HEAD_GROUP)    /* query heads for each head of the cache */                          \
    X(9, PACKED_HEADS)  /* those of them that share a tile: all, or 1 */                      \
    X(10, BATCH_GROUP)  /* batches for each batch of the cache */                             \
    X(11, MASK_HEADS)   /* the period with which the mask repeats, or 0 if strides suffice */ \
    X(12, MASK_BATCHES) /* likewise */                                                        \
    X(13, SOFT_CAP)     /* the bits of a float */                                             \
    X(14, MAX_BIAS)     /* likewise */                                                        \
    X(15, TILE_Q)       /* rows of a workgroup; a row is one head of one query */             \
    X(16, TILE_DV)      /* its channels of the values */                                      \
    X(17, SUBTILE_Q)    /* rows of a thread or of a warp */                                   \
    X(18, BLOCK_KV)     /* keys that a warp takes at a time */                                \
    X(19, SUBGROUP)                                                                           \
    X(20, MMA_M)                                                                              \
    X(21, MMA_N)                                                                              \
    X(22, MMA_K)                                                                              \
    X(23, A_ORDER)

#endif
