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
const char *qmat_impl_mismatch(const struct qmat_impl *impl, const struct requirements *required);

/* known_answer.c */
enum qmat_status qmat_verify(qmat_device *device, struct offer *offer,
                             const struct requirements *required);

#pragma GCC visibility pop

#endif
