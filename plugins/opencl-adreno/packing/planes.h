/* The packing: transposed planes, as kernels/format/planes.cl describes them. */
#ifndef QMAT_OPENCL_PLANES_H
#define QMAT_OPENCL_PLANES_H

#include "core/common/families.h"
#include "core/common/status.h"

#include "kernels/common/interface.h"

/* Where the fields of a format go. It follows from the format alone. */
struct layout {
    const struct qmat_format *format;
    uint32_t block_units;
    uint32_t signs_at, nudges_at, scales_at, mins_at; /* in bits, in a record */
    uint32_t record_words, tail_bits;
};

struct layout layout_of(enum qmat_type type);

/* Where the planes of a row start and end, in words. */
struct planes {
    uint32_t tails_at, halves_at, words;
};

struct planes planes_of(const struct layout *layout, uint64_t k);

/* The packing functions of struct qmat_impl. */
uint64_t planes_band_bytes(const struct qmat_impl *impl, uint64_t k);
void planes_pack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *blocks,
                 void *band);
void planes_unpack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *band,
                   void *blocks);

/* The table that kernels/format/decode.cl gathers from. Its size is 0 for a format that needs none.
 */
size_t codebook_bytes(const struct qmat_format *format);
void codebook_fill(const void *format, void *codebook);

/* The largest magnitude among the integer values of a quantized format. */
int largest_value(const struct qmat_format *format);

#endif
