/* Tuning, as the rest of the core sees it. None of it is exported. */
#ifndef QMAT_TUNING_H
#define QMAT_TUNING_H

#include <qmat_plugin.h>

struct plugin;
struct node_offer;
struct offer;
struct tuning;

/* The tuning of the op that is being recorded, for qmat_op_setting(). The name is in the ABI. */
struct qmat_steering {
    const struct plugin *plugin;
    const char *tuned; /* settings, or NULL */
    bool was_tuned;    /* the plugin has been given one of them */
    void (*watcher)(void *data, const struct qmat_setting *setting, int64_t value);
    void *watcher_data;
};

/* The dimension of x and y whose length is n: the number of tokens. */
static inline size_t n_dim(const struct qmat_op *op)
{
    return op->kind == QMAT_OP_MUL_MAT_ID ? 2 : 1;
}

#pragma GCC visibility push(hidden)

/* tuning.c */

/* Sets `device->tuning`. A file that cannot be used is a warning, and no failure. */
enum qmat_status qmat_tuning_open(qmat_device *device);
void qmat_tuning_close(struct tuning *tuning);

bool qmat_tuning_is_watched(const qmat_device *device);

/* steering.c */

/* For a product, or one slice of its tokens, with all rows of the weights. An op that has
 * `steering` brings its own settings. */
struct qmat_steering qmat_tuning_of(const qmat_device *device, const struct offer *offer,
                                    const struct qmat_op *op);

/* For each output of a fused product, whose weights have those offers. Only an op of the host's is
 * reported to a watcher of ops. */
void qmat_tuning_of_fused(const qmat_device *device, const struct offer *const *offers,
                          const struct qmat_fused_op *op, bool of_host,
                          struct qmat_steering *tunings);

/* The settings that were tuned for such products of any shape, or NULL. */
const char *qmat_tuned_settings(const qmat_device *device, const struct offer *offer,
                                enum qmat_op_kind kind, enum qmat_precision precision, uint64_t n);

/* Those for `n` tokens of this very product. */
const char *qmat_tuned_settings_of(const qmat_device *device, const struct offer *offer,
                                   const struct qmat_op *op, uint64_t n);

/* The implementation's record(), with the values that were tuned for the op if they fit it. */
enum qmat_status qmat_tuning_record(const qmat_device *device, const struct offer *offer,
                                    void *list, const struct qmat_op *op);
enum qmat_status qmat_tuning_record_node(const qmat_device *device, const struct node_offer *offer,
                                         void *list, const struct qmat_node_op *op);

/* Adds to a digest all that tuning changes in an offer's kernels. */
uint64_t qmat_tuning_digest(uint64_t digest, const qmat_device *device, const struct offer *offer);

/* settings.c */

/* The settings must be declared, and within their ranges. `open`: the device is open already. */
enum qmat_status qmat_check_settings(const qmat_context *context, const char *settings, bool open);

/* The settings must be the plugin's own, within their ranges. */
enum qmat_status qmat_check_tuned_settings(const struct plugin *plugin, const char *settings);

#pragma GCC visibility pop

#endif
