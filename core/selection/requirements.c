/* What a host may ask for, and whether an implementation has it. */
#include "select.h"

enum qmat_status qmat_check_precision(enum qmat_precision precision)
{
    REQUIRE(precision >= QMAT_PRECISION_FAST && precision <= QMAT_PRECISION_EXACT,
            "%d is not a precision", (int) precision);
    return QMAT_OK;
}

/* Why an implementation of the right type cannot serve, or NULL if it can. */
const char *qmat_impl_mismatch(const struct qmat_impl *impl, const struct requirements *required)
{
    const uint64_t missing = required->ops & ~impl->ops;
    if (missing & QMAT_OP_MUL_MAT)
        return "has no mul_mat on packed weights";
    if (missing & QMAT_OP_MUL_MAT_ID)
        return "has no mul_mat_id";
    if (missing & QMAT_OP_PACK)
        return "cannot pack weights on the device";
    if (missing)
        return "has no mul_mat on plain tensors";
    if (required->precision > impl->strictest)
        return "has no kernel of that precision";
    if (required->k && impl->band_rows && impl->band_bytes(impl, required->k) == 0)
        return "does not take rows of that length";
    return NULL;
}
