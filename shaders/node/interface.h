/* The specialisation constants of the node kernels. Both C and GLSL include this file. None is a
 * length or a stride, so a model needs few pipelines. */
#ifndef QMAT_NODE_INTERFACE_H
#define QMAT_NODE_INTERFACE_H

#define FOR_EACH_NODE_CONSTANT(X)                                                          \
    X(0, THREADS)                                                                          \
    X(1, DST_TYPE) /* an enum qmat_type */                                                 \
    X(2, SRC0_TYPE)                                                                        \
    X(3, SRC1_TYPE) /* or ABSENT */                                                        \
    X(4, SRC2_TYPE)                                                                        \
    X(5, OPCODE)       /* an enum qmat_opcode */                                           \
    X(6, VARIANT)      /* the op's own enum: an activation, a gating, rope's layout */     \
    X(7, ALIGNED)      /* floats can be accessed as vectors */                             \
    X(8, SPLAT)        /* one element of src[1] serves a whole vector */                   \
    X(9, UNROLL)       /* the quads of a row, or in rope the heads, that a thread holds */ \
    X(10, ROW_THREADS) /* the threads that share a row */                                  \
    X(11, CHUNKED)     /* a row is longer than its thread group can hold */                \
    X(12, SUBGROUP)    /* its size, or 0 if subgroups may not be full */

/* A kernel's own constants follow these. They hold lengths that a model never changes. */
#define MAX_NODE_CONSTANTS 21

#define ABSENT 0xffff

#endif
