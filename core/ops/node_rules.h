/* The table of nodes: each opcode's operands, parameters, shape rule and cost. */
#ifndef QMAT_NODE_RULES_H
#define QMAT_NODE_RULES_H

#include <qmat_plugin.h>

/* An operand's rule is a set of these, with at least one type. */
enum operand_rule {
    F32 = 1 << 0,
    HALVES = 1 << 1, /* f16 and bf16 */
    QUANTIZED = 1 << 2,
    I32 = 1 << 3,
    I64 = 1 << 4,
    OPTIONAL = 1 << 5,
    ANY_STRIDE = 1 << 6, /* the elements of a row need not be adjacent */
    IN_PLACE = 1 << 7,   /* the result may be this source */
    SLICED = 1 << 8,     /* dimension 1 counts tokens, along which a long op is sliced */
    IN_PLACE2 = 1 << 9,  /* the second result may be this source */
    SCATTERS = 1 << 10,  /* indices, that say where in the result the rows of src[0] go */
};

union node_params {
    struct qmat_scale_params scale;
    struct qmat_activation_params activation;
    struct qmat_norm_params norm;
    struct qmat_rope_params rope;
    struct qmat_softmax_params softmax;
    struct qmat_reduce_params reduce;
    struct qmat_router_params router;
};

struct node_rule {
    const char *name;
    unsigned dst, dst2, src[QMAT_MAX_SOURCES]; /* 0 for an operand that the op lacks */
    /* Takes in the host's parameters and fills in their defaults. NULL if there are none. */
    enum qmat_status (*import)(const void *from, union node_params *to);
    enum qmat_status (*check_shapes)(const struct qmat_node_op *op);
    /* In multiply-adds. NULL if it is that of a pass over src[0]. */
    double (*work)(const struct qmat_node_op *op);
};

#pragma GCC visibility push(hidden)

/* NULL for an unknown opcode. */
const struct node_rule *qmat_node_rule(enum qmat_opcode opcode);

/* The one operand_rule that a known type belongs to. */
unsigned qmat_type_class(enum qmat_type type);

double qmat_node_work(const struct qmat_node_op *op);

#pragma GCC visibility pop

#endif
