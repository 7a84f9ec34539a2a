#include "problem.h"

#include "generate.h"
#include "util.h"

#include <stdlib.h>
#include <string.h>

uint64_t shape_rows(const uint64_t shape[QMAT_MAX_DIMS])
{
    return shape[1] * shape[2] * shape[3];
}

uint64_t matrices_bytes(const struct matrices *w)
{
    return type_bytes(w->type, w->shape[0]) * shape_rows(w->shape);
}

void *matrices_generate(struct matrices *w, uint64_t seed)
{
    void *blocks = must_alloc(matrices_bytes(w), 1);
    generate_blocks(w->type, w->shape[0] * shape_rows(w->shape), GENERATE_USUAL_RMS, seed, blocks);
    w->blocks = blocks;
    return blocks;
}

enum qmat_status matrices_upload(qmat_device *device, const struct matrices *w, uint64_t ops,
                                 enum qmat_precision strictest, qmat_weights **weights)
{
    struct qmat_weights_params params = {
        .size = sizeof params,
        .type = w->type,
        .dims = w->shape[3] == 1 ? 3 : 4,
        .ops = ops,
        .strictest = strictest,
        .blocks = w->blocks,
    };
    memcpy(params.shape, w->shape, sizeof params.shape);
    return qmat_weights_create(device, &params, weights);
}

static void keep_server(void *data, const struct qmat_choice *choice)
{
    char **name = data;
    if (choice->serves && !*name)
        *name = must_format("%s", choice->plugin);
}

char *serving_plugin(qmat_device *device, enum qmat_type type, enum qmat_op_kind op)
{
    char *name = NULL;
    qmat_device_explain(device, type, op, true, keep_server, (void *) &name);
    return name;
}

static float *random_tensor(const uint64_t shape[QMAT_MAX_DIMS], uint64_t seed)
{
    uint64_t count = shape[0] * shape_rows(shape);
    float *values = must_alloc(count, sizeof *values);
    generate_activations(count, seed, values);
    return values;
}

struct problem problem_mul_mat(const struct matrices *w, uint64_t n, uint64_t b, uint64_t c,
                               uint64_t seed)
{
    struct problem problem = {
        .w = w,
        .x_shape = {w->shape[0], n, b, c},
        .y_shape = {w->shape[1], n, b, c},
    };
    problem.x = random_tensor(problem.x_shape, seed);
    return problem;
}

struct problem problem_mul_mat_id(const struct matrices *w, uint64_t n, uint64_t used,
                                  uint64_t x_used, uint64_t seed)
{
    struct problem problem = {
        .w = w,
        .x_shape = {w->shape[0], x_used, n, 1},
        .y_shape = {w->shape[1], used, n, 1},
        .ids = must_alloc(used * n, sizeof(int32_t)),
    };
    problem.x = random_tensor(problem.x_shape, seed);
    generate_ids(w->shape[2], used, n, seed, problem.ids);
    return problem;
}

void problem_free(struct problem *problem)
{
    free(problem->x);
    free(problem->ids);
}

int64_t problem_matrix_of(const struct problem *problem, uint64_t vector)
{
    const uint64_t *w = problem->w->shape;
    const uint64_t *y = problem->y_shape;
    if (problem->ids) {
        int32_t id = problem->ids[vector];
        return id >= 0 && (uint64_t) id < w[2] ? id : -1;
    }
    uint64_t b = vector / y[1] % y[2];
    uint64_t c = vector / y[1] / y[2];
    return (int64_t) (c / (y[3] / w[3]) * w[2] + b / (y[2] / w[2]));
}

const float *problem_x_of(const struct problem *problem, uint64_t vector)
{
    /* For mul_mat, x and y have the same second length, and this is the vector's own number. */
    uint64_t x_length = problem->x_shape[1];
    uint64_t y_length = problem->y_shape[1];
    uint64_t row = vector / y_length * x_length + vector % y_length % x_length;
    return problem->x + row * problem->x_shape[0];
}

double problem_flops(const struct problem *problem)
{
    const uint64_t *w = problem->w->shape;
    return 2.0 * (double) w[0] * (double) w[1] * (double) shape_rows(problem->y_shape);
}

uint64_t problem_weight_bytes(const struct problem *problem)
{
    const struct matrices *w = problem->w;
    if (!problem->ids)
        return matrices_bytes(w);
    bool *seen = must_alloc(w->shape[2], sizeof *seen);
    uint64_t experts = 0;
    for (uint64_t vector = 0; vector < shape_rows(problem->y_shape); vector++) {
        int64_t expert = problem_matrix_of(problem, vector);
        if (expert >= 0 && !seen[expert]) {
            seen[expert] = true;
            experts++;
        }
    }
    free(seen);
    return experts * w->shape[1] * type_bytes(w->type, w->shape[0]);
}
