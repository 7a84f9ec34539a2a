/* The device memory of packed weights. */
#include "weights.h"

#include <stdlib.h>
#include <string.h>

/* Pieces of equal size, as few as the runtime's limit allows. */
static enum qmat_status plan_pieces(qmat_weights *weights)
{
    const uint64_t *shape = weights->info.shape;
    const uint64_t layer = weights->band_bytes * shape[2] * shape[3]; /* a band of each matrix */
    const uint64_t limit = qmat_device_get_max_buffer(weights->device);
    if (weights->info.device_bytes <= limit)
        return QMAT_OK;
    if (weights->info.device_bytes > weights->device->found->info.memory_bytes)
        return FAIL(QMAT_NO_MEMORY, "%" PRIu64 " bytes of weights are more than the device has",
                    weights->info.device_bytes);
    if (layer > limit)
        return FAIL(QMAT_NO_MEMORY,
                    "%" PRIu64 " rows of each matrix take %" PRIu64
                    " bytes, over the device's limit of %" PRIu64 " for one allocation",
                    weights->band_rows, layer, limit);
    weights->piece_bands = howmany(weights->bands, howmany(weights->bands, limit / MAX(layer, 1)));
    weights->piece_count = howmany(weights->bands, weights->piece_bands);
    return QMAT_OK;
}

static enum qmat_status allocate_pieces(qmat_weights *weights)
{
    const uint64_t *shape = weights->info.shape;
    for (size_t i = 0; i < weights->piece_count; i++)
        TRY(qmat_buffer_create(
            weights->device, weights->band_bytes * bands_of_piece(weights, i) * shape[2] * shape[3],
            &weights->pieces[i]));
    return QMAT_OK;
}

/* As one piece. */
static enum qmat_status lay_out(const struct offer *offer, const uint64_t *shape,
                                qmat_weights *plan)
{
    const struct qmat_impl *impl = &offer->impl;
    *plan = (qmat_weights){
        .info = {.size = sizeof plan->info,
                 .type = impl->type,
                 .plugin = offer->plugin->info.name,
                 .kernels = impl->kernels},
        .offer = offer,
        .band_rows = MAX(impl->band_rows, 1),
        .band_bytes = impl->band_rows && shape[0] ? impl->band_bytes(impl, shape[0])
                                                  : row_bytes(qmat_type_get(impl->type), shape[0]),
        .piece_count = 1,
    };
    if (shape[0] && !plan->band_bytes)
        return FAIL(QMAT_UNSUPPORTED, "it does not take rows of %" PRIu64, shape[0]);
    memcpy(plan->info.shape, shape, sizeof plan->info.shape);
    plan->piece_bands = plan->bands = howmany(shape[1], plan->band_rows);
    plan->info.device_bytes = plan->band_bytes * plan->bands * shape[2] * shape[3];
    return QMAT_OK;
}

enum qmat_status qmat_weights_measure(const struct offer *offer, const uint64_t *shape,
                                      uint64_t *bytes)
{
    qmat_weights plan;
    TRY(lay_out(offer, shape, &plan));
    *bytes = plan.info.device_bytes;
    return QMAT_OK;
}

static enum qmat_status borrow(qmat_weights *plan, const qmat_buffer *buffer, uint64_t offset)
{
    REQUIRE(buffer->device == plan->device, "the weights' buffer belongs to another device");
    REQUIRE(buffer->kind == BUFFER_DEVICE, "weights need a buffer from qmat_buffer_create()");
    REQUIRE(offset % QMAT_WEIGHTS_ALIGNMENT == 0, "the weights' offset must be a multiple of %d",
            QMAT_WEIGHTS_ALIGNMENT);
    plan->borrowed = true;
    plan->offset = offset;
    return qmat_check_range(buffer, offset, plan->info.device_bytes);
}

enum qmat_status qmat_weights_allocate(qmat_device *device, const struct offer *offer,
                                       const uint64_t *shape, qmat_buffer *buffer, uint64_t offset,
                                       qmat_weights **weights)
{
    qmat_weights plan;
    TRY(lay_out(offer, shape, &plan));
    plan.device = device;
    TRY(buffer ? borrow(&plan, buffer, offset) : plan_pieces(&plan));

    qmat_weights *created =
        calloc(1, sizeof plan + MAX(plan.piece_count, 1) * sizeof(qmat_buffer *));
    if (!created)
        return NO_MEMORY();
    *created = plan;
    created->unwritten_rows = shape[1] * shape[2] * shape[3];
    created->pieces[0] = buffer;
    const enum qmat_status status = buffer ? QMAT_OK : allocate_pieces(created);
    if (status == QMAT_OK)
        *weights = created;
    else
        qmat_weights_destroy(created);
    return status;
}

void qmat_weights_destroy(qmat_weights *weights)
{
    if (!weights)
        return;
    for (size_t i = 0; !weights->borrowed && i < weights->piece_count; i++)
        qmat_buffer_destroy(weights->pieces[i]);
    free(weights->written);
    free(weights);
}

const struct qmat_weights_info *qmat_weights_get_info(const qmat_weights *weights)
{
    return weights ? &weights->info : NULL;
}
