/* What the shaders and the C code that launches them agree on. Both languages include this file. */
#ifndef QMAT_SHADERS_INTERFACE_H
#define QMAT_SHADERS_INTERFACE_H

/* The push constants of every kernel. */
struct Arguments {
    uint64_t w, x, y, ids; /* device addresses */
    uint64_t codebook, scratch;
    uint64_t w_stride2, w_stride3; /* in bytes */
    uint32_t w_stride1;            /* likewise, between bands, or between rows of a plain tensor */
    uint32_t m, n, k;
    uint32_t x_stride[3], y_stride[3]; /* in elements */
    uint32_t batch2, batch3;
    uint32_t repeat2, repeat3; /* batches that share a matrix */
    uint32_t experts;
    uint32_t tiles; /* along n: groups of up to TILE_N tokens that use one matrix */
};

/* mul_mat_id is treated as a batched product with n = 1: batch2 is the experts used per token,
 * batch3 the tokens, repeat2 the columns of x per token, and repeat3 the stride of the ids. */
#define BATCH_NONE 0
#define BATCH_STRIDED 1
#define BATCH_EXPERTS 2

/* How the weights lie in memory. */
#define STORED_TILED 0
#define STORED_WHOLE_STEPS 1 /* tiled, and k is a multiple of STEP_WEIGHTS */
#define STORED_PLAIN 2
#define STORED_PLAIN_ALIGNED 3 /* rows start and end at multiples of 16 bytes */

/* What the SIMT kernels multiply. */
#define ARITHMETIC_F32 0
#define ARITHMETIC_F16 1
#define ARITHMETIC_INT16 2 /* mat-vec only */

/* The warp schedulers of an SM. */
#define SCHEDULERS 4

/* With LONG_ROWS, a warp of the mat-vec kernel adds up this many steps at a time. */
#define LONG_SUM_STEPS 64

/* The tiled packing: see format/records.glsl. */
#define UNIT_WEIGHTS 32
#define STEP_WEIGHTS 128
#define PANEL_ROWS 16
#define BAND_ROWS 64
#define TERNARY_WORDS 13
#define HALF_HEADROOM 14 /* scaled for the tensor cores, magnitudes are below 2^14 */

/* The size of a ColumnInfo: see common/scratch.glsl. */
#define COLUMN_BYTES 16

/* Specialisation constants. A kernel ignores those that do not concern it. */
#define FOR_EACH_CONSTANT(X)                                                                \
    X(0, THREADS)                                                                           \
    /* The op */                                                                            \
    X(1, BATCH)                                                                             \
    X(2, STORED)                                                                            \
    X(3, X_HALF)    /* x is f16 */                                                          \
    X(4, X_ALIGNED) /* x can be read four elements at a time */                             \
    /* The format, as in struct qmat_format */                                              \
    X(5, FAMILY)                                                                            \
    X(6, IS_BF16)                                                                           \
    X(7, CODE_BITS)                                                                         \
    X(8, ZERO)                                                                              \
    X(9, GRID_WIDTH)                                                                        \
    X(10, SIGN_BITS)                                                                        \
    X(11, NUDGE_WEIGHTS)                                                                    \
    X(12, GROUP_WEIGHTS)                                                                    \
    X(13, SCALE_KIND)                                                                       \
    X(14, SCALE_BITS)                                                                       \
    X(15, SCALE_STEP) /* the bits of a float */                                             \
    X(16, SCALE_BASE) /* likewise */                                                        \
    X(17, HALVES)                                                                           \
    X(18, MIN_BITS)                                                                         \
    /* Its records, as in struct tiling */                                                  \
    X(19, LOW_BITS)                                                                         \
    X(20, ROW_WORDS)                                                                        \
    X(21, EXTRA_BYTES)                                                                      \
    X(22, NUDGES_AT)                                                                        \
    X(23, SCALES_AT)                                                                        \
    X(24, MINS_AT)                                                                          \
    X(25, BLOCK_UNITS)                                                                      \
    X(26, BLOCK_ENTRY_BYTES)                                                                \
    X(27, CODEBOOK_ENTRIES)                                                                 \
    X(28, CODEBOOK_COPIES) /* in shared memory; with 0 it is read from global memory */     \
    /* The work decomposition, as in struct plan; each kernel's header has the details */   \
    X(29, TILE_M)                                                                           \
    X(30, TILE_N)                                                                           \
    X(31, SUBTILE_M) /* the warp tile, or the thread tile in simt/mul_mat.comp */           \
    X(32, SUBTILE_N)                                                                        \
    X(33, SPLITS) /* split-k: workgroups along k */                                         \
    X(34, W_PREFETCH)                                                                       \
    X(35, X_PREFETCH)                                                                       \
    X(36, STAGE_UNITS)                                                                      \
    X(37, WARP_THREADS_M)                                                                   \
    X(38, SCALE_CACHE)                                                                      \
    X(39, SUBGROUP) /* its size, or 0 if subgroups may not be full */                       \
    X(40, MMA_M)                                                                            \
    X(41, MMA_N)                                                                            \
    X(42, MMA_K)                                                                            \
    X(43, A_ORDER)                                                                          \
    X(44, EXPERTS) /* the most that route.comp has counters for */                          \
    X(45, X_PARTS) /* separately scaled parts of a token: see to_halves.comp */             \
    X(46, QUARTERS)                                                                         \
    X(47, NARROW_N)                                                                         \
    X(48, LONG_ROWS)                                                                        \
    /* Fused products: see fused/interface.h */                                             \
    X(49, NORM)                                                                             \
    X(50, EPILOGUE)                                                                         \
    X(51, Y_TYPE) /* a byte for each output of the dispatch */                              \
    X(52, ACTIVATION)                                                                       \
    X(53, PAIR_RUN)       /* see fused/paired_tile.glsl */                                  \
    X(54, MERGED_OUTPUTS) /* beyond the first */                                            \
    X(55, ROPE_OUTPUTS)   /* a bit for each */                                              \
    X(56, TERMS)          /* the experts of a token, where the pass sums over them; or 0 */ \
    X(57, QUAD_STORES)    /* see coopmat1/epilogue.glsl */                                  \
    X(58, RANKED_LOGITS)  /* see fused/rank.glsl */                                         \
    X(59, TAIL_TILES)     /* see simt/warp_grid.glsl */

#endif
