/* qmat mul: one matrix of a model times the tokens in a .npy file. */
#include "tools/cli/host.h"
#include "tools/cli/text.h"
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
static const struct model_tensor *find_matrix(const struct model *model, const char *path,
                                              const char *name)
{
    const struct model_tensor *tensor = model_find(model, name);
    if (!tensor) {
        qmat_gguf_find(model->file, name); /* for its message */
        complain("%s: %s", path, qmat_last_error());
        return NULL;
    }
    const struct matrices *w = &tensor->matrices;
    if (!tensor->type_name && qmat_gguf_verify(tensor->stored))
        complain("%s", qmat_last_error());
    else if (!qmat_type_get(w->type))
        complain("tensor '%s' is %s, which is not a weight type", name, tensor->type_name);
    else if (tensor->dims < 2 || tensor->dims > QMAT_MAX_DIMS || w->shape[2] != 1 ||
             w->shape[3] != 1)
        complain("tensor '%s' is not a matrix: it has %" PRIu32 " dimension%s", name, tensor->dims,
                 tensor->dims == 1 ? "" : "s");
    else
        return tensor;
    return NULL;
}

static int read_tokens(const char *path, const struct model_tensor *tensor, struct npy *x)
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
    const char *part = NULL;
    for (size_t i = 0; (part = qmat_gguf_path_at(model->file, i)); i++)
        is_input |= file_is_same(part, y);
    return is_input ? complain("%s is an input, and the result would replace it", y) : EXIT_SUCCESS;
}

static int multiply(const struct arguments *arguments, enum qmat_precision precision,
                    const struct model_tensor *tensor, const struct npy *x, struct npy *y)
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

static int mul(const struct arguments *arguments)
{
    enum qmat_precision precision = option_precision(arguments);
    char **operands = arguments->operands;
    struct model model;
    struct npy x = {0};
    struct npy y = {0};
    const struct model_tensor *tensor = NULL;
    if (model_open(operands[MODEL], &model))
        tensor = find_matrix(&model, operands[MODEL], operands[TENSOR]);
    int status = tensor ? read_tokens(operands[X], tensor, &x) : EXIT_FAILURE;
    if (!status)
        status = refuse_to_overwrite_input(&model, operands[X], operands[Y]);
    if (!status && qmat_gguf_verify(tensor->stored))
        complain("warning: %s", qmat_last_error());
    if (!status)
        status = multiply(arguments, precision, tensor, &x, &y);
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
