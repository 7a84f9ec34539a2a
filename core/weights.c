/* Weights objects: choosing their implementation, and taking their memory. */
#include "core.h"

#include <stdlib.h>
#include <string.h>

enum qmat_status qmat_weights_allocate(qmat_device *device, const struct offer *offer,
                                       const uint64_t *shape, qmat_weights **weights)
{
    qmat_weights *created = calloc(1, sizeof *created);
    if (!created)
        return NO_MEMORY();
    const struct qmat_impl *impl = &offer->impl;
    created->offer = offer;
    created->band_rows = MAX(impl->band_rows, 1);
    created->band_bytes = impl->band_rows && shape[0]
                              ? impl->band_bytes(impl, shape[0])
                              : row_bytes(qmat_type_get(impl->type), shape[0]);
    created->bands = howmany(shape[1], created->band_rows);
    created->info = (struct qmat_weights_info){
        .size = sizeof created->info,
        .type = impl->type,
        .device_bytes = created->band_bytes * created->bands * shape[2] * shape[3],
        .plugin = offer->plugin->info.name,
        .kernels = impl->kernels,
    };
    memcpy(created->info.shape, shape, sizeof created->info.shape);

    const enum qmat_status status =
        shape[0] && !created->band_bytes
            ? FAIL(QMAT_UNSUPPORTED, "it does not take rows of %" PRIu64, shape[0])
            : qmat_buffer_create(device, created->info.device_bytes, &created->buffer);
    if (status == QMAT_OK)
        *weights = created;
    else
        free(created);
    return status;
}

enum qmat_status qmat_weights_create(qmat_device *device, const struct qmat_weights_params *params,
                                     qmat_weights **weights)
{
    REQUIRE(weights, "the place for the weights is NULL");
    *weights = NULL;
    REQUIRE(device, "the device is NULL");
    struct qmat_weights_params wish;
    uint64_t shape[QMAT_MAX_DIMS];
    TRY(IMPORT(qmat_weights_params, blocks, &wish, params));
    TRY(qmat_import_shape("weights", wish.dims, wish.shape, shape));
    TRY(qmat_check_row(wish.type, shape[0]));
    TRY(qmat_check_precision(wish.strictest));
    REQUIRE(shape[0] <= QMAT_MAX_K, "k is %" PRIu64 ", over the limit of %d", shape[0], QMAT_MAX_K);
    REQUIRE(wish.ops <= (QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID),
            "the ops on packed weights are mul_mat and mul_mat_id");
    if (wish.ops == 0)
        wish.ops = QMAT_OP_MUL_MAT | (wish.dims == 3 ? QMAT_OP_MUL_MAT_ID : 0);

    const struct offer *offer;
    TRY(qmat_select(device, &(struct demand){wish.type, wish.ops, wish.strictest, shape[0]},
                    &offer));
    TRY(qmat_weights_allocate(device, offer, shape, weights));
    const enum qmat_status status =
        wish.blocks ? qmat_weights_write(*weights, 0, shape[1] * shape[2] * shape[3], wish.blocks)
                    : QMAT_OK;
    if (status != QMAT_OK) {
        qmat_weights_destroy(*weights);
        *weights = NULL;
    }
    return status;
}

void qmat_weights_destroy(qmat_weights *weights)
{
    if (weights)
        qmat_buffer_destroy(weights->buffer);
    free(weights);
}

const struct qmat_weights_info *qmat_weights_get_info(const qmat_weights *weights)
{
    return weights ? &weights->info : NULL;
}
