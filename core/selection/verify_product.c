/* The known answers that a product's implementation must get right. Drivers do miscompile, and a
 * wrong matmul is only noticed far from its cause.
 *
 * The first check is small, and comes before any weights are packed, so that the next
 * implementation can take over. But kernels and tiles depend on the op. So each variant is checked
 * too, when an op first needs it, and in that op's shape: it then compiles only what the op would.
 */
#include "core/common/parallel.h"
#include "core/list/list.h"
#include "core/tuning/tuning.h"
#include "known_product.h"
#include "select.h"
#include "verdict.h"

#include <stdlib.h>

/* Of the first check. M and N end inside a tile. K is a whole number of blocks of any type. */
enum {
    M = 40,
    N = 11,
    K = 512,
};

/* Limits on a variant's check. Beyond them, no plugin's plan still changes much. */
#define MAX_K 32768
#define MAX_TOKENS 1024
#define MAX_BYTES (UINT64_C(64) << 20) /* of an operand */

static const int max_work_bits[] = {[QMAT_DEVICE_SOFTWARE] = 26,
                                    [QMAT_DEVICE_CPU] = 22,
                                    [QMAT_DEVICE_INTEGRATED] = 32,
                                    [QMAT_DEVICE_DISCRETE] = 36};

static bool is_fatal(enum qmat_status status)
{
    return status == QMAT_NO_MEMORY || status == QMAT_DEVICE_LOST;
}

/* Verdicts in memory, with the verdicts locked. */

static bool has_passed(const struct offer *offer, uint64_t key)
{
    for (size_t i = 0; i < offer->passed_count; i++)
        if (offer->passed[i] == key)
            return true;
    return false;
}

static enum qmat_status note_passed(struct offer *offer, uint64_t key)
{
    uint64_t *all = reallocarray(offer->passed, offer->passed_count + 1, sizeof *all);
    if (!all)
        return NO_MEMORY();
    all[offer->passed_count++] = key;
    offer->passed = all;
    return QMAT_OK;
}

static uint64_t key_of(const qmat_device *device, const struct offer *offer,
                       const struct offer *holder, enum qmat_op_kind kind)
{
    const uint64_t numbers[] = {(uint64_t) offer->impl.type, (uint64_t) offer->impl.rank, kind,
                                holder->plugin->build};
    return qmat_verdict_key(device, offer->plugin, offer->impl.kernels, numbers, sizeof numbers);
}

/* The first check */

static uint64_t first_key(const qmat_device *device, const struct offer *offer,
                          const struct offer *holder, enum qmat_op_kind kind)
{
    return qmat_tuning_digest(key_of(device, offer, holder, kind), device, offer);
}

/* One token reaches the mat-vec kernels, and N the others. */
static const struct first_run {
    uint64_t n;
    enum qmat_precision precision;
    bool subnormal;
} first_runs[] = {{1, QMAT_PRECISION_DEFAULT, true},
                  {N, QMAT_PRECISION_DEFAULT, true},
                  {1, QMAT_PRECISION_FAST, false}};

struct first_check {
    struct known_product product;
    atomic_bool wrong;
};

static enum qmat_status run_first(void *data, size_t index)
{
    struct first_check *check = data;
    const struct first_run *run = &first_runs[index];
    struct known_product product = check->product;
    product.y[product.kind == QMAT_OP_MUL_MAT_ID ? 2 : 1] = run->n;
    product.precision = MIN(run->precision, product.offer->impl.strictest);
    product.subnormal = run->subnormal;
    product.tuned =
        qmat_tuned_settings(product.device, product.offer, product.kind, product.precision, run->n);
    bool right;
    const enum qmat_status status = qmat_run_known_product(&product, &right);
    /* Kernels and settings that were made for other shapes need not suit this one. */
    const bool overridden = product.device->overrides && product.device->overrides[0];
    if (status == QMAT_UNSUPPORTED && (overridden || offer_is_partial(product.offer)))
        return QMAT_OK;
    TRY(status);
    if (!right)
        check->wrong = true;
    return right ? QMAT_OK : QMAT_FAILED;
}

static enum qmat_status check_pack(qmat_device *device, const struct offer *offer, uint64_t key)
{
    if (offer->impl.band_rows == 0)
        return QMAT_OK;
    bool right = false;
    TRY(qmat_run_known_pack(device, offer, &right));
    qmat_verdict_store(device, key, right);
    return right ? QMAT_OK : QMAT_FAILED;
}

static enum qmat_status check_first(qmat_device *device, const struct offer *offer,
                                    const struct offer *holder, enum qmat_op_kind kind,
                                    uint64_t key)
{
    bool right;
    if (qmat_verdict_load(device, key, &right))
        return right ? QMAT_OK : QMAT_FAILED;
    if (kind == QMAT_OP_PACK)
        return check_pack(device, offer, key);
    struct first_check check = {.product = {device, offer, holder, kind, .x_type = QMAT_TYPE_F32,
                                            .w = {K, M, 1, 1}, .y = {M, 1, 1, 1}}};
    /* In parallel, since nearly all of the time goes into compiling a kernel for each. */
    const enum qmat_status status =
        parallel_for(COUNT(first_runs), COUNT(first_runs), run_first, &check);
    if (status == QMAT_OK || check.wrong)
        qmat_verdict_store(device, key, !check.wrong);
    return status;
}

/* Sets `offer->failure` if it fails. Only trouble that is not the implementation's is an error. */
enum qmat_status qmat_verify(qmat_device *device, struct offer *offer, const struct offer *holder,
                             const struct requirements *required)
{
    if (!device->known_answers)
        return QMAT_OK;
    for (uint64_t due = required->ops & ~offer->verified; due && !offer->failure[0];
         due &= due - 1) {
        const enum qmat_op_kind kind = (enum qmat_op_kind)(due & -due);
        const uint64_t key = first_key(device, offer, holder, kind);
        enum qmat_status status = QMAT_OK;
        if (!has_passed(offer, key) &&
            (status = check_first(device, offer, holder, kind, key)) == QMAT_OK)
            status = note_passed(offer, key);
        if (is_fatal(status))
            return status;
        if (status == QMAT_OK)
            offer->verified |= kind;
        else
            qmat_set_aside(device, offer->plugin, "--type", qmat_type_get(offer->impl.type)->name,
                           offer->failure);
    }
    return QMAT_OK;
}

/* The check of a variant */

static uint64_t octave(uint64_t length)
{
    return 64 - (uint64_t) __builtin_clzll(length);
}

/* Up to 8 tokens each count may be a kernel of its own, and up to 128 each multiple of 8. */
static uint64_t class_of_tokens(uint64_t n)
{
    return n <= 8 ? n : n <= 128 ? roundup(n, 8) : 128 + octave(n - 1);
}

static uint64_t variant_key(const struct known_product *product)
{
    const uint64_t *w = product->w, *y = product->y;
    const bool experts = product->kind == QMAT_OP_MUL_MAT_ID;
    const uint64_t numbers[] = {(uint64_t) product->precision,
                                (uint64_t) product->x_type,
                                octave(w[0]),
                                w[0] % 128 == 0,
                                octave(w[1]),
                                octave(w[2] * w[3]),
                                class_of_tokens(y[experts ? 2 : 1]),
                                octave(experts ? y[1] : y[2] * y[3])};
    const uint64_t key =
        qmat_digest(key_of(product->device, product->offer, product->holder, product->kind),
                    numbers, sizeof numbers);
    return product->tuned ? qmat_digest(key, product->tuned, strlen(product->tuned)) : key;
}

static bool is_affordable(const struct known_product *product, bool by_work_too)
{
    const uint64_t *w = product->w, *y = product->y;
    const double vectors = (double) y[1] * (double) y[2] * (double) y[3];
    const double w_bytes = (double) qmat_known_matrix_bytes(product) * (double) (w[2] * w[3]);
    const double bytes = MAX(w_bytes, vectors * (double) MAX(w[0], w[1]) * sizeof(float));
    const size_t kind = MIN((size_t) product->device->found->info.kind, COUNT(max_work_bits) - 1);
    return bytes <= (double) MIN(MAX_BYTES, qmat_device_get_max_buffer(product->device)) &&
           (!by_work_too ||
            vectors * (double) (w[0] * w[1]) <= (double) (UINT64_C(1) << max_work_bits[kind]));
}

/* Rows go first, since a plan depends on them only until they fill the device. Bands repeat whole.
 */
static void shrink(struct known_product *product)
{
    uint64_t *w = product->w, *y = product->y;
    const bool experts = product->kind == QMAT_OP_MUL_MAT_ID;
    const uint64_t band = MAX(product->holder->impl.band_rows, 1);
    uint64_t *tokens = &y[experts ? 2 : 1];
    w[0] = MIN(w[0], MAX_K + w[0] % QMAT_SPAN);
    *tokens = MIN(*tokens, MAX_TOKENS);
    w[1] = MAX(w[1], M);
    if (w[1] > band)
        w[1] = roundup(w[1], band);
    while (!is_affordable(product, true) && w[1] >= 2 * MAX(band, M))
        w[1] = roundup(w[1] / 2, band);
    y[0] = w[1];
    while (!is_affordable(product, false) && w[2] * w[3] * y[1] * y[2] * y[3] > 1) {
        const bool batches = !experts && y[2] * y[3] > 1;
        w[2] = howmany(w[2], 2);
        w[3] = 1;
        if (batches) {
            y[2] = w[2];
            y[3] = 1;
        } else {
            y[*tokens > 1 && experts ? 2 : 1] = howmany(y[*tokens > 1 && experts ? 2 : 1], 2);
        }
    }
}

/* A variant that is refused in this shape cannot be checked, and is left to the op itself. */
static enum qmat_status check_variant(struct known_product *product, uint64_t key, bool *right)
{
    if (qmat_verdict_load(product->device, key, right))
        return QMAT_OK;
    shrink(product);
    const enum qmat_status status = qmat_run_known_product(product, right);
    if (status == QMAT_UNSUPPORTED) {
        *right = true;
        return QMAT_OK;
    }
    TRY(status);
    qmat_verdict_store(product->device, key, *right);
    return QMAT_OK;
}

/* Weights that it has packed already cannot change hands. Later ones do, in later processes too. */
static enum qmat_status condemn(qmat_device *device, struct offer *offer,
                                const struct offer *holder, enum qmat_op_kind kind)
{
    char failure[FAILURE_BYTES];
    qmat_verdict_store(device, first_key(device, offer, holder, kind), false);
    qmat_set_aside(device, offer->plugin, "--type", qmat_type_get(offer->impl.type)->name, failure);
    pthread_mutex_lock(&device->verdicts);
    memcpy(offer->failure, failure, sizeof failure);
    pthread_mutex_unlock(&device->verdicts);
    return FAIL(
        QMAT_UNSUPPORTED, "%s %s%s", offer->plugin->info.name, failure,
        offer_is_partial(offer) ? "" : "; create the weights again, for the next plugin to serve");
}

/* The lock is not held meanwhile, so two threads may both run a check. */
static enum qmat_status verify_slice(qmat_device *device, struct offer *offer,
                                     const struct offer *holder, const struct qmat_op *op,
                                     uint64_t tokens)
{
    struct known_product product = {device,
                                    offer,
                                    holder,
                                    op->kind,
                                    op->precision,
                                    op->x->type,
                                    .subnormal = true,
                                    .tuned = qmat_tuned_settings_of(device, offer, op, tokens)};
    memcpy(product.w, op->w->shape, sizeof product.w);
    memcpy(product.y, op->y->shape, sizeof product.y);
    product.y[n_dim(op)] = tokens;
    const uint64_t key = variant_key(&product);
    pthread_mutex_lock(&device->verdicts);
    bool right = has_passed(offer, key);
    pthread_mutex_unlock(&device->verdicts);
    if (right)
        return QMAT_OK;

    TRY(check_variant(&product, key, &right));
    if (!right)
        return condemn(device, offer, holder, op->kind);
    pthread_mutex_lock(&device->verdicts);
    const enum qmat_status status = note_passed(offer, key);
    pthread_mutex_unlock(&device->verdicts);
    return status;
}

/* A tuner checks its own candidates, and must see the settings of no other op. */
enum qmat_status qmat_verify_variant(qmat_device *device, const struct offer *offer,
                                     const struct offer *holder, const struct qmat_op *op)
{
    if (!device->known_answers || qmat_tuning_is_watched(device))
        return QMAT_OK;
    struct offer *own = &device->offers[offer - device->offers];
    const uint64_t tokens = op->y->shape[n_dim(op)], slice = qmat_tokens_in_op_slice(device, op);
    TRY(verify_slice(device, own, holder, op, slice));
    return tokens % slice ? verify_slice(device, own, holder, op, tokens % slice) : QMAT_OK;
}
