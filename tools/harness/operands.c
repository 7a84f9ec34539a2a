#include "operands.h"

#include "op.h"
#include "util.h"

#include <stdlib.h>

struct matrices weights_generate(const struct op *op, const struct problem_size *size,
                                 uint64_t seed)
{
    struct matrices w = {.type = size->type};
    if (op->weights_shape) {
        op->weights_shape(size, w.shape);
        matrices_generate(&w, seed);
    }
    return w;
}

enum qmat_status device_weights_create(qmat_device *device, const struct op *op,
                                       const struct matrices *w, const struct upload_params *params,
                                       struct device_weights *weights)
{
    *weights = (struct device_weights){0};
    return op->upload_weights ? op->upload_weights(device, w, params, weights) : QMAT_OK;
}

void device_weights_free(struct device_weights *weights)
{
    qmat_weights_destroy(weights->packed);
    guarded_free(&weights->plain);
}

static enum qmat_status upload_source(qmat_device *device, const struct source *source,
                                      struct placement placement, struct guarded_tensor *guarded)
{
    void *narrow = NULL;
    if (source->type != QMAT_TYPE_F32 && source->type != QMAT_TYPE_I32) {
        uint64_t count = shape_elements(source->shape);
        narrow = must_alloc(type_bytes(source->type, count), 1);
        floats_encode(source->type, source->data, count, narrow);
    }
    enum qmat_status status = guarded_create(device, source->type, source->shape, placement,
                                             narrow ? narrow : source->data, guarded);
    free(narrow);
    return status;
}

enum qmat_status operands_create(qmat_device *device, const struct problem *problem,
                                 const struct operand_placements *placements,
                                 struct operands *operands)
{
    *operands = (struct operands){0};
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; !status && i < problem_source_count(problem); i++)
        status = upload_source(device, &problem->src[i], placements->src[i], &operands->src[i]);
    return status ? status
                  : guarded_create(device, QMAT_TYPE_F32, problem->dst_shape, placements->dst, NULL,
                                   &operands->dst);
}

void operands_free(struct operands *operands)
{
    for (size_t i = 0; i < MAX_SOURCES; i++)
        guarded_free(&operands->src[i]);
    guarded_free(&operands->dst);
}
