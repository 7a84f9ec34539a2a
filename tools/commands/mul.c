/* qmat mul: one matrix of a model times the tokens in a .npy file. */
#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/files/damage.h"
#include "tools/files/model.h"
#include "tools/files/npy.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>

enum operand {
    MODEL,
    TENSOR,
    X,
    Y,
    OPERANDS
};

/* NULL after a complaint. */
static const struct gguf_tensor *find_matrix(const struct model *model, const char *path,
                                             const char *name)
{
    const struct gguf_tensor *tensor = model_find(model, name);
    if (!tensor) {
        char *nearest = model_nearest_names(model, name);
        complain("%s has no tensor '%s'; the nearest names: %s", path, name, nearest);
        free(nearest);
        return NULL;
    }
    const struct matrices *w = &tensor->matrices;
    if (!gguf_type_name(w->type) && gguf_refuse_type(tensor))
        complain("%s", qmat_last_error());
    else if (!qmat_type_get(w->type))
        complain("tensor '%s' is %s, which is not a weight type", name, gguf_type_name(w->type));
    else if (tensor->dims < 2 || w->shape[2] != 1 || w->shape[3] != 1)
        complain("tensor '%s' is not a matrix: it has %" PRIu32 " dimension%s", name, tensor->dims,
                 tensor->dims == 1 ? "" : "s");
    else
        return tensor;
    return NULL;
}

static int read_tokens(const char *path, const struct gguf_tensor *tensor, struct npy *x)
{
    struct bytes contents;
    enum qmat_status status = file_map(path, &contents);
    if (!status)
        status = npy_parse(contents, x);
    file_unmap(contents);
    if (status)
        return complain("%s: %s", path, qmat_last_error());
    uint64_t k = tensor->matrices.shape[0];
    if (x->columns != k)
        return complain("%s has tokens of length %" PRIu64 ", but '%s' has k = %" PRIu64 "%s", path,
                        x->columns, tensor->name, k, x->rows == k ? "; is it transposed?" : "");
    if (x->rows > QMAT_MAX_ROWS)
        return complain("%s is over the limit of %d tokens", path, QMAT_MAX_ROWS);
    return EXIT_SUCCESS;
}

static int refuse_to_overwrite_input(const struct model *model, const char *x, const char *y)
{
    bool is_input = file_is_same(x, y);
    for (size_t i = 0; i < model->part_count; i++)
        is_input |= file_is_same(model->parts[i].path, y);
    return is_input ? complain("%s is an input, and the result would replace it", y) : EXIT_SUCCESS;
}

static int multiply(const struct arguments *arguments, enum qmat_precision precision,
                    const struct gguf_tensor *tensor, const struct npy *x, struct npy *y)
{
    struct host host;
    if (!host_open(arguments, &host))
        return EXIT_FAILURE;
    qmat_weights *weights = NULL;
    enum qmat_status status =
        matrices_upload(host.device, &tensor->matrices, QMAT_OP_MUL_MAT, precision, &weights);
    if (!status) {
        if (arguments->value[OPTION_VERBOSE])
            complain("%s serves, on %s", qmat_weights_get_info(weights)->plugin, host.info->id);
        *y = (struct npy){x->dims, x->rows, tensor->matrices.shape[1], NULL};
        y->values = must_alloc(y->rows * y->columns, sizeof *y->values);
        status = qmat_multiply(weights, x->values, x->rows, precision, y->values);
    }
    if (status)
        complain("tensor '%s': %s", tensor->name, qmat_last_error());
    qmat_weights_destroy(weights);
    host_close(&host);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void warn_of_damage(const struct gguf_tensor *tensor)
{
    char *damage = damage_find(&tensor->matrices, "matrix");
    if (damage)
        complain("warning: the file is damaged: in tensor '%s', %s", tensor->name, damage);
    free(damage);
}

static int mul(const struct arguments *arguments)
{
    enum qmat_precision precision = option_precision(arguments);
    char **operands = arguments->operands;
    struct model model;
    struct npy x = {0};
    struct npy y = {0};
    const struct gguf_tensor *tensor = NULL;
    if (model_open(operands[MODEL], &model))
        tensor = find_matrix(&model, operands[MODEL], operands[TENSOR]);
    int status = tensor ? read_tokens(operands[X], tensor, &x) : EXIT_FAILURE;
    if (!status)
        status = refuse_to_overwrite_input(&model, operands[X], operands[Y]);
    if (!status) {
        warn_of_damage(tensor);
        status = multiply(arguments, precision, tensor, &x, &y);
    }
    if (!status && npy_write(operands[Y], &y))
        status = complain("cannot write %s: %s", operands[Y], qmat_last_error());
    free(x.values);
    free(y.values);
    model_free(&model);
    return status;
}

const struct command mul_command = {
    .name = "mul",
    .operands = "MODEL.gguf TENSOR X.npy Y.npy",
    .summary = "Multiply a model's matrix by X, (n, k) or (k,), into Y, (n, m) or (m,)",
    .least_operands = OPERANDS,
    .most_operands = OPERANDS,
    .run = mul,
};
