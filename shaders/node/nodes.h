/* The kernels of every node but attention, as the Vulkan plugins see them. docs/kernels.md has an
 * overview. */
#ifndef QMAT_NODES_H
#define QMAT_NODES_H

#include <qmat_vulkan.h>

/* Offers them all, at QMAT_RANK_GENERIC. The device must have passed kernels_probe(). */
enum qmat_status nodes_offer(struct qmat_probe *probe);

/* The launchers, each in its own folder. */
enum qmat_status record_copy(void *list, const struct qmat_node_op *op);
enum qmat_status record_indexed_rows(void *list, const struct qmat_node_op *op);
enum qmat_status record_elementwise(void *list, const struct qmat_node_op *op);
enum qmat_status record_norm(void *list, const struct qmat_node_op *op);
enum qmat_status record_rope(void *list, const struct qmat_node_op *op);
enum qmat_status record_norm_rope(void *list, const struct qmat_node_op *op);
enum qmat_status record_softmax(void *list, const struct qmat_node_op *op);
enum qmat_status record_weighted_sum(void *list, const struct qmat_node_op *op);
enum qmat_status record_add_id(void *list, const struct qmat_node_op *op);
enum qmat_status record_reduce(void *list, const struct qmat_node_op *op);
enum qmat_status record_router(void *list, const struct qmat_node_op *op);
enum qmat_status record_ssm_conv(void *list, const struct qmat_node_op *op);
enum qmat_status record_recurrence(void *list, const struct qmat_node_op *op);

/* For the kernels that have limits. Each fails with QMAT_UNSUPPORTED beyond them. */
enum qmat_status norm_rope_fits(const qmat_vk *vk, const struct qmat_node_op *op);
enum qmat_status router_fits(const qmat_vk *vk, const struct qmat_node_op *op);
enum qmat_status ssm_conv_fits(const qmat_vk *vk, const struct qmat_node_op *op);
enum qmat_status recurrence_fits(const qmat_vk *vk, const struct qmat_node_op *op);

#endif
