/* Nodes in the harness: the descriptor of an opcode, a test case, and a problem in host memory.
 *
 * Where a product has weights and an f32 result, a node has up to seven sources, and one or two
 * results of any type. Its `struct op` therefore points to a `struct node_op`, and this folder's
 * shared code does the rest: run_case.c checks it, and node_profiler.c times it. */
#ifndef QMAT_TOOLS_NODE_H
#define QMAT_TOOLS_NODE_H

#include "tools/check/check.h"

/* Operands are numbered: the sources as in qmat_node.src, then the results. */
enum {
    DST = 7,
    DST2,
    OPERANDS
};
#define OPERAND(index) (1U << (index))
#define EVERY_OPERAND (OPERAND(OPERANDS) - 1)

struct node_problem;

enum mask_kind {
    MASK_CAUSAL,    /* the queries are the last n of the keys */
    MASK_SLIDING,   /* causal, within a window */
    MASK_OPEN,      /* all zeros */
    MASK_SCATTERED, /* random biases, and a third of them -infinity */
};

#define MAX_SWEEP 16

/* A test case. Zero gives the default. Each combination of the lists, which end with 0, is run. */
struct node_case {
    uint64_t d[MAX_SWEEP];       /* the length of a row, rounded up to whole blocks */
    uint64_t n[MAX_SWEEP];       /* tokens */
    uint64_t kv[MAX_SWEEP];      /* keys; the rows of a table; the k of top-k; a state's row */
    uint64_t heads[MAX_SWEEP];   /* the dimension after the tokens; for rope, the one before */
    uint64_t variant[MAX_SWEEP]; /* the op's enum; 1 + a rope layout; a convolution's taps */
    uint64_t batch;              /* the last dimension */
    uint64_t kv_heads, kv_batch, dv;
    /* The shape of the source that repeats (an addend, a weight, indices or a mask), or of a copy's
     * result. A 0 keeps that dimension's usual length. */
    uint64_t other[QMAT_MAX_DIMS];

    /* Sets of operands. */
    unsigned typed;          /* have the type under test; the others have their usual one */
    unsigned f32, f16, bf16; /* have this type, whatever is under test */
    unsigned i32, i64;       /* likewise */
    unsigned with, without;  /* optional sources to add and to leave out */
    unsigned in_place;       /* the one source that is also the result, or the second of two */
    struct placement at[OPERANDS];

    const void *params; /* the opcode's struct */
    float magnitude;    /* of src[0] */
    enum mask_kind mask;
    uint64_t window; /* of a sliding mask */
    uint64_t unused; /* keys at the end of the cache that no query sees; more in later sequences */

    /* Changes the values of the sources, before they are rounded to their types. */
    void (*alter)(struct node_problem *problem);
    /* Literal values, which take the place of the float64 reference. */
    double (*expect)(const struct node_problem *problem, uint64_t row, uint64_t element);

    bool twice;       /* a second run must give the same bits */
    bool independent; /* at precision exact, fewer tokens at a time must give the same bits */
    bool splits;      /* a GPU must get the op in several submissions */
};

/* In a row of a table of cases. */
#define NODE(...) .params = (&(const struct node_case){__VA_ARGS__})
#define ALL_AT(...) .at = {[0 ... DST2] = {__VA_ARGS__}}

/* One combination of a case's lists. */
struct node_size {
    enum qmat_type type;
    uint64_t d, n, kv, heads, variant;
};

#define NO_TOKENS QMAT_MAX_DIMS

/* Dense, in host memory. An absent source is all zeros. */
struct host_tensor {
    enum qmat_type type;
    uint64_t shape[QMAT_MAX_DIMS];
    unsigned token_dim; /* or NO_TOKENS */
    float *values;      /* exactly what `bytes` stand for; or instead: */
    int64_t *integers;
    void *bytes;
};

struct node_problem {
    const struct node_op *op;
    const struct node_case *spec;
    struct node_size size;
    uint64_t batch;
    uint64_t random;                       /* the generator's state */
    struct host_tensor operands[OPERANDS]; /* the result has contents only if the op scatters */
    union {
        size_t size; /* 0 if the op has none */
        struct qmat_scale_params scale;
        struct qmat_activation_params activation;
        struct qmat_norm_params norm;
        struct qmat_rope_params rope;
        struct qmat_softmax_params softmax;
        struct qmat_reduce_params reduce;
        struct qmat_router_params router;
    } params;
};

#define NO_ROW UINT64_MAX

/* One row of the float64 result. */
struct reference_row {
    uint64_t index; /* among the result's rows; an op that scatters changes it, maybe to NO_ROW */
    double *values;
    double *terms; /* the values again, with each term's absolute value */
    double growth; /* S, where the bound is a multiple of 1 + S */
    bool spoiled;  /* it depends on NaN or infinity, and may hold anything */
};

/* The defaults of `qmat bench`, as its options would give them. NULL: the op has no such length. */
struct node_lengths {
    const char *d, *kv, *heads, *kv_heads;
};

struct node_op {
    enum qmat_opcode opcode;
    unsigned typed;    /* the operands that have the type under test, unless a case says which */
    unsigned optional; /* the sources that are absent unless a case asks for them */
    unsigned resident; /* the sources that a model reads from memory, and not from a cache */
    bool takes_blocks; /* the type under test may be quantized */
    bool f32_only;
    bool scatters; /* row i of src[0] goes to some row of the result, and the others stay */

    /* Adds the operands with node_add(), and sets the parameters unless the case has given them. */
    void (*make)(struct node_problem *problem);
    /* Computes row->index of the result. All else in `row` starts at zero. */
    void (*reference)(const struct node_problem *problem, struct reference_row *row);
    /* Or, for an op with two results, all the rows of both at once. */
    void (*solve)(const struct node_problem *problem, struct reference_row *rows,
                  struct reference_row *rows2);
    double error;       /* the bound of qmat.h; 0 for an op that is exact */
    double exact_error; /* the bound at precision exact, if precisions differ */

    /* For `qmat bench` and `qmat info`: the op as a model uses it. */
    struct node_case typical;
    struct node_lengths on_gpu, on_processor;
    double (*flops)(const struct node_problem *problem);   /* NULL: one for each result */
    uint64_t (*bytes)(const struct node_problem *problem); /* NULL: those of all operands */
};

/* The `struct op` of a node. The last arguments are its tables of cases. */
#define NODE_OP(op_name, descriptor, ...)                                    \
    {                                                                        \
        .name = (op_name), .node = (descriptor),                             \
        .test_tables = (const struct test_case *const[]){__VA_ARGS__, NULL}, \
        .run_test_case = node_case_run, .read_options = node_read_options    \
    }

extern const struct op copy_op, get_rows_op, set_rows_op, add_op, mul_op, scale_op, activation_op,
    glu_op, rms_norm_op, layer_norm_op, rope_op, softmax_op, attention_op, sub_op, div_op,
    add_id_op, l2_norm_op, reduce_op, top_k_op, router_op, ssm_conv_op, ssm_scan_op,
    gated_delta_net_op, weighted_sum_op, norm_rope_op;

/* From common_cases.c: for the ops on rows of any length, and for those of them that compute. */
extern const struct test_case layout_cases[], arithmetic_cases[];
extern const struct device_limit few_node_workgroups;

void node_case_run(struct check *check, const void *params);
/* A `run` for a case: with no tokens, the op must succeed and touch nothing. */
void node_no_rows(struct check *check, const void *params);
void node_read_options(const struct arguments *arguments, struct workload *workload);

/* problem.c */

/* The same arguments always give the same problem. `spec` must outlive it. */
struct node_problem node_problem_make(const struct node_op *op, const struct node_case *spec,
                                      struct node_size size);
/* A small one, of the op's typical case. */
struct node_problem node_problem_typical(const struct node_op *op, enum qmat_type type, uint64_t n);
void node_problem_free(struct node_problem *problem);

/* Whether `type` can be the op's type under test. */
bool node_takes_type(const struct node_op *op, enum qmat_type type);

#define SHAPE_OF(...) ((const uint64_t[QMAT_MAX_DIMS]){__VA_ARGS__})

/* For an op's `make`. A source gets bell-shaped random values, or zeros if it holds integers. NULL
 * for a source that the case leaves out. */
struct host_tensor *node_add(struct node_problem *problem, unsigned operand, enum qmat_type usual,
                             const uint64_t shape[QMAT_MAX_DIMS], unsigned token_dim);
/* Likewise, with the lengths that the case's `other` gives in place of those of `shape`. */
struct host_tensor *node_add_other(struct node_problem *problem, unsigned operand,
                                   enum qmat_type usual, const uint64_t shape[QMAT_MAX_DIMS],
                                   unsigned token_dim);
/* Adds src[0] and the result, both [d, n, heads, batch]. */
void node_add_rows(struct node_problem *problem);

/* A source, or NULL if it is absent. */
const struct host_tensor *node_source(const struct node_problem *problem, unsigned index);

bool node_has_dst2(const struct node_problem *problem);

/* Sets every value of a source. */
void node_fill(struct node_problem *problem, unsigned operand, float value);

/* The indices of a row along dimensions 1, 2 and 3. */
struct row_place {
    uint64_t i1, i2, i3;
};

struct row_place row_place_of(const struct host_tensor *tensor, uint64_t row);

/* The values of a row, whose indices are taken modulo the tensor's lengths. */
float *row_at(const struct host_tensor *tensor, struct row_place place);

double element_at(const struct host_tensor *tensor, uint64_t index);

/* Sets the values or integers from the bytes. */
void host_tensor_decode(struct host_tensor *tensor);
uint64_t host_tensor_bytes(const struct host_tensor *tensor);
void host_tensor_free(struct host_tensor *tensor);

#endif
