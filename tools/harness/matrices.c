#include "matrices.h"

#include "generate.h"
#include "util.h"

#include <stdlib.h>
#include <string.h>

uint64_t shape_rows(const uint64_t shape[QMAT_MAX_DIMS])
{
    return shape[1] * shape[2] * shape[3];
}

uint64_t shape_elements(const uint64_t shape[QMAT_MAX_DIMS])
{
    return shape[0] * shape_rows(shape);
}

uint64_t matrices_bytes(const struct matrices *w)
{
    return type_bytes(w->type, w->shape[0]) * shape_rows(w->shape);
}

void *matrices_generate(struct matrices *w, uint64_t seed)
{
    void *blocks = must_alloc(matrices_bytes(w), 1);
    generate_blocks(w->type, shape_elements(w->shape), GENERATE_DEFAULT_RMS, seed, blocks);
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

static void keep_serving_plugin(void *data, const struct qmat_choice *choice)
{
    char **name = data;
    if (choice->serves && !*name)
        *name = must_format("%s", choice->plugin);
}

char *serving_plugin(qmat_device *device, enum qmat_type type, enum qmat_op_kind op)
{
    char *name = NULL;
    qmat_device_explain(device, type, op, true, keep_serving_plugin, (void *) &name);
    return name;
}
