/* The implementations that plugins register while they probe, kept in the order of their ranks. */
#include "device.h"

#include <stdlib.h>

enum qmat_status qmat_offer(struct qmat_probe *probe, const struct qmat_impl *impl)
{
    struct offer offer = {.plugin = ((const struct plugin_probe *) probe)->plugin};
    TRY(IMPORT(qmat_impl, unpack, &offer.impl, impl));
    REQUIRE(impl->record && impl->kernels && impl->ops,
            "it offered an implementation without record, kernels or ops");
    REQUIRE(impl->band_rows == 0 || (impl->band_bytes && impl->pack && impl->unpack),
            "it offered a packing without band_bytes, pack or unpack");
    REQUIRE(!offer.impl.accepts_fused == !offer.impl.record_fused,
            "it offered only one of accepts_fused and record_fused");
    offer.impl.ops &= ~(uint64_t) QMAT_OP_PACK;
    if (impl->band_rows == 0 || offer.impl.record_pack)
        offer.impl.ops |= QMAT_OP_PACK;

    qmat_device *device = probe->device;
    struct offer *offers = reallocarray(device->offers, device->offer_count + 1, sizeof *offers);
    if (!offers)
        return NO_MEMORY();
    device->offers = offers;

    /* Plugins probe in the order of their names, so this breaks ties by name. */
    size_t place = device->offer_count++;
    for (; place > 0 && offers[place - 1].impl.rank < impl->rank; place--)
        offers[place] = offers[place - 1];
    offers[place] = offer;
    return QMAT_OK;
}

enum qmat_status qmat_offer_node(struct qmat_probe *probe, const struct qmat_node_impl *impl)
{
    struct node_offer offer = {.plugin = ((const struct plugin_probe *) probe)->plugin};
    TRY(IMPORT(qmat_node_impl, record, &offer.impl, impl));
    REQUIRE(impl->accepts && impl->record && impl->kernels,
            "it offered a node without accepts, record or kernels");

    qmat_device *device = probe->device;
    struct node_offer *offers =
        reallocarray(device->node_offers, device->node_offer_count + 1, sizeof *offers);
    if (!offers)
        return NO_MEMORY();
    device->node_offers = offers;

    size_t place = device->node_offer_count++;
    for (; place > 0 && offers[place - 1].impl.rank < impl->rank; place--)
        offers[place] = offers[place - 1];
    offers[place] = offer;
    return QMAT_OK;
}

void qmat_withdraw_offers(qmat_device *device, const struct plugin *plugin)
{
    size_t kept = 0;
    for (size_t i = 0; i < device->offer_count; i++)
        if (device->offers[i].plugin != plugin)
            device->offers[kept++] = device->offers[i];
    device->offer_count = kept;

    kept = 0;
    for (size_t i = 0; i < device->node_offer_count; i++)
        if (device->node_offers[i].plugin != plugin)
            device->node_offers[kept++] = device->node_offers[i];
    device->node_offer_count = kept;
}
