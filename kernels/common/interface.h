/* What the host and the kernels agree on. This file is both C and OpenCL C. */
#ifndef QMAT_KERNELS_INTERFACE_H
#define QMAT_KERNELS_INTERFACE_H

#define UNIT_WEIGHTS 32 /* consecutive weights of a row, which are decoded together */
#define UNIT_QUADS 8    /* a quad is four of them */
#define BAND_ROWS 32
#define CODEBOOK_ZERO 128 /* is added to the values in a codebook */
#define TERNARY_WORDS 13  /* of codes in a block */

/* How a tile finds its vectors and its matrix. */
#define ROUTE_BY_BATCH 0
#define ROUTE_BY_ID 1    /* each vector is a tile, and looks up its own expert */
#define ROUTE_BY_TABLE 2 /* route.cl has sorted the vectors by expert */

#define ROUTE_WORDS 3 /* of a tile in that table: its expert, first place and length */

/* Adreno compilers have got 64-bit offsets wrong, so kernels read `high` only if they must. */
struct wide {
    unsigned low, high;
};

/* In elements; for packed weights, in texels. The strides are those of dimensions 1 to 3. */
struct view {
    struct wide offset, stride[3];
};

/* The first argument of every kernel. Vectors are numbered through dimensions 1 to 3 of y. */
struct params {
    struct view w, x, y, ids;
    unsigned k, m, vectors;
    unsigned y_length1, y_length2, x_length1;
    unsigned tails_at, halves_at; /* the words of a row at which these planes start */

    unsigned routing, tiles, experts;
    /* Consecutive vectors that share a matrix, and the tiles that they fill. With experts, the
     * most vectors in a tile. */
    unsigned run, run_tiles;
    unsigned w_length2, w_repeats3;

    unsigned tile_m;
    unsigned gains_at;    /* the word of the scratch buffer at which to_image.cl writes */
    unsigned first_group; /* of this launch */
};

#endif
