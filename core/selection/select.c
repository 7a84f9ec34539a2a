/* Which implementation serves a demand, and why. */
#include "core/core.h"

#include <stdio.h>

/* Why an implementation of the right type cannot serve, or NULL if it can. */
const char *qmat_impl_lack(const struct qmat_impl *impl, const struct demand *demand)
{
    const uint64_t missing = demand->ops & ~impl->ops;
    if (missing & QMAT_OP_MUL_MAT)
        return "has no mul_mat on packed weights";
    if (missing & QMAT_OP_MUL_MAT_ID)
        return "has no mul_mat_id";
    if (missing)
        return "has no mul_mat on plain tensors";
    if (demand->precision > impl->strictest)
        return "has no kernel of that precision";
    if (demand->k && impl->band_rows && impl->band_bytes(impl, demand->k) == 0)
        return "does not take rows of that length";
    return NULL;
}

static const char *obstacle(const struct offer *offer, const struct demand *demand)
{
    return offer->fault[0] ? offer->fault : qmat_impl_lack(&offer->impl, demand);
}

/* With the verdicts locked. `*best` is NULL if nothing serves. */
static enum qmat_status find_best(qmat_device *device, const struct demand *demand, bool verify,
                                  const struct offer **best)
{
    *best = NULL;
    for (size_t i = 0; i < device->offer_count && !*best; i++) {
        struct offer *offer = &device->offers[i];
        if (offer->impl.type != demand->type || obstacle(offer, demand))
            continue;
        if (verify)
            TRY(qmat_verify(device, offer, demand));
        if (!offer->fault[0])
            *best = offer;
    }
    return QMAT_OK;
}

/* The offer that speaks for a plugin: its best that can serve, or else its best. */
static const struct offer *offer_of(const qmat_device *device, const struct plugin *plugin,
                                    const struct demand *demand)
{
    const struct offer *first = NULL;
    for (size_t i = 0; i < device->offer_count; i++) {
        const struct offer *offer = &device->offers[i];
        if (offer->plugin != plugin || offer->impl.type != demand->type)
            continue;
        if (!obstacle(offer, demand))
            return offer;
        if (!first)
            first = offer;
    }
    return first;
}

/* Why a plugin does not serve. The reason is kept in `text` if it has to be put together. */
static struct qmat_choice passed_over(const struct visit *visit, const struct demand *demand,
                                      const struct offer *best, char text[MESSAGE_BYTES])
{
    const struct offer *offer = offer_of(visit->probe.device, visit->plugin, demand);
    if (!offer)
        (void) snprintf(text, MESSAGE_BYTES, "%s",
                        visit->refusal[0] ? visit->refusal : "does not offer this type");
    else if (!best || obstacle(offer, demand))
        (void) snprintf(text, MESSAGE_BYTES, "%s", obstacle(offer, demand));
    else if (offer->impl.rank == best->impl.rank)
        (void) snprintf(text, MESSAGE_BYTES, "ties with %s, whose name comes first",
                        best->plugin->info.name);
    else
        (void) snprintf(text, MESSAGE_BYTES, "has a lower rank (%" PRId32 ") than %s",
                        offer->impl.rank, best->plugin->info.name);
    return (struct qmat_choice){sizeof(struct qmat_choice), visit->plugin->info.name,
                                offer ? offer->impl.kernels : "", text, false};
}

static enum qmat_status nothing_serves(const qmat_device *device, const struct demand *demand)
{
    qmat_fail(QMAT_UNSUPPORTED, "nothing serves %s on %s", qmat_type_get(demand->type)->name,
              device->found->info.name);
    for (const struct visit *visit = device->visits; visit->plugin; visit++) {
        char text[MESSAGE_BYTES];
        const struct qmat_choice choice = passed_over(visit, demand, NULL, text);
        qmat_fail(QMAT_UNSUPPORTED, "%s; %s %s", qmat_last_error(), choice.plugin, choice.reason);
    }
    return QMAT_UNSUPPORTED;
}

enum qmat_status qmat_select(qmat_device *device, const struct demand *demand,
                             const struct offer **offer)
{
    pthread_mutex_lock(&device->verdicts);
    enum qmat_status status = find_best(device, demand, true, offer);
    if (status == QMAT_OK && !*offer)
        status = nothing_serves(device, demand);
    pthread_mutex_unlock(&device->verdicts);
    return status;
}

enum qmat_status qmat_device_explain(qmat_device *device, enum qmat_type type, uint64_t ops,
                                     bool verify,
                                     void (*each)(void *data, const struct qmat_choice *choice),
                                     void *data)
{
    REQUIRE(device && each, "the device or the callback is NULL");
    TRY(qmat_check_row(type, 0));
    REQUIRE(ops != 0 && ops <= (QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID | QMAT_OP_MUL_MAT_PLAIN),
            "ops is not a set of qmat_op_kind");
    const struct demand demand = {type, ops, QMAT_PRECISION_DEFAULT, 0};

    /* The lock is never held over the callback, which may well call into qmat. */
    const struct offer *best;
    pthread_mutex_lock(&device->verdicts);
    const enum qmat_status status = find_best(device, &demand, verify, &best);
    pthread_mutex_unlock(&device->verdicts);
    TRY(status);

    char text[MESSAGE_BYTES];
    if (best) {
        if (device->visits[0].probe.forced)
            (void) snprintf(text, sizeof text, "was asked for by name");
        else
            (void) snprintf(text, sizeof text, "has the highest rank (%" PRId32 ")",
                            best->impl.rank);
        each(data, QMAT_PARAMS(qmat_choice, .plugin = best->plugin->info.name,
                               .kernels = best->impl.kernels, .reason = text, .serves = true));
    }
    for (const struct visit *visit = device->visits; visit->plugin; visit++) {
        if (best && visit->plugin == best->plugin)
            continue;
        pthread_mutex_lock(&device->verdicts);
        const struct qmat_choice choice = passed_over(visit, &demand, best, text);
        pthread_mutex_unlock(&device->verdicts);
        each(data, &choice);
    }
    return QMAT_OK;
}
