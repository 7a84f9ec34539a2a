/* A case's operands in host memory. */
#include "fused.h"

#include "tools/harness/generate.h"
#include "tools/harness/outliers.h"
#include "tools/harness/util.h"
#include "tools/ops/nodes/quantize.h"

#include <math.h>
#include <stdlib.h>

#define USUAL_CONTEXT 4096
#define STALE_VALUE 7 /* in the rows of a cache */

struct fused_tensor fused_tensor_random(enum qmat_type type, uint64_t length, uint64_t rows,
                                        double low, double high, uint64_t *random)
{
    struct fused_tensor tensor = {type, length, rows,
                                  .values = must_alloc(length * rows, sizeof(double))};
    for (uint64_t i = 0; i < length * rows; i++)
        tensor.values[i] = random_between(random, low, high);
    return tensor;
}

void fused_tensor_encode(struct fused_tensor *tensor)
{
    if (!tensor->values)
        return;
    const uint64_t count = tensor->length * tensor->rows;
    tensor->bytes = must_alloc(type_bytes(tensor->type, count), 1);
    float *floats = must_alloc(count, sizeof *floats);
    for (uint64_t i = 0; i < count; i++) {
        const int64_t whole = qmat_type_get(tensor->type) ? 0 : (int64_t) tensor->values[i];
        if (tensor->type == QMAT_TYPE_I32)
            tensor->values[i] = ((int32_t *) tensor->bytes)[i] = (int32_t) whole;
        else if (tensor->type == QMAT_TYPE_I64)
            tensor->values[i] = (double) (((int64_t *) tensor->bytes)[i] = whole);
        floats[i] = (float) tensor->values[i];
    }
    if (qmat_type_get(tensor->type)) {
        (type_is_float(tensor->type) ? floats_encode : blocks_encode)(tensor->type, floats, count,
                                                                      tensor->bytes);
        qmat_decode(tensor->type, tensor->bytes, count, floats);
        for (uint64_t i = 0; i < count; i++)
            tensor->values[i] = floats[i];
    }
    free(floats);
}

static struct matrices random_weights(enum qmat_type type, bool other_type, uint64_t k, uint64_t m,
                                      uint64_t *random)
{
    const enum qmat_type other = type == QMAT_TYPE_Q8_0 ? QMAT_TYPE_Q4_0 : QMAT_TYPE_Q8_0;
    struct matrices w = {other_type ? other : type, .shape = {k, m, 1, 1}};
    matrices_generate(&w, random_next(random));
    return w;
}

static void make_output(struct fused_problem *problem, enum qmat_type type, uint64_t *random)
{
    const struct fused_case *whole = problem->spec;
    const struct output_case *spec = &whole->outputs[problem->count];
    struct output_problem *output = &problem->outputs[problem->count];
    struct fused_tensor *tensors = output->tensors;
    const uint64_t m = spec->m, n = problem->n;
    type = spec->type ? spec->type->type : type;
    output->w = random_weights(type, spec->other_type, whole->k, m, random);
    if (spec->gate)
        output->gate = random_weights(type, spec->gate_other_type, whole->k, m, random);
    if (spec->bias)
        tensors[FUSED_BIAS] = fused_tensor_random(whole->small_type, m, 1, -1, 1, random);
    if (spec->gate_bias)
        tensors[FUSED_GATE_BIAS] = fused_tensor_random(whole->small_type, m, 1, -1, 1, random);
    if (spec->rope)
        tensors[FUSED_POSITIONS] =
            fused_tensor_random(QMAT_TYPE_I32, n, 1, 0, USUAL_CONTEXT, random);
    if (spec->rope && spec->factors)
        tensors[FUSED_FACTORS] =
            fused_tensor_random(QMAT_TYPE_F32, spec->rope->dims / 2, 1, 1, 8, random);
    if (spec->residual)
        tensors[FUSED_RESIDUAL] = fused_tensor_random(whole->small_type, m, n, -1, 1, random);
    tensors[FUSED_Y] = (struct fused_tensor){spec->y_type, m, .rows = n};
    if (!spec->cache)
        return;
    /* Every other row, from the last one down. */
    tensors[FUSED_Y] =
        fused_tensor_random(spec->y_type, m, 2 * n + 1, STALE_VALUE, STALE_VALUE, random);
    tensors[FUSED_INDICES] =
        fused_tensor_random(spec->indices_i32 ? QMAT_TYPE_I32 : QMAT_TYPE_I64, n, 1, 0, 0, random);
    for (uint64_t j = 0; j < n; j++)
        tensors[FUSED_INDICES].values[j] = (double) (2 * (n - j));
}

static void add_outliers(struct fused_problem *problem)
{
    for (size_t i = 0; i < problem->count; i++) {
        const struct matrices *w = &problem->outputs[i].w, *gate = &problem->outputs[i].gate;
        outliers_clear_columns(w, (void *) w->blocks);
        if (gate->blocks)
            outliers_clear_columns(gate, (void *) gate->blocks);
    }
    const uint64_t k = problem->spec->k, count = k * problem->n;
    float *outliers = must_alloc(count, sizeof *outliers);
    struct problem product = {&problem->outputs[0].w,
                              .src[0] = {.shape = {k, problem->n, 1, 1}, .data = outliers}};
    outliers_add(&product, problem->spec->outliers_precision);
    for (uint64_t i = 0; i < count; i++) {
        if (outliers[i] != 0)
            problem->x.values[i] = copysign(outliers[i], problem->x.values[i]);
    }
    free(outliers);
}

struct fused_problem fused_problem_make(const struct fused_case *spec, enum qmat_type type,
                                        uint64_t n)
{
    struct fused_problem problem = {.spec = spec, .n = n};
    uint64_t random = 1;
    problem.x = fused_tensor_random(spec->x_f16 ? QMAT_TYPE_F16 : QMAT_TYPE_F32, spec->k, n, -2, 2,
                                    &random);
    if (spec->norm && !spec->no_norm_weight)
        problem.norm_weight = fused_tensor_random(spec->small_type, spec->k, 1, 0.5, 1.5, &random);
    for (; problem.count < QMAT_MAX_FUSED_OUTPUTS && spec->outputs[problem.count].m;
         problem.count++)
        make_output(&problem, type, &random);
    if (spec->outliers)
        add_outliers(&problem);
    /* With a norm, the tokens differ in size, so that each needs a factor of its own. */
    for (uint64_t i = 0; spec->norm && i < spec->k * n; i++)
        problem.x.values[i] *= (double) (i / spec->k % 5 + 2);
    if (spec->alter)
        spec->alter(&problem);

    fused_tensor_encode(&problem.x);
    fused_tensor_encode(&problem.norm_weight);
    for (size_t i = 0; i < problem.count; i++)
        for (size_t role = 0; role < FUSED_ROLES; role++)
            fused_tensor_encode(&problem.outputs[i].tensors[role]);
    return problem;
}

void fused_tensor_free(struct fused_tensor *tensor)
{
    free(tensor->values);
    free(tensor->bytes);
}

void fused_problem_free(struct fused_problem *problem)
{
    fused_tensor_free(&problem->x);
    fused_tensor_free(&problem->norm_weight);
    for (size_t i = 0; i < problem->count; i++) {
        free((void *) problem->outputs[i].w.blocks);
        free((void *) problem->outputs[i].gate.blocks);
        for (size_t role = 0; role < FUSED_ROLES; role++)
            fused_tensor_free(&problem->outputs[i].tensors[role]);
    }
}

uint64_t fused_weight_bytes(const struct fused_problem *problem)
{
    uint64_t bytes = 0;
    for (const struct output_problem *it = problem->outputs; it < problem->outputs + problem->count;
         it++)
        bytes += matrices_bytes(&it->w) + (it->gate.blocks ? matrices_bytes(&it->gate) : 0);
    return bytes;
}

double fused_flops(const struct fused_problem *problem)
{
    uint64_t weights = 0;
    for (size_t i = 0; i < problem->count; i++)
        weights += shape_elements(problem->outputs[i].w.shape) +
                   shape_elements(problem->outputs[i].gate.shape);
    return 2 * (double) weights * (double) problem->n;
}
