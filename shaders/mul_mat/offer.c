/* The offers that are common to all plugins that use these kernels. */
#include "kernels.h"

enum qmat_status kernels_offer_type(struct qmat_probe *probe, const struct qmat_impl *impl)
{
    /* A newer core may have more types. These kernels handle any whose family they know. */
    const struct qmat_format *format = qmat_format_get(impl->type);
    if (format->family > QMAT_FAMILY_FP8 || format->scale_kind > QMAT_SCALE_UE4M3)
        return QMAT_OK;
    struct qmat_impl offer = *impl;
    offer.strictest = QMAT_PRECISION_EXACT;
    offer.packing = QMAT_VK_TILED;
    offer.band_rows = BAND_ROWS;
    offer.band_bytes = tiled_band_bytes;
    offer.pack = tiled_pack;
    offer.unpack = tiled_unpack;
    offer.record_pack = record_tiled_pack;
    offer.accepts_fused = impl->record_fused ? kernels_accept_fused : NULL;
    offer.accepts_experts = impl->record_experts ? kernels_accept_experts : NULL;
    offer.overlaps_router = true;
    if (format->family != QMAT_FAMILY_FLOAT)
        offer.ops &= ~(uint64_t) QMAT_OP_MUL_MAT_PLAIN;
    return qmat_offer(probe, &offer);
}

enum qmat_status kernels_offer(struct qmat_probe *probe, const struct qmat_impl *impl)
{
    struct qmat_impl offer = *impl;
    offer.ops = QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID | QMAT_OP_MUL_MAT_PLAIN;
    const struct qmat_type_info *type;
    for (size_t i = 0; (type = qmat_type_at(i)); i++) {
        offer.type = type->type;
        TRY(kernels_offer_type(probe, &offer));
    }
    return QMAT_OK;
}
