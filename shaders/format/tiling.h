/* The tiled packing that every kernel in shaders/ reads. shaders/format/records.glsl describes it.
 */
#ifndef QMAT_KERNELS_TILING_H
#define QMAT_KERNELS_TILING_H

#include "core/common/status.h"

#include "shaders/mul_mat/interface.h"

/* Where the fields of a format go. It follows from the format alone. */
struct tiling {
    const struct qmat_format *format;
    uint32_t code_bits;   /* as the kernels see them; for floats, their width */
    uint32_t low_bits;    /* of a code, in the first words; the rest follow in words of their own */
    uint32_t zero;        /* what a code holds on top of its value */
    uint32_t row_words;   /* of one row in a record */
    uint32_t extra_bytes; /* likewise */
    /* The extra bits of a row: the high bits of its grid codes, and then these. */
    uint32_t nudges_at, scales_at, mins_at;
    uint32_t record_bytes;
    uint32_t block_units;
    uint32_t block_entry_bytes; /* for two rows; 0 if nothing is shared between units */
    uint32_t codebook_entries, codebook_entry_bytes;
};

struct tiling tiling_of(enum qmat_type type);

/* The place in a word of the byte for weight 0, 1, 2 or 3 of a quad. */
static inline uint32_t byte_of_weight(uint32_t weight)
{
    return (weight & 1) << 1 | (weight >> 1 & 1);
}

/* The packing functions of struct qmat_impl. */
uint64_t tiled_band_bytes(const struct qmat_impl *impl, uint64_t k);
void tiled_pack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *blocks,
                void *band);
void tiled_unpack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *band,
                  void *blocks);

static inline size_t codebook_bytes(const struct tiling *tiling)
{
    return (size_t) tiling->codebook_entries * tiling->codebook_entry_bytes;
}

/* For qmat_vk_constant(): from a qmat_format, the table that shaders/format/codebook.glsl reads. */
void tiled_codebook(const void *source, void *table);

#endif
