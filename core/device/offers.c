/* The implementations that plugins register while they probe, kept in the order of their ranks. */
#include "device.h"

#include <stdlib.h>

/* Plugins probe in the order of their names, so a tie goes to the earlier name. */
#define PRECEDES(added, other) \
    ((added).forced != (other).forced ? (added).forced : (added).impl.rank > (other).impl.rank)

enum qmat_status qmat_offer(struct qmat_probe *probe, const struct qmat_impl *impl)
{
    struct offer offer = {.plugin = ((const struct plugin_probe *) probe)->plugin,
                          .forced = probe->forced};
    TRY(IMPORT(qmat_impl, unpack, &offer.impl, impl));
    REQUIRE(impl->record && impl->kernels && impl->ops,
            "it offered an implementation without record, kernels or ops");
    REQUIRE(impl->band_rows == 0 || (impl->band_bytes && impl->pack && impl->unpack),
            "it offered a packing without band_bytes, pack or unpack");
    REQUIRE(!offer.impl.accepts_fused == !offer.impl.record_fused,
            "it offered only one of accepts_fused and record_fused");
    REQUIRE(!offer.impl.accepts_experts == !offer.impl.record_experts,
            "it offered only one of accepts_experts and record_experts");
    offer.impl.ops &= ~(uint64_t) QMAT_OP_PACK;
    if (!offer_is_partial(&offer) && (impl->band_rows == 0 || offer.impl.record_pack))
        offer.impl.ops |= QMAT_OP_PACK;
    REQUIRE(!offer_is_partial(&offer) || impl->band_rows == 0,
            "it offered both accepts and band_rows, but a partial implementation packs nothing");
    /* At precision exact, a token's bits must not depend on the batch size. */
    if (offer_is_partial(&offer))
        offer.impl.strictest = MIN(impl->strictest, QMAT_PRECISION_DEFAULT);

    qmat_device *device = probe->device;
    struct offer *offers = reallocarray(device->offers, device->offer_count + 1, sizeof *offers);
    if (!offers)
        return NO_MEMORY();
    device->offers = offers;

    size_t place = device->offer_count++;
    for (; place > 0 && PRECEDES(offer, offers[place - 1]); place--)
        offers[place] = offers[place - 1];
    offers[place] = offer;
    return QMAT_OK;
}

enum qmat_status qmat_offer_node(struct qmat_probe *probe, const struct qmat_node_impl *impl)
{
    struct node_offer offer = {.plugin = ((const struct plugin_probe *) probe)->plugin,
                               .forced = probe->forced};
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
    for (; place > 0 && PRECEDES(offer, offers[place - 1]); place--)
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

bool qmat_has_partial_offers(const qmat_device *device)
{
    for (size_t i = 0; i < device->offer_count; i++)
        if (offer_is_partial(&device->offers[i]))
            return true;
    return false;
}

static bool has_holder(const qmat_device *device, const char *packing)
{
    for (size_t i = 0; i < device->offer_count; i++) {
        const char *name = packing_name(&device->offers[i].impl);
        if (!offer_is_partial(&device->offers[i]) && name && strcmp(name, packing) == 0)
            return true;
    }
    return false;
}

void qmat_warn_of_unknown_packings(const qmat_device *device)
{
    for (const struct plugin_probe *probe = device->probes; probe->plugin; probe++) {
        for (size_t i = 0; i < device->offer_count; i++) {
            const struct offer *offer = &device->offers[i];
            if (offer->plugin != probe->plugin || !offer_is_partial(offer) ||
                offer->impl.ops == QMAT_OP_MUL_MAT_PLAIN ||
                has_holder(device, packing_name(&offer->impl)))
                continue;
            qmat_log(device, QMAT_LOG_WARNING,
                     "setting %s aside for packed weights on %s: it reads the packing %s, which no "
                     "plugin here has; it may need to be built again for qmat %s",
                     offer->plugin->info.name, device->found->info.name, packing_name(&offer->impl),
                     qmat_version());
            break;
        }
    }
}
