#include "model_ops.h"

#include "model_heads.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/ops.h"
#include "tools/ops/nodes/attention.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Shorter rows are a convolution's taps or a table of constants, and not multiplied. */
#define MIN_K 32

struct entry {
    const struct model_tensor *tensor;
    enum role role;
    bool taken; /* by a fused product */
};

struct finder {
    const struct model *model;
    const struct model_ops_params *params;
    struct entry *entries; /* by name */
    struct model_ops ops;
    bool warned_of_attention;
};

/* The tensors whose names start alike, as with "blk.7.". */
struct block {
    struct entry *entries;
    size_t count;
    size_t prefix_length;
    struct model_heads heads; /* all 0 without attention */
};

static void append(char **text, const char *format, ...) QMAT_PRINTF(2);

static void append(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *more = must_vformat(format, arguments);
    va_end(arguments);
    char *longer = must_format("%s%s", *text ? *text : "", more);
    free(*text);
    free(more);
    *text = longer;
}

static bool are_alike(const struct model_op *a, const struct model_op *b)
{
    const struct problem_size *left = &a->spec.size, *right = &b->spec.size;
    return a->spec.op == b->spec.op && left->type == right->type && left->m == right->m &&
           left->k == right->k && a->is_head == b->is_head && strcmp(a->shape, b->shape) == 0;
}

/* Takes ownership of its strings. */
static void count_op(struct finder *finder, struct model_op op)
{
    struct model_ops *ops = &finder->ops;
    for (size_t i = 0; i < ops->count; i++) {
        if (are_alike(&ops->at[i], &op)) {
            ops->at[i].count++;
            free((char *) op.layer);
            free((char *) op.shape);
            return;
        }
    }
    op.count = 1;
    ops->at = must_grow(ops->at, ops->count, sizeof *ops->at);
    ops->at[ops->count++] = op;
}

/* Tensors of a block */

static const char *own_name(const struct block *block, const struct entry *entry)
{
    return entry->tensor->name + block->prefix_length;
}

/* `suffix` is ".weight" or ".bias". NULL if there is none. */
static struct entry *find(const struct block *block, const char *name, const char *suffix)
{
    for (struct entry *entry = block->entries; entry < block->entries + block->count; entry++) {
        const char *own = own_name(block, entry);
        if (strncmp(own, name, strlen(name)) == 0 && strcmp(own + strlen(name), suffix) == 0)
            return entry;
    }
    return NULL;
}

static bool has_weight(const struct block *block, const char *name)
{
    return find(block, name, ".weight");
}

/* A layer norm, which is not fused, is known by its bias. */
static bool has_rms_norm(const struct block *block, const char *name)
{
    return has_weight(block, name) && !find(block, name, ".bias");
}

static struct entry *find_fusable(const struct finder *finder, const struct block *block,
                                  const char *name)
{
    struct entry *entry = find(block, name, ".weight");
    const bool fusable = entry && entry->role == DENSE && entry->tensor->dims == 2 &&
                         entry->tensor->matrices.shape[0] >= MIN_K &&
                         finder->params->fuses(finder->params->data, entry->tensor->matrices.type);
    return fusable ? entry : NULL;
}

/* Fused products */

struct fusion {
    struct op_spec spec;
    struct entry *members[2 * QMAT_MAX_FUSED_OUTPUTS];
    size_t member_count, output_count;
    uint64_t most_rows;
    char *layer;
};

static void add_member(struct fusion *fusion, struct entry *entry, const char *name)
{
    const struct matrices *w = &entry->tensor->matrices;
    struct problem_size *size = &fusion->spec.size;
    append(&fusion->layer, "%s%s", fusion->member_count ? "+" : "", name);
    fusion->members[fusion->member_count++] = entry;
    size->params[PARAM_MATRICES] = fusion->member_count;
    size->k = fusion->spec.fused.k = w->shape[0];
    size->m += w->shape[1];
    if (w->shape[1] > fusion->most_rows)
        size->type = w->type;
    fusion->most_rows = MAX(fusion->most_rows, w->shape[1]);
}

/* NULL if the block has no such matrix, or it cannot join. */
static struct output_case *add_output(const struct finder *finder, const struct block *block,
                                      struct fusion *fusion, const char *name)
{
    struct entry *entry = find_fusable(finder, block, name);
    const struct matrices *w = entry ? &entry->tensor->matrices : NULL;
    if (!w || fusion->output_count == QMAT_MAX_FUSED_OUTPUTS ||
        (fusion->member_count && w->shape[0] != fusion->spec.size.k))
        return NULL;
    add_member(fusion, entry, name);
    struct output_case *output = &fusion->spec.fused.outputs[fusion->output_count++];
    *output = (struct output_case){w->shape[1], .type = qmat_type_get(w->type),
                                   .bias = find(block, name, ".bias")};
    return output;
}

static char *describe_fusion(const struct fusion *fusion)
{
    char *text = must_format("%s", fusion->spec.fused.norm ? "norm" : "");
    for (size_t i = 0; i < fusion->output_count; i++) {
        const struct output_case *it = &fusion->spec.fused.outputs[i];
        append(&text, "%s%s:%" PRIu64 "%s%s%s%s%s", *text ? " " : "", it->type->name, it->m,
               it->bias ? "+bias" : "", it->gate ? "+glu" : "", it->head_size ? "+rope" : "",
               it->residual ? "+residual" : "", it->cache ? "+cache" : "");
    }
    return text;
}

/* A product with nothing around it stays a plain one. */
static void finish_fusion(struct finder *finder, struct fusion *fusion)
{
    const struct output_case *first = fusion->spec.fused.outputs;
    if (fusion->member_count == 0 || (fusion->member_count == 1 && !fusion->spec.fused.norm &&
                                      !first->bias && !first->residual)) {
        free(fusion->layer);
        return;
    }
    for (size_t i = 0; i < fusion->member_count; i++)
        fusion->members[i]->taken = true;
    fusion->spec.op = &fused_mul_mat_op;
    fusion->spec.fused.epsilon = 1e-5F;
    count_op(finder,
             (struct model_op){fusion->spec, fusion->layer, .shape = describe_fusion(fusion)});
}

/* The matrices that read the block's first norm. A norm of each head ends the fusion before rope.
 */
static void fuse_inputs(struct finder *finder, const struct block *block)
{
    static const char *const others[] = {"attn_qkv",      "attn_gate",        "ssm_alpha",
                                         "ssm_beta",      "ssm_in",           "attn_q_a",
                                         "attn_kv_a_mqa", "shortconv.in_proj"};
    const struct model_heads *heads = &block->heads;
    const enum qmat_type cache_type = finder->params->cache_type;
    struct fusion fusion = {
        .spec = {.fused.norm = has_rms_norm(block, "attn_norm"), .rope = heads->rope}};
    struct output_case *q = add_output(finder, block, &fusion, "attn_q");
    struct output_case *k = add_output(finder, block, &fusion, "attn_k");
    struct output_case *v = add_output(finder, block, &fusion, "attn_v");
    if (q && k && v && heads->rope.dims && !has_weight(block, "attn_q_norm") &&
        q->m % heads->dk == 0 && k->m % heads->dk == 0) {
        q->head_size = k->head_size = heads->dk;
        k->cache = v->cache = type_is_float(cache_type);
        k->y_type = v->y_type = k->cache ? cache_type : QMAT_TYPE_F32;
    }
    for (size_t i = 0; i < COUNT_OF(others); i++)
        add_output(finder, block, &fusion, others[i]);
    finish_fusion(finder, &fusion);
}

static void fuse_gate_and_up(struct finder *finder, const struct block *block,
                             const char *gate_name, const char *up_name, bool norm)
{
    struct fusion fusion = {.spec.fused.norm = norm};
    struct entry *gate = find_fusable(finder, block, gate_name);
    const struct entry *up = find_fusable(finder, block, up_name);
    if (!up || (!gate && has_weight(block, gate_name)))
        return;
    if (gate) {
        const struct matrices *a = &gate->tensor->matrices, *b = &up->tensor->matrices;
        if (a->type != b->type || memcmp(a->shape, b->shape, sizeof a->shape) != 0)
            return;
        add_member(&fusion, gate, gate_name);
    }
    struct output_case *output = add_output(finder, block, &fusion, up_name);
    if (output && gate) {
        output->gate =
            model_is(finder->model, "gemma*") ? QMAT_ACTIVATION_GELU : QMAT_ACTIVATION_SILU;
        output->gate_bias = find(block, gate_name, ".bias");
    }
    finish_fusion(finder, &fusion);
}

static void fuse_block(struct finder *finder, const struct block *block)
{
    static const char *const last_products[] = {"attn_output", "ssm_out", "shortconv.out_proj",
                                                "ffn_down", "ffn_down_shexp"};
    /* Gemma norms a result before it adds the residual. Others give that name to ffn_norm. */
    const bool norms_after = has_weight(block, "post_ffw_norm");
    const bool has_ffn_norm = has_rms_norm(block, "ffn_norm") ||
                              (!norms_after && has_rms_norm(block, "post_attention_norm"));
    fuse_inputs(finder, block);
    /* With experts, the norm has other readers too. */
    fuse_gate_and_up(finder, block, "ffn_gate", "ffn_up",
                     has_ffn_norm && !has_weight(block, "ffn_gate_inp"));
    fuse_gate_and_up(finder, block, "ffn_gate_shexp", "ffn_up_shexp", false);
    struct fusion router = {0}; /* with its bias, if it has one */
    add_output(finder, block, &router, "ffn_gate_inp");
    finish_fusion(finder, &router);
    for (size_t i = 0; i < COUNT_OF(last_products); i++) {
        struct fusion fusion = {0};
        struct output_case *output = add_output(finder, block, &fusion, last_products[i]);
        const bool is_scaled =
            strstr(last_products[i], "shexp") && has_weight(block, "ffn_gate_inp_shexp");
        if (output)
            output->residual = !norms_after && !is_scaled;
        finish_fusion(finder, &fusion);
    }
}

/* Other ops */

static void add_product(struct finder *finder, const struct block *block, const struct entry *entry)
{
    const struct model_tensor *tensor = entry->tensor;
    const struct matrices w = tensor_as_multiplied(tensor, entry->role);
    const uint64_t matrices = w.shape[2] * w.shape[3];
    if (w.shape[0] < MIN_K)
        return;
    struct model_op op = {.spec = {&mul_mat_op, .size = {w.type, w.shape[1], w.shape[0],
                                                         .params = {matrices, matrices}}},
                          .is_head = tensor_is_named(tensor, "output.weight") ||
                                     tensor_is_named(tensor, "token_embd.weight")};
    if (entry->role == EXPERTS) {
        const uint64_t used = model_experts_used(finder->model, &w);
        op.spec.op = &mul_mat_id_op;
        op.spec.size.params[PARAM_BATCH] = used;
        op.spec.x_for_each_expert = tensor_is_named(tensor, "*down*");
        op.shape = must_format("experts=%" PRIu64 " used=%" PRIu64 " inputs=%" PRIu64, matrices,
                               used, op.spec.x_for_each_expert ? used : 1);
    } else {
        op.shape = must_format("batch=%" PRIu64, matrices);
    }
    const char *name = own_name(block, entry);
    const size_t suffix = tensor_is_named(tensor, "*.weight") ? strlen(".weight") : 0;
    op.layer = must_format(
        "%.*s", (int) (strlen(name) > suffix ? strlen(name) - suffix : strlen(name)), name);
    count_op(finder, op);
}

/* Sets the block's heads too. */
static void add_attention(struct finder *finder, struct block *block, uint64_t number)
{
    const struct qmat_type_info *type = qmat_type_get(finder->params->cache_type);
    struct model_heads heads;
    enum qmat_status status = model_heads_read(finder->model, number, &heads);
    if (!status)
        block->heads = heads;
    if (!status && (heads.dk % type->block_weights || heads.dv % type->block_weights))
        status = qmat_fail(QMAT_INVALID, "a head is not whole blocks of %s", type->name);
    if (status && !finder->warned_of_attention && !finder->params->quiet)
        complain("warning: leaving out attention: %s", qmat_last_error());
    finder->warned_of_attention |= status != QMAT_OK;
    if (status)
        return;
    const bool sinks = has_weight(block, "attn_sinks");
    struct model_op op = {
        .spec = {&attention_op,
                 {type->type, .k = heads.dk},
                 .node = attention_op.node->typical,
                 .heads = heads.heads},
        .layer = must_format("attention"),
        .shape = must_format("heads=%" PRIu64 " kv-heads=%" PRIu64 " dv=%" PRIu64 "%s", heads.heads,
                             heads.kv_heads, heads.dv, sinks ? " sinks" : "")};
    op.spec.node.kv_heads = heads.kv_heads;
    op.spec.node.dv = heads.dv;
    op.spec.node.with = sinks ? OPERAND(SINKS) : 0;
    count_op(finder, op);
}

/* Blocks */

/* Of "blk.7." or "enc.blk.7."; 0 for a tensor outside any block. */
static size_t prefix_length_of(const char *name)
{
    const char *mark = strstr(name, "blk.");
    const char *number = mark ? mark + strlen("blk.") : "";
    const size_t digits = strspn(number, "0123456789");
    return digits && number[digits] == '.' ? (size_t) (number - name) + digits + 1 : 0;
}

static void add_block(struct finder *finder, struct block *block)
{
    const char *name = block->entries->tensor->name;
    if (block->prefix_length && has_weight(block, "attn_output"))
        add_attention(finder, block, strtoull(strstr(name, "blk.") + strlen("blk."), NULL, 10));
    if (block->prefix_length)
        fuse_block(finder, block);
    for (const struct entry *it = block->entries; it < block->entries + block->count; it++) {
        if (it->role >= DENSE && !it->taken)
            add_product(finder, block, it);
    }
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct entry *) a)->tensor->name,
                      ((const struct entry *) b)->tensor->name);
}

struct model_ops model_ops_find(const struct model *model, const struct model_ops_params *params)
{
    const size_t count = model->tensor_count;
    struct finder finder = {model, params, .entries = must_alloc(count, sizeof *finder.entries)};
    const bool has_output = model_find(model, "output.weight");
    const struct model_tensor *unknown = NULL;
    for (size_t i = 0; i < count; i++) {
        finder.entries[i] =
            (struct entry){&model->tensors[i], .role = tensor_role(&model->tensors[i], has_output)};
        if (!unknown && finder.entries[i].role == UNKNOWN_TYPE)
            unknown = &model->tensors[i];
    }
    if (unknown && !params->quiet)
        complain("warning: leaving out tensors of types that qmat does not know, such as '%s'",
                 unknown->name);
    qsort(finder.entries, count, sizeof *finder.entries, by_name);

    for (size_t first = 0; first < count;) {
        const char *name = finder.entries[first].tensor->name;
        struct block block = {&finder.entries[first], 1, .prefix_length = prefix_length_of(name)};
        while (block.prefix_length && first + block.count < count &&
               strncmp(block.entries[block.count].tensor->name, name, block.prefix_length) == 0)
            block.count++;
        add_block(&finder, &block);
        first += block.count;
    }
    free(finder.entries);
    return finder.ops;
}

void model_ops_free(struct model_ops *ops)
{
    for (size_t i = 0; i < ops->count; i++) {
        free((char *) ops->at[i].layer);
        free((char *) ops->at[i].shape);
    }
    free(ops->at);
}
