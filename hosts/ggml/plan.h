/* A plan is a graph in qmat's terms: a sequence of steps, each of which is one call that records.
 *
 * supports_op lowers a node into a dry plan, which checks the steps and keeps none, so that what is
 * accepted and what is computed cannot drift apart. A function that lowers returns NULL, or why the
 * device cannot run the node. That text is valid until the next call into qmat. */
#ifndef PLAN_H
#define PLAN_H

#include "store.h"

enum {
    STEP_SOURCES = 7,
};

enum step_kind {
    STEP_NODE,
    /* The sources are w, unless there are weights, and x. With a dst2, w is packed there first. */
    STEP_MUL_MAT,
    STEP_MUL_MAT_ID, /* likewise, and then the ids */
    STEP_FALLBACK,   /* ggml's CPU back end computes the nodes */
    /* A fused product, which is one call together with the steps of its outputs. They follow it. */
    STEP_FUSED,
    STEP_FUSED_OUTPUT,
    STEP_EXPERTS, /* its `weights` are up */
};

/* The sources of STEP_FUSED, and those of STEP_FUSED_OUTPUT, which never has a gate and rope. */
enum {
    FUSED_X = 0,
    FUSED_NORM_WEIGHT = 1,

    FUSED_BIAS = 0,
    FUSED_GATE_BIAS = 1,
    FUSED_POSITIONS = 1,
    FUSED_FACTORS = 2,
    FUSED_RESIDUAL = 3,
    FUSED_INDICES = 4,
};

enum {
    EXPERTS_X,
    EXPERTS_IDS,
    EXPERTS_ROUTER_WEIGHTS,
    EXPERTS_RESIDUAL,
    EXPERTS_BIASES, /* of gate, up and down */
};

/* It is zero wherever unused, padding included: plans with equal bytes record equal lists. */
struct step {
    enum step_kind kind;
    enum qmat_opcode opcode;
    enum qmat_precision precision;
    int first_node, end_node; /* those of the graph that it helps to compute */
    int outputs;              /* of STEP_FUSED */
    const qmat_weights *weights;
    const qmat_weights *gate, *down;
    uint64_t head_size; /* of STEP_FUSED_OUTPUT; 0 without rope */
    union {
        size_t size; /* 0 for none */
        struct qmat_scale_params scale;
        struct qmat_activation_params activation;
        struct qmat_norm_params norm;
        struct qmat_rope_params rope;
        struct qmat_softmax_params softmax;
        struct qmat_reduce_params reduce;
        struct qmat_router_params router;
    } params;
    /* An absent operand has size 0. One with no buffer is in the stream's temporary buffer. */
    struct qmat_tensor dst, dst2, src[STEP_SOURCES];
};

struct plan {
    struct adapter *adapter;
    bool dry;
    bool failed; /* for a reason that has been logged, and that the CPU would not cure */
    struct step *steps;
    size_t step_count;
    struct store **stores; /* all that it touches */
    size_t store_count;
    uint64_t temporary_bytes; /* the most that any node takes */
    uint64_t temporary_used;  /* by the node in hand */
};

/* plan.c */

/* Why the device cannot run the node, or NULL. It needs no lock. */
const char *why_unsupported(struct adapter *adapter, const struct ggml_tensor *node);

/* Fills an empty plan. The caller holds the lock, and frees the plan even after a failure. */
bool plan_graph(struct plan *plan, const struct ggml_cgraph *graph);
void plan_free(struct plan *plan);

bool is_among(struct ggml_tensor *const *nodes, int count, const struct ggml_tensor *tensor);

/* Whether `length` nodes from `index` on can run as one that writes only `result` and `other`,
 * which may be NULL: no later node, and no caller, sees any other of their values. */
bool has_only_results(const struct ggml_cgraph *graph, int index, int length,
                      const struct ggml_tensor *result, const struct ggml_tensor *other);

/* A stage is a run of steps that may overlap, by the rule of qmat's lists. A barrier follows each.
 * This gives the step after the stage that starts at `first`. */
size_t stage_end(const struct plan *plan, size_t first);

/* steps.c */

/* Returns from a function that lowers, if `call` declines. */
#define LOWER(call)                \
    do {                           \
        const char *why_ = (call); \
        if (why_)                  \
            return why_;           \
    } while (0)

void init_step(struct step *step, enum step_kind kind, enum qmat_opcode opcode);
void add_step(struct plan *plan, const struct step *step);
void add_store(struct plan *plan, struct store *store);

/* A NULL `tensor` leaves the operand absent. */
const char *take_source(struct plan *plan, const struct ggml_tensor *tensor,
                        struct qmat_tensor *operand);
const char *take_result(struct plan *plan, const struct ggml_tensor *node,
                        struct qmat_tensor *operand);

static inline const struct qmat_tensor *if_present(const struct qmat_tensor *operand)
{
    return operand->size ? operand : NULL;
}

uint64_t extent_of(const struct qmat_tensor *operand);
bool operands_overlap(const struct qmat_tensor *a, const struct qmat_tensor *b);
bool step_writes(const struct step *step, const struct qmat_tensor *operand);
bool has_dense_rows(const struct qmat_tensor *operand);

/* Makes the operand a new contiguous temporary, of the same type and shape. */
const char *make_temporary(struct plan *plan, struct qmat_tensor *operand);

/* Copies the operand to a contiguous temporary of `type`, which then stands in for it. */
const char *move_to_temporary(struct plan *plan, struct qmat_tensor *operand, enum qmat_type type);

/* The node that a step of kind STEP_NODE stands for. It points into the step. */
struct qmat_node node_of(const struct step *step);

/* Adds a node if qmat takes it as it is. */
const char *try_node(struct plan *plan, const struct step *step);

/* Adds a node, after copies of any sources that qmat cannot read where they are. */
const char *add_node(struct plan *plan, struct step *step);

/* For fusion. Takes back what a node was lowered to, from step `first` on, and `why` it was not.
 * True if that is a single step. */
bool take_back(struct plan *plan, size_t first, const char *why, struct step *step);
bool lower_alone(struct plan *plan, const struct ggml_tensor *node, struct step *step);

/* nodes.c */

const char *lower_node(struct plan *plan, const struct ggml_tensor *node);

/* Lowers a norm with the MUL, and the ADD unless it is NULL, that are its only readers. */
const char *lower_fused_norm(struct plan *plan, const struct ggml_tensor *norm,
                             const struct ggml_tensor *mul, const struct ggml_tensor *add);

/* router.c */

/* How many of the `count` nodes, from the first on, are the router of a mixture of experts; or 0.
 * `logits`, unless NULL, gets its source. */
int router_length(struct ggml_tensor *const *nodes, int count, struct ggml_tensor **logits);

/* How many nodes from `index` on were lowered as one router; or 0. */
int fuse_router(struct plan *plan, const struct ggml_cgraph *graph, int index);

/* expert_sum.c */

/* How many of the `count` nodes, from the first on, sum a token's experts; or 0. */
int expert_sum_length(struct ggml_tensor *const *nodes, int count);

/* How many nodes from `index` on were lowered as one such sum; or 0. */
int fuse_expert_sum(struct plan *plan, const struct ggml_cgraph *graph, int index);

/* experts.c: likewise, for the experts' products together with that sum. */

int experts_length(struct ggml_tensor *const *nodes, int count);
int fuse_experts(struct plan *plan, const struct ggml_cgraph *graph, int index);

/* The op that a step of kind STEP_EXPERTS stands for. It points into the step. */
struct qmat_experts experts_of(const struct step *step);

/* norm_rope.c: likewise, for the norm and rope of each head, and the write to a cache. */

int norm_rope_length(struct ggml_tensor *const *nodes, int count);
int fuse_norm_rope(struct plan *plan, const struct ggml_cgraph *graph, int index);

/* fuse.c */

/* How many nodes from `index` on were lowered as one fused product; or 0. */
int fuse_products(struct plan *plan, const struct ggml_cgraph *graph, int index);

struct fused_call {
    struct qmat_fused_mul_mat op;
    struct qmat_fused_output outputs[QMAT_MAX_FUSED_OUTPUTS];
};

/* The op that a step of kind STEP_FUSED stands for. It is in `call`, and points into the steps. */
const struct qmat_fused_mul_mat *fused_of(const struct step *head, struct fused_call *call);

/* products.c */

const char *lower_product(struct plan *plan, const struct ggml_tensor *node);

/* False if the product can take `w` as a plain tensor. */
bool needs_packing(const struct adapter *adapter, const struct ggml_tensor *w,
                   const struct step *step);

/* offload.c */

/* Whether a node's batch is large enough to pay for uploading its weights. It needs no lock. */
bool is_worth_offloading(const struct adapter *adapter, const struct ggml_tensor *node);

/* Has the step pack `w` on every run, if it is in host memory or the compute buffer. */
bool take_offloaded(struct plan *plan, const struct ggml_tensor *w, struct step *step);

static inline bool packs_first(const struct step *step)
{
    return step->kind != STEP_NODE && step->dst2.size;
}

/* The first half of such a step. The caller owns `*weights`, even after a failure. */
enum qmat_status record_packing(const struct adapter *adapter, qmat_list *list,
                                const struct step *step, qmat_weights **weights);

#endif
