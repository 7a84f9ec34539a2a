/* Nodes on the processor, written for clarity: each is a function that computes one row, and
 * node.c spreads the rows over the threads. Sums and transcendental functions are in f64. */
#ifndef CPU_NODE_H
#define CPU_NODE_H

#include "runtimes/cpu/memory.h"

/* A copy of a qmat_node_op. A source that is absent has a `size` of 0. */
struct cpu_node {
    enum qmat_opcode opcode;
    struct qmat_operand src[QMAT_MAX_SOURCES], dst, dst2;
    union {
        struct qmat_scale_params scale;
        struct qmat_activation_params activation;
        struct qmat_norm_params norm;
        struct qmat_rope_params rope;
        struct qmat_softmax_params softmax;
        struct qmat_reduce_params reduce;
        struct qmat_router_params router;
    } params;
};

struct cpu_index {
    uint64_t i1, i2, i3;
};

#define CPU_TEMPORARIES 3

/* Computes the row `at` of dst; for set_rows and norm_rope, of src[0]; and for a recurrence, of
 * dst2. Each temporary holds two such rows, or two of src[0]; for attention, or one of the mask. */
typedef void cpu_row_fn(const struct cpu_node *node, struct cpu_index at, float *const *temporary);

/* rows.c */
cpu_row_fn cpu_copy, cpu_get_rows, cpu_set_rows;
/* elementwise.c */
cpu_row_fn cpu_binary, cpu_add_id, cpu_scale, cpu_activation;
/* norm.c, rope.c */
cpu_row_fn cpu_norm, cpu_reduce, cpu_rope, cpu_norm_rope;
/* attention.c */
cpu_row_fn cpu_softmax, cpu_attention;
/* router.c */
cpu_row_fn cpu_top_k, cpu_router, cpu_weighted_sum;
/* ssm.c */
cpu_row_fn cpu_ssm_conv, cpu_recurrence;

/* The index of row `at.i1`, as in set_rows. A negative one comes out as too large. */
uint64_t cpu_row_index(const struct qmat_operand *indices, struct cpu_index at);

double cpu_sigmoid(double x);
double cpu_softplus(double x);

/* Row number `row`, counting through all dimensions. */
struct cpu_index cpu_index_of(const struct qmat_operand *tensor, uint64_t row);

/* The start of a row, which repeats where the tensor is shorter than `at`. */
char *cpu_repeated_row(const struct qmat_operand *tensor, struct cpu_index at);

/* Between `count` elements of a row, which start at `bytes`, and floats. */
void cpu_load(const struct qmat_operand *tensor, const char *bytes, size_t count, float *values);
void cpu_store(const struct qmat_operand *tensor, const float *values, size_t count, char *bytes);

/* The same for the whole of cpu_repeated_row(). */
void cpu_load_row(const struct qmat_operand *tensor, struct cpu_index at, float *values);
void cpu_store_row(const struct qmat_operand *tensor, struct cpu_index at, const float *values);

enum qmat_status cpu_record_node(const struct qmat_node_impl *impl, void *list,
                                 const struct qmat_node_op *op);
enum qmat_status cpu_offer_nodes(struct qmat_probe *probe);

#endif
