/* qmat_weights_create(): selects the implementation that will serve a tensor, and packs for it. */
#include "core/weights/weights.h"
#include "select.h"

struct request {
    struct qmat_weights_params args;
    uint64_t shape[QMAT_MAX_DIMS];
    const struct offer *offer;
};

static enum qmat_status select_packing(qmat_device *device,
                                       const struct qmat_weights_params *params,
                                       struct request *request)
{
    struct qmat_weights_params *args = &request->args;
    REQUIRE(device, "the device is NULL");
    TRY(IMPORT(qmat_weights_params, blocks, args, params));
    TRY(qmat_import_shape("weights", args->dims, args->shape, request->shape));
    const uint64_t k = request->shape[0];
    TRY(qmat_check_row(args->type, k));
    TRY(qmat_check_precision(args->strictest));
    REQUIRE(k <= QMAT_MAX_K, "k is %" PRIu64 ", over the limit of %d", k, QMAT_MAX_K);
    const uint64_t products = args->ops & ~(uint64_t) QMAT_OP_PACK;
    REQUIRE(products <= (QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID),
            "the ops on packed weights are mul_mat, mul_mat_id and pack");
    if (products == 0)
        args->ops |= QMAT_OP_MUL_MAT | (args->dims == 3 ? QMAT_OP_MUL_MAT_ID : 0);
    return qmat_select(device, &(struct requirements){args->type, args->ops, args->strictest, k},
                       &request->offer);
}

enum qmat_status qmat_weights_get_size(qmat_device *device,
                                       const struct qmat_weights_params *params, uint64_t *bytes)
{
    REQUIRE(bytes, "the place for the size is NULL");
    struct request request;
    TRY(select_packing(device, params, &request));
    return qmat_weights_measure(request.offer, request.shape, bytes);
}

enum qmat_status qmat_weights_create(qmat_device *device, const struct qmat_weights_params *params,
                                     qmat_weights **weights)
{
    REQUIRE(weights, "the place for the weights is NULL");
    *weights = NULL;
    struct request request;
    TRY(select_packing(device, params, &request));
    const struct qmat_weights_params *args = &request.args;
    const uint64_t *shape = request.shape;
    TRY(qmat_weights_allocate(device, request.offer, shape, args->buffer, args->offset, weights));
    (*weights)->packs_on_device = args->ops & QMAT_OP_PACK;
    const enum qmat_status status =
        args->blocks ? qmat_weights_write(*weights, 0, shape[1] * shape[2] * shape[3], args->blocks)
                     : QMAT_OK;
    if (status != QMAT_OK) {
        qmat_weights_destroy(*weights);
        *weights = NULL;
    }
    return status;
}
