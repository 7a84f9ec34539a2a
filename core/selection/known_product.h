/* A product on made-up operands, whose answer the core knows. */
#ifndef QMAT_KNOWN_PRODUCT_H
#define QMAT_KNOWN_PRODUCT_H

#include "core/device/device.h"

struct known_product {
    qmat_device *device;
    const struct offer *offer, *holder;
    enum qmat_op_kind kind;
    enum qmat_precision precision;
    enum qmat_type x_type;
    uint64_t w[QMAT_MAX_DIMS]; /* its shape */
    uint64_t y[QMAT_MAX_DIMS]; /* likewise; x has k in place of m */
    bool subnormal;            /* about half of the scales, or of f16 weights, are subnormal */
    const char *tuned;         /* settings, or NULL */
};

#pragma GCC visibility push(hidden)

/* The bytes of one of its matrices; 0 if the implementation does not take its k. */
uint64_t qmat_known_matrix_bytes(const struct known_product *product);

/* Runs it. After a wrong result, qmat_last_error() says how wrong. QMAT_UNSUPPORTED if the
 * implementation declines it. */
enum qmat_status qmat_run_known_product(const struct known_product *product, bool *right);

#pragma GCC visibility pop

#endif
