/* What the two files of the clocked plugin share. */
#ifndef QMAT_TESTS_CLOCKED_H
#define QMAT_TESTS_CLOCKED_H

#include <qmat_plugin.h>

#pragma GCC visibility push(hidden)

/* clocked.c */

/* Reads a product's settings, and gives its time in units of the usual one. */
enum qmat_status clocked_plan(const struct qmat_impl *impl, const struct qmat_op *op, double *time,
                              bool *skipped);
enum qmat_status clocked_pass_time(void *list, double time);

/* clocked_layers.c */
enum qmat_status clocked_accepts_fused(const struct qmat_impl *impl, void *handle,
                                       const struct qmat_fused_op *op);
enum qmat_status clocked_record_fused(const struct qmat_impl *impl, void *list,
                                      const struct qmat_fused_op *op);
enum qmat_status clocked_offer_attention(struct qmat_probe *probe);

#pragma GCC visibility pop

#endif
