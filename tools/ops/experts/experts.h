/* The experts of a layer in the harness, built from the parts of ../fused/:
 *
 *   problem.c  a case's operands in host memory, their float64 results, and the error bound
 *   device.c   the operands on a device: records the op, times it, and verifies its result
 *   cases.c    the cases of `qmat check`, and the options of `qmat bench` */
#ifndef QMAT_TOOLS_EXPERTS_H
#define QMAT_TOOLS_EXPERTS_H

#include "tools/ops/fused/fused.h"

struct experts_problem;

struct experts_case {
    uint64_t k, hidden, m, experts, used;
    uint64_t n[4];                            /* ends with 0 */
    struct qmat_activation_params activation; /* 0 for SiLU */
    bool gate_other_type, down_other_type;    /* they are not of the type under test */
    bool biases, residual;
    bool routed; /* a router node, just before the op, writes its ids */
    enum qmat_type x_type, y_type, bias_type;
    enum {
        RESULT_APART,
        RESULT_OVER_RESIDUAL,
        RESULT_OVER_X /* from its first byte on; m is at most k */
    } where;
    struct placement at; /* of every tensor but the biases */

    /* Changes the values, before they are rounded to their types. */
    void (*alter)(struct experts_problem *problem);

    bool unfused;     /* it also runs as separate ops */
    bool independent; /* at precision exact, single tokens must give the same bits */
    bool splits;      /* a GPU must get the op in several submissions */
};

enum {
    EXPERTS_GATE,
    EXPERTS_UP,
    EXPERTS_DOWN,
    EXPERTS_MATRICES,

    /* The tensors: the biases of those three, and then what has a row for each token. */
    EXPERTS_X = EXPERTS_MATRICES,
    EXPERTS_LOGITS,
    EXPERTS_GATING, /* the router's weights, which the op does not use */
    EXPERTS_IDS,
    EXPERTS_ROUTER_WEIGHTS,
    EXPERTS_RESIDUAL,
    EXPERTS_Y,
    EXPERTS_TENSORS,
};

struct experts_problem {
    const struct experts_case *spec;
    uint64_t n;
    struct matrices w[EXPERTS_MATRICES];
    struct fused_tensor tensors[EXPERTS_TENSORS];

    /* The reference, for a sample of the tokens. */
    uint64_t token_count;
    uint64_t *tokens;
    double *values; /* m for each */
    /* For each, the 2-norms that the products' bound and the nodes' bounds multiply. */
    double *product_norms, *term_norms;
};

extern const struct op experts_op;

/* problem.c. The reference takes about `budget` multiply-adds. `spec` must outlive the problem. */
struct experts_problem experts_problem_make(const struct experts_case *spec, enum qmat_type type,
                                            uint64_t n, uint64_t budget);
void experts_problem_free(struct experts_problem *problem);
double experts_flops(const struct experts_problem *problem);
/* Of the experts that some token uses. */
uint64_t experts_weight_bytes(const struct experts_problem *problem);
struct fused_verdict experts_compare(const struct experts_problem *problem,
                                     enum qmat_precision precision, const float *y);

/* device.c: as the functions of fused_device. */

struct experts_device;

enum qmat_status experts_device_create(qmat_device *device, const struct experts_problem *problem,
                                       enum qmat_precision strictest, size_t copies,
                                       struct experts_device **made);
void experts_device_free(struct experts_device *it);
const char *experts_device_plugin(const struct experts_device *it);
enum qmat_status experts_device_verify(struct experts_device *it, enum qmat_precision precision,
                                       uint64_t tokens, struct fused_verdict *verdict,
                                       uint64_t *digest);
enum qmat_status experts_device_time(struct experts_device *it, enum qmat_precision precision,
                                     double warmup, double *us, struct fused_verdict *verdict);

/* cases.c */
struct experts_case experts_workload_case(const struct workload *workload,
                                          struct workload_shape shape);

#endif
