/* Builds the operands of a node in host memory. */
#include "node.h"

#include "quantize.h"
#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <stdlib.h>
#include <string.h>

static bool holds_integers(enum qmat_type type)
{
    return type == QMAT_TYPE_I32 || type == QMAT_TYPE_I64;
}

bool node_takes_type(const struct node_op *op, enum qmat_type type)
{
    if (op->f32_only)
        return type == QMAT_TYPE_F32;
    return op->takes_blocks ? type_is_row_type(type) : type_is_float(type);
}

static enum qmat_type type_of(const struct node_problem *problem, unsigned operand,
                              enum qmat_type usual)
{
    const struct node_case *spec = problem->spec;
    unsigned bit = OPERAND(operand);
    if ((spec->i32 | spec->i64) & bit)
        return spec->i32 & bit ? QMAT_TYPE_I32 : QMAT_TYPE_I64;
    if (holds_integers(usual))
        return usual;
    if ((spec->f16 | spec->bf16) & bit)
        return spec->f16 & bit ? QMAT_TYPE_F16 : QMAT_TYPE_BF16;
    if (spec->f32 & bit)
        return QMAT_TYPE_F32;
    return (spec->typed ? spec->typed : problem->op->typed) & bit ? problem->size.type : usual;
}

struct host_tensor *node_add(struct node_problem *problem, unsigned operand, enum qmat_type usual,
                             const uint64_t shape[QMAT_MAX_DIMS], unsigned token_dim)
{
    const struct node_case *spec = problem->spec;
    if (((problem->op->optional & ~spec->with) | spec->without) & OPERAND(operand))
        return NULL;
    struct host_tensor *tensor = &problem->operands[operand];
    tensor->type = type_of(problem, operand, usual);
    tensor->token_dim = token_dim;
    memcpy(tensor->shape, shape, sizeof tensor->shape);
    if (operand >= DST && !problem->op->scatters)
        return tensor;

    uint64_t count = shape_elements(shape);
    if (holds_integers(tensor->type)) {
        tensor->integers = must_alloc(count, sizeof *tensor->integers);
        return tensor;
    }
    tensor->values = must_alloc(count, sizeof *tensor->values);
    generate_activations(count, random_next(&problem->random), tensor->values);
    for (uint64_t i = 0; operand == 0 && spec->magnitude != 0 && i < count; i++)
        tensor->values[i] *= spec->magnitude;
    return tensor;
}

struct host_tensor *node_add_other(struct node_problem *problem, unsigned operand,
                                   enum qmat_type usual, const uint64_t shape[QMAT_MAX_DIMS],
                                   unsigned token_dim)
{
    uint64_t lengths[QMAT_MAX_DIMS];
    for (unsigned dim = 0; dim < QMAT_MAX_DIMS; dim++)
        lengths[dim] = problem->spec->other[dim] ? problem->spec->other[dim] : shape[dim];
    return node_add(problem, operand, usual, lengths, token_dim);
}

void node_add_rows(struct node_problem *problem)
{
    const struct node_size *size = &problem->size;
    const uint64_t shape[] = {size->d, size->n, size->heads, problem->batch};
    node_add(problem, 0, QMAT_TYPE_F32, shape, 1);
    node_add(problem, DST, QMAT_TYPE_F32, shape, 1);
}

const struct host_tensor *node_source(const struct node_problem *problem, unsigned index)
{
    const struct host_tensor *tensor = &problem->operands[index];
    return tensor->values || tensor->integers ? tensor : NULL;
}

bool node_has_dst2(const struct node_problem *problem)
{
    return problem->operands[DST2].shape[0] != 0;
}

void node_fill(struct node_problem *problem, unsigned operand, float value)
{
    const struct host_tensor *tensor = &problem->operands[operand];
    for (uint64_t i = 0, count = shape_elements(tensor->shape); i < count; i++)
        tensor->values[i] = value;
}

struct row_place row_place_of(const struct host_tensor *tensor, uint64_t row)
{
    const uint64_t *shape = tensor->shape;
    return (struct row_place){row % shape[1], row / shape[1] % shape[2], row / shape[1] / shape[2]};
}

float *row_at(const struct host_tensor *tensor, struct row_place place)
{
    const uint64_t *shape = tensor->shape;
    uint64_t matrix = place.i3 % shape[3] * shape[2] + place.i2 % shape[2];
    return tensor->values + (matrix * shape[1] + place.i1 % shape[1]) * shape[0];
}

double element_at(const struct host_tensor *tensor, uint64_t index)
{
    return tensor->values ? tensor->values[index] : (double) tensor->integers[index];
}

uint64_t host_tensor_bytes(const struct host_tensor *tensor)
{
    return type_bytes(tensor->type, shape_elements(tensor->shape));
}

void host_tensor_decode(struct host_tensor *tensor)
{
    uint64_t count = shape_elements(tensor->shape);
    if (!holds_integers(tensor->type)) {
        if (!tensor->values)
            tensor->values = must_alloc(count, sizeof *tensor->values);
        qmat_decode(tensor->type, tensor->bytes, count, tensor->values);
        return;
    }
    if (!tensor->integers)
        tensor->integers = must_alloc(count, sizeof *tensor->integers);
    for (uint64_t i = 0; i < count; i++)
        tensor->integers[i] = tensor->type == QMAT_TYPE_I32 ? ((const int32_t *) tensor->bytes)[i]
                                                            : ((const int64_t *) tensor->bytes)[i];
}

/* Sets the bytes, and rounds the values to what those hold. */
static void encode(struct host_tensor *tensor)
{
    uint64_t count = shape_elements(tensor->shape);
    tensor->bytes = must_alloc(host_tensor_bytes(tensor), 1);
    if (tensor->type == QMAT_TYPE_I64) {
        memcpy(tensor->bytes, tensor->integers, host_tensor_bytes(tensor));
    } else if (tensor->type == QMAT_TYPE_I32) {
        for (uint64_t i = 0; i < count; i++)
            ((int32_t *) tensor->bytes)[i] = (int32_t) tensor->integers[i];
    } else if (type_is_float(tensor->type)) {
        floats_encode(tensor->type, tensor->values, count, tensor->bytes);
    } else {
        blocks_encode(tensor->type, tensor->values, count, tensor->bytes);
    }
    host_tensor_decode(tensor);
}

void host_tensor_free(struct host_tensor *tensor)
{
    free(tensor->values);
    free(tensor->integers);
    free(tensor->bytes);
}

struct node_problem node_problem_make(const struct node_op *op, const struct node_case *spec,
                                      struct node_size size)
{
    size.d = roundup(size.d, qmat_type_get(size.type)->block_weights);
    struct node_problem problem = {
        .op = op,
        .spec = spec,
        .size = size,
        .batch = MAX(spec->batch, 1),
        .random = (size.d << 40) ^ (size.kv << 20) ^ size.n,
    };
    if (spec->params)
        memcpy(&problem.params, spec->params, *(const size_t *) spec->params);
    op->make(&problem);
    if (spec->alter)
        spec->alter(&problem);
    for (unsigned i = 0; i < OPERANDS; i++) {
        if (node_source(&problem, i))
            encode(&problem.operands[i]);
    }
    return problem;
}

struct node_problem node_problem_typical(const struct node_op *op, enum qmat_type type, uint64_t n)
{
    const struct node_size size = {type, .d = 128, .n = n, .kv = 128, .heads = 1};
    return node_problem_make(op, &op->typical, size);
}

void node_problem_free(struct node_problem *problem)
{
    for (unsigned i = 0; i < OPERANDS; i++)
        host_tensor_free(&problem->operands[i]);
}
