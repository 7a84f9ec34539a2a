/* When the known answers of fused ops run, and what follows from them. A plugin that fails one
 * still serves plain products.
 *
 * Each type's decoding has a known answer of its own, so the first type that is fused stands for
 * all of a plugin's. */
#include "core/tuning/tuning.h"
#include "select.h"
#include "verdict.h"

static const struct {
    const char *op;
    enum qmat_status (*run)(qmat_device *device, const struct offer *offer,
                            const struct offer *holder, bool *right);
} known_answers[FUSIONS] = {[FUSION_PRODUCTS] = {"fused_mul_mat", qmat_run_known_fused},
                            [FUSION_EXPERTS] = {"fused_experts", qmat_run_known_experts}};

static bool fuse_alike(const struct offer *a, const struct offer *b)
{
    return a->plugin == b->plugin && a->impl.record_fused == b->impl.record_fused &&
           a->impl.record_experts == b->impl.record_experts;
}

/* With the verdicts locked. Only trouble that is not the plugin's is an error. */
static enum qmat_status get_verdict(qmat_device *device, enum fusion fusion,
                                    const struct offer *offer, const struct offer *holder)
{
    const char *op = known_answers[fusion].op;
    const uint64_t key = qmat_tuning_digest(
        qmat_verdict_key(device, offer->plugin, offer->impl.kernels, op, strlen(op)), device,
        offer);
    bool right = false;
    enum qmat_status status = QMAT_OK;
    if (!qmat_verdict_load(device, key, &right)) {
        /* Other threads compile their kernels meanwhile, and may run this check too. */
        pthread_mutex_unlock(&device->verdicts);
        status = known_answers[fusion].run(device, offer, holder, &right);
        pthread_mutex_lock(&device->verdicts);
        if (status == QMAT_NO_MEMORY || status == QMAT_DEVICE_LOST)
            return status;
        if (status == QMAT_OK)
            qmat_verdict_store(device, key, right);
    }
    if (offer->fusion_verified[fusion])
        return QMAT_OK;
    char failure[FAILURE_BYTES];
    if (!right)
        qmat_set_aside(device, offer->plugin, "--op", op, failure);
    for (struct offer *it = device->offers; it < device->offers + device->offer_count; it++) {
        if (fuse_alike(it, offer)) {
            it->fusion_verified[fusion] = true;
            it->fusion_failed[fusion] = !right;
        }
    }
    return QMAT_OK;
}

enum qmat_status qmat_verify_fused(qmat_device *device, enum fusion fusion,
                                   const struct offer *offer, const struct offer *holder,
                                   bool verify, bool *right)
{
    TRY(check_process(device));
    enum qmat_status status = QMAT_OK;
    pthread_mutex_lock(&device->verdicts);
    if (verify && !offer->fusion_verified[fusion] && device->known_answers &&
        !qmat_tuning_is_watched(device))
        status = get_verdict(device, fusion, offer, holder);
    *right = !offer->fusion_failed[fusion] && !offer->failure[0];
    pthread_mutex_unlock(&device->verdicts);
    return status;
}
