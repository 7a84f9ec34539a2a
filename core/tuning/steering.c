/* How tuned settings reach the ops that they are for. */
#include "core/device/device.h"
#include "state.h"

#include <string.h>

/* What entries are matched against. */
struct op_key {
    const struct plugin *plugin;
    const struct tunable_op *op;
    enum qmat_type type;
    enum qmat_precision precision;
    uint64_t n;
    bool has_shape;                /* otherwise only entries for all shapes match */
    uint64_t lengths[MAX_LENGTHS]; /* in the order of their names in `op` */
};

/* An entry with a shape comes before those without. Otherwise, the last counts. */
static const char *look_up(const struct tuning *tuning, const struct op_key *key)
{
    const char *for_all_shapes = NULL;
    for (size_t i = tuning->file.entry_count; i-- > 0;) {
        const struct tuning_entry *entry = &tuning->file.entries[i];
        const struct qmat_tuning_entry *tuned = &entry->tuned;
        if (entry->op != key->op || tuned->type != key->type ||
            tuned->precision != key->precision || key->n < tuned->least_n ||
            key->n > tuned->most_n || strcmp(tuned->plugin, key->plugin->info.name) != 0)
            continue;
        if (tuned->shape && key->has_shape && qmat_shape_has(&entry->shape, key->lengths))
            return tuned->settings;
        if (!tuned->shape && !for_all_shapes)
            for_all_shapes = tuned->settings;
    }
    return for_all_shapes;
}

/* 1, 2, 3-4, 5-8 and so on. */
static struct range octave_of(uint64_t length)
{
    uint64_t end = 1;
    while (end < MIN(length, UINT32_MAX))
        end *= 2;
    return (struct range){(uint32_t) (end / 2 + 1), (uint32_t) MIN(end, UINT32_MAX)};
}

static void report(const struct tuning *tuning, const struct op_key *key, const char *settings)
{
    if (!tuning->op_watcher || key->precision == QMAT_PRECISION_EXACT)
        return;
    struct shape shape;
    for (size_t i = 0; i < MAX_LENGTHS; i++)
        shape.lengths[i].least = shape.lengths[i].most =
            (uint32_t) MIN(MAX(key->lengths[i], 1), UINT32_MAX);
    if (key->op == &qmat_tunable_ops[TUNABLE_ATTENTION]) /* the cache grows with every token */
        shape.lengths[0] = octave_of(key->lengths[0]);
    char text[SHAPE_TEXT_BYTES];
    qmat_shape_print(key->op, &shape, text);
    const struct range n = octave_of(key->n);
    tuning->op_watcher(tuning->op_watcher_data,
                       QMAT_PARAMS(qmat_tuning_entry, .plugin = key->plugin->info.name,
                                   .op = key->op->name, .shape = text, .type = key->type,
                                   .precision = key->precision, .least_n = n.least,
                                   .most_n = n.most, .settings = settings ? settings : ""));
}

/* A watcher of settings turns the file off. */
static const char *in_force(const struct tuning *tuning, const char *settings)
{
    return tuning->watcher ? NULL : settings;
}

static struct qmat_steering steering_with(const struct tuning *tuning, const struct plugin *plugin,
                                          const char *settings)
{
    return (struct qmat_steering){.plugin = plugin,
                                  .tuned = settings,
                                  .watcher = tuning->watcher,
                                  .watcher_data = tuning->watcher_data};
}

static struct qmat_steering steering_for(const struct tuning *tuning, const struct op_key *key)
{
    const char *settings = look_up(tuning, key);
    report(tuning, key, settings);
    return steering_with(tuning, key->plugin, in_force(tuning, settings));
}

/* Whether to record an op again, without the tuned values that it has refused. */
static bool drop_if_refused(const qmat_device *device, struct qmat_steering *op_tuning,
                            enum qmat_status status)
{
    if (status != QMAT_UNSUPPORTED || !op_tuning->was_tuned)
        return false;
    qmat_log(device, QMAT_LOG_DEBUG, "%s does not suit this op: %s", op_tuning->tuned,
             qmat_last_error());
    op_tuning->tuned = NULL;
    return true;
}

/* Products */

static struct op_key key_of_any_shape(const struct offer *offer, enum qmat_op_kind kind,
                                      enum qmat_precision precision, uint64_t n)
{
    return (struct op_key){offer->plugin, qmat_tunable_op_of(kind), offer->impl.type, precision,
                           .n = n};
}

static struct op_key key_of_product(const struct offer *offer, const struct qmat_op *op, uint64_t n)
{
    const uint64_t *w = op->w->shape, *y = op->y->shape;
    struct op_key key = key_of_any_shape(offer, op->kind, op->precision, n);
    const bool experts = op->kind == QMAT_OP_MUL_MAT_ID;
    const uint64_t lengths[MAX_LENGTHS] = {w[1], w[0], experts ? w[2] : y[2] * y[3],
                                           experts ? y[1] : 0};
    key.has_shape = true;
    memcpy(key.lengths, lengths, sizeof lengths);
    return key;
}

const char *qmat_tuned_settings(const qmat_device *device, const struct offer *offer,
                                enum qmat_op_kind kind, enum qmat_precision precision, uint64_t n)
{
    const struct op_key key = key_of_any_shape(offer, kind, precision, n);
    return in_force(device->tuning, look_up(device->tuning, &key));
}

const char *qmat_tuned_settings_of(const qmat_device *device, const struct offer *offer,
                                   const struct qmat_op *op, uint64_t n)
{
    const struct op_key key = key_of_product(offer, op, n);
    return in_force(device->tuning, look_up(device->tuning, &key));
}

struct qmat_steering qmat_tuning_of(const qmat_device *device, const struct offer *offer,
                                    const struct qmat_op *op)
{
    if (op->steering)
        return steering_with(device->tuning, offer->plugin, op->steering->tuned);
    const struct op_key key = key_of_product(offer, op, op->y->shape[n_dim(op)]);
    return steering_for(device->tuning, &key);
}

enum qmat_status qmat_tuning_record(const qmat_device *device, const struct offer *offer,
                                    void *list, const struct qmat_op *op)
{
    struct qmat_steering op_tuning = qmat_tuning_of(device, offer, op);
    struct qmat_op tuned_op = *op;
    tuned_op.steering = &op_tuning;
    const enum qmat_status status = offer->impl.record(&offer->impl, list, &tuned_op);
    return drop_if_refused(device, &op_tuning, status)
               ? offer->impl.record(&offer->impl, list, &tuned_op)
               : status;
}

/* Fused products. An entry for the whole op serves all its outputs, as it did when it was timed.
 * Without one, each output takes what mul_mat has for all shapes. An entry for one shape of mul_mat
 * was proved on that product alone, and does not count here. */

void qmat_tuning_of_fused(const qmat_device *device, const struct offer *const *offers,
                          const struct qmat_fused_op *op, bool of_host,
                          struct qmat_steering *tunings)
{
    const struct tuning *tuning = device->tuning;
    const uint64_t n = op->x->shape[1];
    uint64_t rows = 0, matrices = 0;
    size_t count = 0, largest = 0;
    for (; count < QMAT_MAX_FUSED_OUTPUTS && op->outputs[count]; count++) {
        const struct qmat_fused_output_op *output = op->outputs[count];
        matrices += output->gate ? 2 : 1;
        rows += output->w->shape[1] * (output->gate ? 2 : 1);
        if (output->w->shape[1] > op->outputs[largest]->w->shape[1])
            largest = count;
    }
    const struct op_key whole = {offers[0]->plugin,
                                 &qmat_tunable_ops[TUNABLE_FUSED],
                                 offers[largest]->impl.type,
                                 op->precision,
                                 n,
                                 .has_shape = true,
                                 .lengths = {rows, op->x->shape[0], matrices}};
    const char *for_whole = look_up(tuning, &whole);
    for (size_t i = 0; i < count; i++) {
        const struct op_key own = key_of_any_shape(offers[i], QMAT_OP_MUL_MAT, op->precision, n);
        const char *settings = for_whole ? for_whole : look_up(tuning, &own);
        if (i == largest && of_host)
            report(tuning, &whole, settings);
        tunings[i] = steering_with(tuning, whole.plugin, in_force(tuning, settings));
    }
}

/* Nodes */

enum qmat_status qmat_tuning_record_node(const qmat_device *device, const struct node_offer *offer,
                                         void *list, const struct qmat_node_op *op)
{
    if (op->opcode != QMAT_NODE_ATTENTION || op->steering)
        return offer->impl.record(&offer->impl, list, op);
    const uint64_t *keys = op->src[1]->shape, *dst = op->dst->shape;
    const struct op_key key = {offer->plugin,
                               &qmat_tunable_ops[TUNABLE_ATTENTION],
                               op->src[1]->type,
                               op->precision,
                               dst[1],
                               .has_shape = true,
                               .lengths = {keys[1], keys[0], dst[0], dst[2], keys[2], dst[3]}};
    struct qmat_steering op_tuning = steering_for(device->tuning, &key);
    struct qmat_node_op tuned_op = *op;
    tuned_op.steering = &op_tuning;
    const enum qmat_status status = offer->impl.record(&offer->impl, list, &tuned_op);
    return drop_if_refused(device, &op_tuning, status)
               ? offer->impl.record(&offer->impl, list, &tuned_op)
               : status;
}

uint64_t qmat_tuning_digest(uint64_t digest, const qmat_device *device, const struct offer *offer)
{
    const struct tuning *tuning = device->tuning;
    for (size_t i = 0; !tuning->watcher && i < tuning->file.entry_count; i++) {
        const struct tuning_entry *entry = &tuning->file.entries[i];
        const struct qmat_tuning_entry *tuned = &entry->tuned;
        if (tuned->type != offer->impl.type || strcmp(tuned->plugin, offer->plugin->info.name) != 0)
            continue;
        const int64_t ops[] = {entry->op - qmat_tunable_ops, tuned->precision, tuned->least_n,
                               tuned->most_n};
        digest = qmat_digest(digest, ops, sizeof ops);
        digest = qmat_digest(digest, &entry->shape, sizeof entry->shape);
        digest = qmat_digest(digest, tuned->settings, strlen(tuned->settings) + 1);
    }
    return digest;
}
