/* Fused products: validates the host's arguments. */
#include "core/common/node_params.h"
#include "core/selection/select.h"
#include "lower_fused.h"
#include "node_rules.h"
#include "shapes.h"

#define FLOAT (F32 | HALVES)

/* A tensor that has been checked, for the search for overlaps. */
struct used_tensor {
    const char *name;
    size_t output; /* that names it */
    struct qmat_operand operand;
    struct access access;
};

/* Not to be copied: `fused` points at the parameters. */
struct call {
    struct fused fused;
    unsigned allowed; /* a set of tensor_option */
    uint64_t k;
    union node_params norm, activations[QMAT_MAX_FUSED_OUTPUTS], ropes[QMAT_MAX_FUSED_OUTPUTS];
    struct used_tensor tensors[2 + 7 * QMAT_MAX_FUSED_OUTPUTS]; /* x is the first */
    size_t tensor_count, output;
    bool moves_x;
};

#define ANY_LENGTH UINT64_MAX

/* Checks a tensor of [length, rows], if there is one. `types` is a set of operand_rule. */
static enum qmat_status check_tensor(struct call *call, const char *name,
                                     const struct qmat_tensor *tensor, unsigned types,
                                     uint64_t length, uint64_t rows)
{
    if (!tensor)
        return QMAT_OK;
    struct used_tensor *used = &call->tensors[call->tensor_count++];
    *used = (struct used_tensor){.name = name, .output = call->output};
    TRY(qmat_import_tensor(name, call->fused.device, tensor, call->allowed | TENSOR_ANY_TYPE,
                           &used->operand, &used->access));
    REQUIRE(qmat_type_class(tensor->type) & types, "%s cannot be of type %d", name,
            (int) tensor->type);
    const uint64_t *has = used->operand.shape;
    const uint64_t must[] = {length == ANY_LENGTH ? has[0] : length,
                             rows == ANY_LENGTH ? has[1] : rows, 1, 1};
    REQUIRE(memcmp(has, must, sizeof must) == 0, "%s has the shape " SHAPE ", and must have " SHAPE,
            name, LENGTHS(has), LENGTHS(must));
    return QMAT_OK;
}

static enum qmat_status check_weights(const struct call *call, const char *name,
                                      const qmat_weights *weights, uint64_t m)
{
    const uint64_t *has = weights->info.shape, must[] = {call->k, m, 1, 1};
    REQUIRE(weights->device == call->fused.device, "%s belong to another device", name);
    REQUIRE(memcmp(has, must, sizeof must) == 0,
            "%s have the shape " SHAPE ", and must have " SHAPE, name, LENGTHS(has), LENGTHS(must));
    const struct requirements required = {weights->info.type, QMAT_OP_MUL_MAT,
                                          call->fused.precision, 0};
    const char *reason = qmat_impl_mismatch(&weights->offer->impl, &required);
    if (reason)
        return FAIL(QMAT_UNSUPPORTED,
                    "%s are packed for %s, which %s; name the ops and the strictest precision when "
                    "creating them",
                    name, weights->info.plugin, reason);
    return QMAT_OK;
}

static enum qmat_status check_gate(struct call *call, struct qmat_fused_output *output, uint64_t m)
{
    REQUIRE(!output->gate == !output->activation, "a gate and an activation go together");
    REQUIRE(output->gate || !output->gate_bias, "gate_bias needs a gate");
    if (!output->gate)
        return QMAT_OK;
    union node_params *params = &call->activations[call->output];
    TRY(qmat_node_rule(QMAT_NODE_GLU)->import(output->activation, params));
    output->activation = &params->activation;
    TRY(check_weights(call, "the weights of the gate", output->gate, m));
    return check_tensor(call, "gate_bias", output->gate_bias, FLOAT, m, 1);
}

static enum qmat_status check_rope(struct call *call, struct qmat_fused_output *output, uint64_t m)
{
    REQUIRE(output->rope || !(output->head_size || output->positions || output->factors),
            "head_size, positions and factors need the parameters of rope");
    if (!output->rope)
        return QMAT_OK;
    union node_params *params = &call->ropes[call->output];
    TRY(qmat_node_rule(QMAT_NODE_ROPE)->import(output->rope, params));
    output->rope = &params->rope;
    if (params->rope.offset || rope_period(&params->rope))
        return FAIL(QMAT_UNSUPPORTED, "a fused rope has no offset and no sections");
    const uint32_t dims = params->rope.dims;
    REQUIRE(output->head_size > 0 && m % output->head_size == 0,
            "head_size is %" PRIu64 ", and must divide m = %" PRIu64, output->head_size, m);
    REQUIRE(dims > 0 && dims % 2 == 0 && dims <= output->head_size,
            "rope's dims is %" PRIu32 ", and must be even, from 2 to head_size", dims);
    REQUIRE(output->positions, "rope needs positions");
    TRY(check_tensor(call, "positions", output->positions, I32, call->fused.n, 1));
    return check_tensor(call, "factors", output->factors, F32, dims / 2, 1);
}

static enum qmat_status import_output(struct call *call, const struct qmat_fused_output *from)
{
    struct qmat_fused_output *output = &call->fused.outputs[call->fused.count];
    TRY(IMPORT(qmat_fused_output, indices, output, from));
    REQUIRE(output->weights && output->y, "the weights or y are NULL");
    const uint64_t m = output->weights->info.shape[1], n = call->fused.n;
    TRY(check_weights(call, "the weights", output->weights, m));
    struct used_tensor *y = &call->tensors[call->tensor_count];
    TRY(check_tensor(call, "y", output->y, FLOAT | QUANTIZED, m, output->indices ? ANY_LENGTH : n));
    y->access.writes = true;
    TRY(check_tensor(call, "bias", output->bias, FLOAT, m, 1));
    TRY(check_gate(call, output, m));
    TRY(check_rope(call, output, m));
    TRY(check_tensor(call, "indices", output->indices, I32 | I64, n, 1));
    struct used_tensor *residual = &call->tensors[call->tensor_count];
    TRY(check_tensor(call, "residual", output->residual, FLOAT, m, n));
    /* In place, y stands for both. */
    if (output->residual && !output->indices && y->operand.memory == residual->operand.memory &&
        y->operand.offset == residual->operand.offset &&
        y->operand.type == residual->operand.type &&
        (n == 1 || y->operand.stride[1] == residual->operand.stride[1]))
        call->tensor_count--;

    if (m == 0 || n == 0 || y->operand.shape[1] == 0)
        return QMAT_OK;
    REQUIRE(qmat_is_disjoint(&y->operand), "the strides of y make its rows overlap");
    call->fused.count++;
    return QMAT_OK;
}

static enum qmat_status check_overlaps(struct call *call)
{
    const struct used_tensor *x = call->tensors, *end = x + call->tensor_count;
    for (const struct used_tensor *y = x; y < end; y++) {
        if (!y->access.writes)
            continue;
        call->moves_x |= accesses_conflict(&y->access, &x->access);
        for (const struct used_tensor *other = x + 1; other < end; other++)
            REQUIRE(other == y || !accesses_conflict(&y->access, &other->access),
                    "y of output %zu overlaps %s%s", y->output,
                    other->access.writes ? "another " : "", other->name);
        for (size_t i = 0; i < call->fused.count; i++) {
            const struct qmat_fused_output *it = &call->fused.outputs[i];
            const struct access w = access_to_weights(it->weights);
            const struct access gate = it->gate ? access_to_weights(it->gate) : w;
            REQUIRE(!accesses_conflict(&y->access, &w) && !accesses_conflict(&y->access, &gate),
                    "y of output %zu overlaps weights", y->output);
        }
    }
    return QMAT_OK;
}

static enum qmat_status import_input(struct call *call, const struct qmat_fused_mul_mat *op)
{
    REQUIRE(op->x, "x is NULL");
    TRY(check_tensor(call, "x", op->x, FLOAT, ANY_LENGTH, ANY_LENGTH));
    call->moves_x = op->x->type == QMAT_TYPE_BF16; /* which plugins do not read */
    call->k = call->tensors[0].operand.shape[0];
    call->fused.n = call->tensors[0].operand.shape[1];
    call->fused.x = op->x;
    REQUIRE(op->norm || !op->norm_weight, "norm_weight needs the parameters of the norm");
    if (!op->norm)
        return QMAT_OK;
    TRY(qmat_node_rule(QMAT_NODE_RMS_NORM)->import(op->norm, &call->norm));
    call->fused.norm = &call->norm.norm;
    call->fused.norm_weight = op->norm_weight;
    return check_tensor(call, "norm_weight", op->norm_weight, FLOAT, call->k, 1);
}

/* Outputs with an empty result are left out. */
static enum qmat_status import_op(qmat_device *device, const struct qmat_fused_mul_mat *from,
                                  unsigned allowed, struct call *call)
{
    struct qmat_fused_mul_mat op;
    REQUIRE(device, "the device is NULL");
    TRY(check_process(device));
    TRY(IMPORT(qmat_fused_mul_mat, outputs, &op, from));
    TRY(qmat_check_precision(op.precision));
    *call =
        (struct call){.fused = {.device = device, .precision = op.precision}, .allowed = allowed};
    TRY(import_input(call, &op));
    REQUIRE(op.outputs[0], "a fused product needs an output");
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS; i++) {
        if (!op.outputs[i])
            continue;
        REQUIRE(i == 0 || op.outputs[i - 1], "output %zu follows one that is NULL", i);
        call->output = i;
        const enum qmat_status status = import_output(call, op.outputs[i]);
        if (status != QMAT_OK)
            return FAIL(status, "output %zu: %s", i, qmat_last_error());
    }
    if (call->fused.count == 0)
        return QMAT_OK;
    REQUIRE(call->k >= 1, "k is 0, and must be 1 to %d", QMAT_MAX_K);
    TRY(check_overlaps(call));
    /* A dry run, so that a step that nothing serves leaves the list as it was. */
    return qmat_lower_fused(NULL, &call->fused, call->moves_x);
}

enum qmat_status qmat_list_fused_mul_mat(qmat_list *list, const struct qmat_fused_mul_mat *op)
{
    struct call call;
    TRY(qmat_list_check_open(list));
    TRY(import_op(list->device, op, 0, &call));
    return call.fused.count ? qmat_lower_fused(list, &call.fused, call.moves_x) : QMAT_OK;
}

enum qmat_status qmat_device_supports_fused_mul_mat(qmat_device *device,
                                                    const struct qmat_fused_mul_mat *op)
{
    struct call call;
    return import_op(device, op, TENSOR_NO_BUFFER, &call);
}
