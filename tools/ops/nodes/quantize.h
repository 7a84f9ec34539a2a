/* The quantized row types: q8_0, q4_0, q4_1, q5_0, q5_1 and iq4_nl. How their scales and codes are
 * chosen follows the reference quantizers of ggml (ggml-quants.c, MIT licence). */
#ifndef QMAT_TOOLS_QUANTIZE_H
#define QMAT_TOOLS_QUANTIZE_H

#include <qmat.h>

#define BLOCK_VALUES 32

/* For test data: whole blocks near `values`. A block of equal values, NaN included, is exact if f16
 * holds that value. */
void blocks_encode(enum qmat_type type, const float *values, uint64_t count, void *blocks);

/* NULL if ggml's reference quantizer makes `block` of the finite values `x`, but for rounding ties.
 * Otherwise what differs, for the caller to free(). */
char *block_mismatch(enum qmat_type type, const double x[BLOCK_VALUES], const void *block);

#endif
