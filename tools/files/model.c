#include "model.h"

#include "tools/cli/text.h"
#include "tools/harness/generate.h"
#include "tools/harness/outliers.h"
#include "tools/harness/util.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_EXPERTS_USED 8
#define SHORTEST_SIDE 32 /* of the matrices in any model's batch of them */

static void add_tensor(struct model *model, struct model_tensor tensor)
{
    model->tensors = must_grow(model->tensors, model->tensor_count, sizeof *model->tensors);
    model->tensors[model->tensor_count++] = tensor;
}

bool model_open(const char *path, struct model *model)
{
    *model = (struct model){0};
    if (qmat_gguf_open(path, &model->file)) {
        complain("%s", qmat_last_error());
        return false;
    }
    const struct qmat_gguf_tensor *stored = NULL;
    for (size_t i = 0; (stored = qmat_gguf_tensor_at(model->file, i)); i++) {
        struct matrices w = {.type = stored->type, .blocks = stored->data};
        memcpy(w.shape, stored->shape, sizeof w.shape);
        add_tensor(model, (struct model_tensor){escape(stored->name, strlen(stored->name)),
                                                stored->dims, stored->type_name, w, stored});
    }
    const char *key = NULL;
    for (size_t i = 0; !model->experts_used && (key = qmat_gguf_key_at(model->file, i)); i++) {
        int64_t used = 0;
        if (fnmatch("*.expert_used_count", key, 0) == 0 &&
            !qmat_gguf_get_integer(model->file, key, &used))
            model->experts_used = (uint64_t) used;
    }
    return true;
}

static void add_matrix(struct model *model, char *name, enum qmat_type type, uint64_t k, uint64_t m)
{
    add_tensor(model, (struct model_tensor){name, 2, qmat_type_get(type)->name,
                                            .matrices = {type, {k, m, 1, 1}, NULL}});
}

static void add_layer(struct model *model, unsigned layer, uint64_t width)
{
    enum qmat_type finer = layer % 2 ? QMAT_TYPE_Q4_K : QMAT_TYPE_Q6_K;
    uint64_t inner = width * 7 / 2;
    const struct {
        const char *name;
        enum qmat_type type;
        uint64_t k, m;
    } matrices[] = {
        {"attn_q", QMAT_TYPE_Q4_K, width, width},   {"attn_k", QMAT_TYPE_Q4_K, width, width / 4},
        {"attn_v", finer, width, width / 4},        {"attn_output", QMAT_TYPE_Q4_K, width, width},
        {"ffn_gate", QMAT_TYPE_Q4_K, width, inner}, {"ffn_up", QMAT_TYPE_Q4_K, width, inner},
        {"ffn_down", finer, inner, width},
    };
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        add_matrix(model, must_format("blk.%u.%s.weight", layer, matrices[i].name),
                   matrices[i].type, matrices[i].k, matrices[i].m);
}

void model_generate(uint64_t width, struct model *model)
{
    *model = (struct model){0};
    for (unsigned layer = 0; layer < MODEL_GENERATED_LAYERS; layer++)
        add_layer(model, layer, width);
    add_matrix(model, must_format("output.weight"), QMAT_TYPE_Q6_K, width, 8 * width);

    uint64_t bytes = 0;
    for (size_t i = 0; i < model->tensor_count; i++)
        bytes += matrices_bytes(&model->tensors[i].matrices);
    uint8_t *blocks = model->generated = must_alloc(bytes, 1);
    for (size_t i = 0; i < model->tensor_count; i++) {
        struct matrices *w = &model->tensors[i].matrices;
        generate_blocks(w->type, w->shape[0] * w->shape[1], GENERATE_DEFAULT_RMS, i, blocks);
        outliers_clear_columns(w, blocks);
        w->blocks = blocks;
        blocks += matrices_bytes(w);
    }
}

void model_free(struct model *model)
{
    for (size_t i = 0; i < model->tensor_count; i++)
        free(model->tensors[i].name);
    free(model->tensors);
    qmat_gguf_close(model->file);
    free(model->generated);
    *model = (struct model){0};
}

const struct model_tensor *model_find(const struct model *model, const char *name)
{
    char *escaped = escape(name, strlen(name));
    const struct model_tensor *found = NULL;
    for (size_t i = 0; i < model->tensor_count && !found; i++)
        found = strcmp(model->tensors[i].name, escaped) == 0 ? &model->tensors[i] : NULL;
    free(escaped);
    return found;
}

bool tensor_is_named(const struct model_tensor *tensor, const char *pattern)
{
    return fnmatch(pattern, tensor->name, 0) == 0;
}

enum role tensor_role(const struct model_tensor *tensor, bool has_output)
{
    const struct matrices *w = &tensor->matrices;
    if (!tensor->type_name)
        return UNKNOWN_TYPE;
    if (!qmat_type_get(w->type))
        return NOT_A_WEIGHT_TYPE;
    if (tensor->dims > QMAT_MAX_DIMS)
        return TOO_MANY_DIMS;
    if (tensor->dims < 2 || matrices_bytes(w) == 0 || tensor_is_named(tensor, "*.bias"))
        return NOT_A_MATRIX;
    if (tensor_is_named(tensor, "token_embd.weight"))
        return has_output ? LOOKED_UP : DENSE;
    if (tensor_is_named(tensor, "*_embd.weight"))
        return LOOKED_UP;
    return tensor->dims == 3 && tensor_is_named(tensor, "*exps*") ? EXPERTS : DENSE;
}

/* A convolution's kernel, [width, height, in, out] or [width, in, out], is one matrix with a row
 * for each output channel, as after im2col. */
struct matrices tensor_as_multiplied(const struct model_tensor *tensor, enum role role)
{
    const struct matrices *w = &tensor->matrices;
    const bool is_kernel = MIN(w->shape[0], w->shape[1]) < SHORTEST_SIDE ||
                           tensor_is_named(tensor, "*conv*") ||
                           tensor_is_named(tensor, "*patch_emb*");
    if (role < LOOKED_UP || role == EXPERTS || tensor->dims < 3 || !is_kernel)
        return *w;
    const uint64_t m = w->shape[tensor->dims - 1];
    return (struct matrices){w->type, {shape_elements(w->shape) / m, m, 1, 1}, w->blocks};
}

uint64_t model_experts_used(const struct model *model, const struct matrices *experts)
{
    return MIN(model->experts_used ? model->experts_used : DEFAULT_EXPERTS_USED, experts->shape[2]);
}
