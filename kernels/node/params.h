/* The first argument of each node's kernel. This file is both C and OpenCL C, and follows
 * common/interface.h. */
#ifndef QMAT_KERNELS_NODE_PARAMS_H
#define QMAT_KERNELS_NODE_PARAMS_H

#define ABSENT 255 /* the type of an optional operand that is not there */

/* The offset and strides are in elements, or for a quantized type in 16-bit words. A dimension of
 * length 1 has the stride 0. */
struct tensor {
    struct wide offset;
    unsigned length[4], stride[4];
    unsigned type;
    unsigned aligned; /* rows are whole quads, each of which can be loaded at once */
};

/* The rows that a launch goes through, with `row_threads` consecutive threads for each. */
struct grid {
    unsigned first_group; /* workgroup offset, for a grid that takes several launches */
    unsigned length[3], rows, row_threads;
};

/* For get_rows and set_rows too. */
struct copy_params {
    struct grid grid;
    struct tensor dst, src, indices;
    unsigned opcode;
    unsigned width; /* elements per thread */
};

struct binary_params {
    struct grid grid;
    struct tensor dst, a, b, ids;
    unsigned opcode;
    float scale, bias;
};

struct activation {
    unsigned function;
    float low, high, limit, up_bias; /* the bounds are infinite where there are none */
};

struct activation_params {
    struct grid grid;
    struct tensor dst, x, up;
    struct activation activation;
};

struct weighted_sum_params {
    struct grid grid;
    struct tensor dst, x, weights, residual;
};

struct norm_params {
    struct grid grid;
    struct tensor dst, x, weight, bias;
    unsigned l2;
    float epsilon;
};

struct reduce_params {
    struct grid grid;
    struct tensor dst, x;
    unsigned reduction;
};

/* One for each pair of channels, computed by the host. */
struct rope_pair {
    float high, low; /* their sum is the frequency, in turns per position */
    unsigned section;
};

struct rotation {
    struct tensor positions, factors;
    unsigned pairs, neox;
    float magnitude;
};

struct rope_params {
    struct grid grid;
    struct tensor dst, x;
    struct rotation rotation;
    unsigned first_pair, heads_per_thread;
};

/* What turns scores into logits, in softmax and attention. */
struct logits {
    struct tensor mask, sinks;
    float scale, soft_cap;
    float alibi_step;     /* log2 of the ratio of two neighbouring heads' slopes */
    unsigned alibi_heads; /* the largest power of 2 up to the number of heads */
};

struct softmax_params {
    struct grid grid;
    struct tensor dst, x;
    struct logits logits;
};

/* top_k has no weights and no bias. */
struct router_params {
    struct grid grid;
    struct tensor ids, weights, x, bias;
    unsigned gating, normalize;
    float epsilon, min_sum, scale;
};

#define ATTENTION_KEY_THREADS 2 /* threads of the workgroup for each key of a tile */

struct attention_params {
    struct grid grid; /* for the merge; attention.cl reads only first_group */
    struct tensor dst, q, k, v;
    struct logits logits;
    unsigned group_heads; /* how many heads of queries a tile may mix */
    unsigned row_tiles, splits, split_keys;
};

#endif
