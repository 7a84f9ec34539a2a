/* Lowers MUL_MAT and MUL_MAT_ID. A left operand that stays as it is gets packed, and offload.c
 * packs those that come from host memory. Any other, such as the KV cache, is multiplied as a plain
 * tensor, after a copy to floats if it is quantized. */
#include "core/common/names.h"
#include "plan.h"

/* The words of op_params. The first asks for a precision of sums, which are always f32. */
enum {
    HINT = 1,
    W_PRECISION = 2,
    X_PRECISION = 3,
};

/* Values of enum ggml_prec that only ggml 1.0 names. Lower means stricter. */
enum {
    PRECISION_F32 = 10,
    PRECISION_Q8 = 30,
};

static const char *choose_precision(const struct plan *plan, const struct ggml_tensor *node,
                                    enum qmat_precision *precision)
{
    /* The one known hint says that w is a Hadamard matrix. The plain product is still right. */
    const int32_t hint = node->op_params[HINT], asked = node->op_params[X_PRECISION];
    if ((hint != GGML_HINT_NONE && hint != GGML_HINT_SRC0_IS_HADAMARD) ||
        node->op_params[W_PRECISION])
        return "it has a parameter that the back end does not handle";
    /* qmat scales each vector into range, so its 16 bits also meet a request for bf16. */
    const enum qmat_precision least = !asked || asked >= PRECISION_Q8 ? QMAT_PRECISION_FAST
                                      : asked > PRECISION_F32         ? QMAT_PRECISION_DEFAULT
                                                                      : QMAT_PRECISION_EXACT;
    *precision = MAX(plan->adapter->precision, least);
    return NULL;
}

static bool is_skipped(const struct adapter *adapter, const struct ggml_tensor *weights)
{
    if (!adapter->skip)
        return false;
    char name[sizeof weights->name];
    memcpy(name, weights->name, sizeof name);
    return pattern_matches(adapter->skip, fold_pattern(name));
}

static const char *check_weights(const struct plan *plan, const struct ggml_tensor *node)
{
    const struct ggml_tensor *w = node->src[0], *root = root_of(w);
    /* The scheduler uploads them for every graph. */
    if (is_on_cpu(w) && !is_worth_offloading(plan->adapter, node))
        return "the weights are in the CPU's memory";
    if (plan->dry && root->op == GGML_OP_NONE && is_skipped(plan->adapter, root))
        return "GGML_QMAT_SKIP names the weights";
    if (w->ne[0] < 1 || w->ne[0] > QMAT_MAX_K || ggml_nrows(w) > QMAT_MAX_ROWS ||
        ggml_nrows(node) > QMAT_MAX_ROWS ||
        ggml_nbytes(root) > qmat_device_get_max_buffer(plan->adapter->device))
        return "the operands are of a size that qmat does not take";
    if (node->op == GGML_OP_MUL_MAT_ID && w->ne[2] > QMAT_MAX_EXPERTS)
        return "there are more experts than qmat takes";
    return NULL;
}

/* Whether `w` is a leaf with whole rows, or a view of one, that the graph is not known to change.
 */
static bool looks_constant(const struct ggml_tensor *w)
{
    if (!ggml_is_contiguous_rows(w))
        return false;
    while (w->op != GGML_OP_NONE && is_view_op(w) && w->src[0])
        w = w->src[0];
    return w->op == GGML_OP_NONE && !(w->flags & GGML_TENSOR_FLAG_INPUT);
}

bool needs_packing(const struct adapter *adapter, const struct ggml_tensor *w,
                   const struct step *step)
{
    return step->kind == STEP_MUL_MAT_ID || !(adapter->ops[w->type] & QMAT_OP_MUL_MAT_PLAIN);
}

static bool take_packed(struct plan *plan, const struct ggml_tensor *w, struct step *step)
{
    const struct requirements required = {
        step->kind == STEP_MUL_MAT_ID ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT, step->precision};
    if (!looks_constant(w) || is_on_cpu(w))
        return false;
    if (plan->dry)
        return can_pack(plan->adapter, w, required);
    struct store *store = store_of(plan->adapter, w);
    if (!store)
        return false;
    /* Floats run as they are, and packing them pays only in a model's own matrices. */
    const bool needed = needs_packing(plan->adapter, w, step);
    if (needed || store->owner->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
        step->weights = store_pack(store, w, required, needed);
    return step->weights;
}

static const char *take_plain(struct plan *plan, const struct ggml_tensor *w, struct step *step)
{
    const struct adapter *adapter = plan->adapter;
    const bool exact = step->precision == QMAT_PRECISION_EXACT;
    enum ggml_type type = w->type;
    if (ggml_is_quantized(type))
        type = exact ? GGML_TYPE_F32 : GGML_TYPE_F16;
    if (step->kind == STEP_MUL_MAT_ID || !(adapter->ops[type] & QMAT_OP_MUL_MAT_PLAIN))
        return "no plugin serves these weights";
    /* With the ops around it on the CPU, the copies would cost more than the product saves. */
    if (!adapter->has_nodes && !looks_constant(w))
        return "the weights change from run to run";
    LOWER(take_source(plan, w, &step->src[0]));
    /* Attention scores are too sensitive for precision fast. */
    step->precision = MAX(step->precision, QMAT_PRECISION_DEFAULT);
    if (type != w->type || !has_dense_rows(&step->src[0]))
        return move_to_temporary(plan, &step->src[0], (enum qmat_type) type);
    return NULL;
}

const char *lower_product(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    struct qmat_tensor *x = &step.src[1], *ids = &step.src[2];
    init_step(&step, node->op == GGML_OP_MUL_MAT ? STEP_MUL_MAT : STEP_MUL_MAT_ID, 0);
    LOWER(choose_precision(plan, node, &step.precision));
    LOWER(check_weights(plan, node));
    LOWER(take_source(plan, node->src[1], x));
    LOWER(take_source(plan, node->src[2], ids));
    LOWER(take_result(plan, node, &step.dst));
    if (node->type != GGML_TYPE_F32 || !ggml_is_contiguous(node))
        return "the result is not contiguous f32";
    if (x->type != QMAT_TYPE_F32 && x->type != QMAT_TYPE_F16 && x->type != QMAT_TYPE_BF16)
        return "the activations are not floats";
    if (!take_packed(plan, node->src[0], &step) && !take_offloaded(plan, node->src[0], &step))
        LOWER(take_plain(plan, node->src[0], &step));

    if (x->type == QMAT_TYPE_BF16 || !has_dense_rows(x))
        LOWER(move_to_temporary(plan, x, x->type == QMAT_TYPE_F16 ? x->type : QMAT_TYPE_F32));
    if (!has_dense_rows(ids))
        LOWER(move_to_temporary(plan, ids, ids->type));
    for (struct qmat_tensor *it = step.dst2.size ? x : step.src; it <= ids; it++)
        if (it->buffer && operands_overlap(it, &step.dst))
            LOWER(move_to_temporary(plan, it, it->type));
    add_step(plan, &step);
    return NULL;
}
