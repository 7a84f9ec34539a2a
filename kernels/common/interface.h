/* What the host and the kernels agree on. This file is both C and OpenCL C. */
#ifndef QMAT_KERNELS_INTERFACE_H
#define QMAT_KERNELS_INTERFACE_H

#define UNIT_WEIGHTS 32   /* a unit: consecutive weights of a row that are decoded together */
#define UNIT_QUADS 8      /* a quad is four consecutive weights or activations */
#define BAND_ROWS 32      /* rows that are interleaved in memory: see format/planes.cl */
#define CODEBOOK_ZERO 128 /* bias that makes a codebook's values unsigned */
#define TERNARY_WORDS 13  /* 32-bit words of codes in a ternary block */

/* How a tile finds its tokens and its matrix. */
#define ROUTE_BY_BATCH 0
#define ROUTE_BY_ID 1    /* each token is a tile, and looks up its own expert */
#define ROUTE_BY_TABLE 2 /* route.cl has sorted the tokens by expert */

#define ROUTE_WORDS 3 /* per tile in that table: expert, first position, token count */

/* Adreno compilers have got 64-bit offsets wrong, so kernels read `high` only if they must. */
struct wide {
    unsigned low, high;
};

/* In elements; for packed weights, in texels. The strides are those of dimensions 1 to 3. */
struct view {
    struct wide offset, stride[3];
};

/* The first argument of every kernel. A token is a column of y, numbered through dimensions 1 to
 * 3. For mul_mat_id, each expert that an input token uses thus counts as a token of its own. */
struct params {
    struct view w, x, y, ids;
    unsigned k, m, tokens;
    unsigned y_length1, y_length2, x_length1;
    unsigned tails_at, halves_at; /* where these planes start in a row, in words */

    unsigned routing, tiles, experts;
    /* How many consecutive tokens use the same matrix, and how many tiles they fill. With
     * ROUTE_BY_TABLE, run_length is the maximum number of tokens in a tile. */
    unsigned run_length, tiles_per_matrix;
    unsigned w_length2, w_repeats3;

    unsigned tile_m;
    unsigned x_scales_at; /* where to_image.cl puts per-token scales in scratch, in words */
    unsigned first_group; /* workgroup offset, for a grid that takes several launches */
};

#endif
