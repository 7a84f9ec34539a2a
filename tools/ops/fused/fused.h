/* Fused products in the harness. They have several weights and several results, so this folder has
 * its own problem, as the nodes do:
 *
 *   problem.c    a case's operands in host memory
 *   reference.c  their float64 results, and the error bound
 *   device.c     the operands on a device: records the op, times it, and verifies its results
 *   cases.c      the cases of `qmat check`
 *   run_case.c   the ways in which each is run
 *   workloads.c  the four fused products of a layer, for `qmat bench` */
#ifndef QMAT_TOOLS_FUSED_H
#define QMAT_TOOLS_FUSED_H

#include "tools/check/check.h"
#include "tools/cli/workload.h"

/* Zero leaves a step out. */
struct output_case {
    uint64_t m;
    bool other_type;                   /* the weights are not of the type under test */
    const struct qmat_type_info *type; /* if not NULL, that of the weights and the gate */
    bool bias;
    enum qmat_activation gate;
    bool gate_other_type, gate_bias;
    const struct qmat_rope_params *rope;
    uint64_t head_size;
    bool factors;
    bool residual;
    enum qmat_type y_type;
    bool cache; /* y has more rows, and indices choose among them */
    bool indices_i32;
    enum {
        Y_APART,
        Y_OVER_RESIDUAL,
        Y_OVER_X /* from its first byte on; m is at most k */
    } where;
};

struct fused_problem;

struct fused_case {
    uint64_t k;
    uint64_t n[8]; /* ends with 0; if it starts with 0, the usual batch sizes */
    bool x_f16;
    bool norm, no_norm_weight;
    float epsilon;
    bool outliers;                          /* in x: see harness/outliers.h */
    enum qmat_precision outliers_precision; /* which sets their size */
    enum qmat_type small_type;              /* of the norm's weight, the biases and the residual */
    struct placement at;                    /* of every tensor */
    struct output_case outputs[QMAT_MAX_FUSED_OUTPUTS];

    /* Changes the values, before they are rounded to their types. */
    void (*alter)(struct fused_problem *problem);
    double expect; /* if not 0, every element of the float64 result must be this */

    bool unfused;     /* it also runs as separate ops */
    bool independent; /* at precision exact, single tokens must give the same bits */
    bool splits;      /* a GPU must get the op in several submissions */
};

/* Dense, and absent if `values` is NULL. */
struct fused_tensor {
    enum qmat_type type;
    uint64_t length, rows;
    double *values; /* exactly what `bytes` stand for */
    void *bytes;
};

struct fused_tensor fused_tensor_random(enum qmat_type type, uint64_t length, uint64_t rows,
                                        double low, double high, uint64_t *random);
/* Sets the bytes, and rounds the values to what those hold. */
void fused_tensor_encode(struct fused_tensor *tensor);
/* An absent tensor stays so. */
enum qmat_status fused_tensor_upload(qmat_device *device, const struct fused_tensor *tensor,
                                     struct placement at, struct guarded_tensor *guarded);
void fused_tensor_free(struct fused_tensor *tensor);

enum fused_role {
    FUSED_Y, /* has the contents before the op: of a cache, or of a residual in place */
    FUSED_BIAS,
    FUSED_GATE_BIAS,
    FUSED_POSITIONS,
    FUSED_FACTORS,
    FUSED_RESIDUAL,
    FUSED_INDICES,
    FUSED_ROLES,
};

struct fused_problem {
    const struct fused_case *spec;
    uint64_t n;
    size_t count;
    struct fused_tensor x, norm_weight;
    struct output_problem {
        struct matrices w, gate; /* an absent gate has no blocks */
        struct fused_tensor tensors[FUSED_ROLES];
    } outputs[QMAT_MAX_FUSED_OUTPUTS];
};

extern const struct op fused_mul_mat_op;

/* problem.c. The same arguments always give the same problem. `spec` must outlive it. */
struct fused_problem fused_problem_make(const struct fused_case *spec, enum qmat_type type,
                                        uint64_t n);
void fused_problem_free(struct fused_problem *problem);
uint64_t fused_weight_bytes(const struct fused_problem *problem);
double fused_flops(const struct fused_problem *problem);

/* reference.c */

#define MAX_SLOPE 1.13 /* of any activation */
double fused_activate(enum qmat_activation function, double x);

struct fused_reference {
    const struct fused_problem *problem;
    uint64_t token_count; /* of the sample */
    uint64_t *tokens;
    struct output_reference {
        double *values; /* m for each sampled token */
        /* For each of them, the 2-norms that the products' bound and the nodes' bounds multiply. */
        double *product_norms, *term_norms;
    } outputs[QMAT_MAX_FUSED_OUTPUTS];
};

/* For a sample of the tokens that takes about `budget` multiply-adds, with the first and last. */
struct fused_reference fused_reference_make(const struct fused_problem *problem, uint64_t budget);
void fused_reference_free(struct fused_reference *reference);

struct fused_verdict {
    double error;  /* the largest of a token, on the scale of a product's bound */
    char *failure; /* in words, for the caller to free(); NULL if the results are right */
};

/* Adds to the verdict one output's dense `y`, decoded. */
void fused_compare(const struct fused_reference *reference, size_t output,
                   enum qmat_precision precision, const float *y, struct fused_verdict *verdict);

/* device.c */

struct fused_device;

/* With that many copies of the weights. Call fused_device_free() even after a failure. */
enum qmat_status fused_device_create(qmat_device *device, const struct fused_reference *reference,
                                     enum qmat_precision strictest, size_t copies,
                                     struct fused_device **made);
void fused_device_free(struct fused_device *it);
const char *fused_device_plugin(const struct fused_device *it);

/* Runs the problem as ops of up to `tokens` tokens. A wrong result does not make this call fail. If
 * `digest` is not NULL, it gets that of the results' bits. */
enum qmat_status fused_device_verify(struct fused_device *it, enum qmat_precision precision,
                                     uint64_t tokens, struct fused_verdict *verdict,
                                     uint64_t *digest);

/* Gives the time of one op by the method of harness/timing.h, and verifies the timed run. */
enum qmat_status fused_device_time(struct fused_device *it, enum qmat_precision precision,
                                   double warmup, double *us, struct fused_verdict *verdict);

/* The steps of that, for a list of the caller's: records `ops` ops on successive copies of the
 * weights; resets the results before a run; and judges them after it. */
enum qmat_status fused_device_record(struct fused_device *it, qmat_list *list,
                                     enum qmat_precision precision, size_t ops);
enum qmat_status fused_device_reset(const struct fused_device *it);
enum qmat_status fused_device_judge(const struct fused_device *it, struct fused_verdict *verdict);

/* cases.c */
bool fused_is_offered(qmat_device *device);

/* workloads.c */
void fused_read_options(const struct arguments *arguments, struct workload *workload);
/* Also gives the case's name, which is static. */
struct fused_case fused_workload_case(struct workload_shape shape, const char **name);

#endif
