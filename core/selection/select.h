/* The choice of an implementation among those that plugins offer. */
#ifndef QMAT_SELECT_H
#define QMAT_SELECT_H

#include "core/list/list.h"

/* What is asked of an implementation. */
struct requirements {
    enum qmat_type type;
    uint64_t ops;
    enum qmat_precision precision;
    uint64_t k; /* 0 if not known */
};

#define NO_STAND_IN "does not stand in for a plugin that was asked for by name"

#pragma GCC visibility push(hidden)

/* requirements.c */
enum qmat_status qmat_check_precision(enum qmat_precision precision);
const char *qmat_impl_mismatch(const struct qmat_impl *impl, const struct requirements *required);

/* select.c */
enum qmat_status qmat_select(qmat_device *device, const struct requirements *required,
                             const struct offer **offer);
/* Fills in the offer, which has got the op's variant right: a partial one that accepts the op, or
 * else that of the packed weights, or the best for a plain tensor. */
enum qmat_status qmat_select_for_op(qmat_device *device, struct selected_op *selected);
/* Why an implementation that could serve is not the one that does. */
void qmat_explain_rank(int32_t rank, int32_t best_rank, const struct plugin *best, bool forced,
                       char text[MESSAGE_BYTES]);

/* select_partial.c. A `holder` is the offer that packs the weights, here and below. For an offer
 * that is not partial, it is that offer itself. */

/* True, with the reason, if the two have different packings. */
bool qmat_partial_misreads(const struct offer *partial, const struct offer *holder,
                           char text[MESSAGE_BYTES]);
bool qmat_has_partial_above(const qmat_device *device, const struct offer *holder, uint64_t ops);
/* `selected` comes with the holder, and gets in its place the best partial offer above that which
 * accepts the op. Without `verify`, known answers that are due are taken to pass. */
enum qmat_status qmat_select_partial(qmat_device *device, struct selected_op *selected,
                                     bool verify);

/* select_node.c. Without `verify`, known answers that are due are taken to pass. */
enum qmat_status qmat_select_node(qmat_device *device, const struct qmat_node_op *op, bool verify,
                                  const struct node_offer **offer);
enum qmat_status qmat_explain_node(qmat_device *device, const struct qmat_node_op *op, bool verify,
                                   void (*each)(void *data, const struct qmat_choice *choice),
                                   void *data);

/* known_node.c. With the verdicts locked; it unlocks them while the check runs. */
enum qmat_status qmat_verify_node(qmat_device *device, struct node_offer *offer);

/* verify_fused.c. Whether the offer may fuse; one that is set aside may not. Without `verify`, a
 * known answer that is due is taken to pass. */
enum qmat_status qmat_verify_fused(qmat_device *device, enum fusion fusion,
                                   const struct offer *offer, const struct offer *holder,
                                   bool verify, bool *right);

/* known_fused.c, known_experts.c. After a wrong result, qmat_last_error() says how wrong. */
enum qmat_status qmat_run_known_fused(qmat_device *device, const struct offer *offer,
                                      const struct offer *holder, bool *right);
enum qmat_status qmat_run_known_experts(qmat_device *device, const struct offer *offer,
                                        const struct offer *holder, bool *right);

/* known_product.c */
/* `count` weights for a known answer. With `subnormal`, about half of their scales are that. */
void qmat_known_blocks(const struct qmat_format *format, size_t count, bool subnormal,
                       uint32_t *seed, uint8_t *blocks);

/* known_pack.c. After a wrong result, qmat_last_error() says how wrong. */
enum qmat_status qmat_run_known_pack(qmat_device *device, const struct offer *offer, bool *right);

/* verify_product.c */
enum qmat_status qmat_verify(qmat_device *device, struct offer *offer, const struct offer *holder,
                             const struct requirements *required);
/* Before an op is recorded. If its variant miscomputes, the offer is set aside, and the status is
 * QMAT_UNSUPPORTED. */
enum qmat_status qmat_verify_variant(qmat_device *device, const struct offer *offer,
                                     const struct offer *holder, const struct qmat_op *op);

#pragma GCC visibility pop

#endif
