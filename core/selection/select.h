/* The choice of an implementation among those that plugins offer. */
#ifndef QMAT_SELECT_H
#define QMAT_SELECT_H

#include "core/device/device.h"

/* What is asked of an implementation. */
struct requirements {
    enum qmat_type type;
    uint64_t ops;
    enum qmat_precision precision;
    uint64_t k; /* 0 if not known */
};

#pragma GCC visibility push(hidden)

/* select.c */
enum qmat_status qmat_check_precision(enum qmat_precision precision);
enum qmat_status qmat_select(qmat_device *device, const struct requirements *required,
                             const struct offer **offer);
/* The offer that has got the op's variant right: `packing` for packed weights, or if that is NULL,
 * the best for a plain tensor. */
enum qmat_status qmat_select_for_op(qmat_device *device, const struct qmat_op *op,
                                    const struct offer *packing, const struct offer **offer);
const char *qmat_impl_mismatch(const struct qmat_impl *impl, const struct requirements *required);
/* Why an implementation that could serve is not the one that does. */
void qmat_explain_rank(int32_t rank, int32_t best_rank, const struct plugin *best,
                       char text[MESSAGE_BYTES]);

/* select_node.c. Without `verify`, known answers that are due are taken to pass. */
enum qmat_status qmat_select_node(qmat_device *device, const struct qmat_node_op *op, bool verify,
                                  const struct node_offer **offer);
enum qmat_status qmat_explain_node(qmat_device *device, const struct qmat_node_op *op, bool verify,
                                   void (*each)(void *data, const struct qmat_choice *choice),
                                   void *data);

/* known_node.c */
enum qmat_status qmat_verify_node(qmat_device *device, struct node_offer *offer);

/* known_fused.c. Whether the offer may fuse; one that is set aside may not. Without `verify`, a
 * known answer that is due is taken to pass. */
enum qmat_status qmat_verify_fused(qmat_device *device, const struct offer *offer, bool verify,
                                   bool *right);

/* known_product.c */
/* `count` weights for a known answer. With `subnormal`, about half of their scales are that. */
void qmat_known_blocks(const struct qmat_format *format, size_t count, bool subnormal,
                       uint32_t *seed, uint8_t *blocks);

/* known_pack.c. After a wrong result, qmat_last_error() says how wrong. */
enum qmat_status qmat_run_known_pack(qmat_device *device, const struct offer *offer, bool *right);

/* verify_product.c */
enum qmat_status qmat_verify(qmat_device *device, struct offer *offer,
                             const struct requirements *required);
/* Before an op is recorded. If its variant miscomputes, the offer is set aside, and the status is
 * QMAT_UNSUPPORTED. */
enum qmat_status qmat_verify_variant(qmat_device *device, const struct offer *offer,
                                     const struct qmat_op *op);

#pragma GCC visibility pop

#endif
