/* The tiled packing of weights, which every Vulkan kernel reads. records.glsl describes it.
 * Plugins outside this tree read it too: any change of the layout needs a new QMAT_VK_TILED. */
#ifndef QMAT_KERNELS_TILING_H
#define QMAT_KERNELS_TILING_H

#include "core/common/families.h"
#include "core/common/status.h"

#include "shaders/mul_mat/interface.h"

#define CONSTANT_ID(id, name) name = (id),
enum constant {
    FOR_EACH_CONSTANT(CONSTANT_ID) CONSTANT_COUNT
};

/* Where the fields of a format go. It follows from the format alone. */
struct tiling {
    const struct qmat_format *format;
    uint32_t code_bits;   /* as the kernels see them; for floats, their width */
    uint32_t low_bits;    /* in the first bit plane; the other bits form a second */
    uint32_t zero;        /* the zero point: code = value + zero */
    uint32_t row_words;   /* of one row in a record */
    uint32_t extra_bytes; /* likewise */
    /* Bit offsets in a row's extra bytes, which start with the high bits of its grid indices. */
    uint32_t nudges_at, scales_at, mins_at;
    uint32_t record_bytes;
    uint32_t block_units;
    uint32_t block_entry_bytes; /* for two rows; 0 if nothing is shared between units */
    uint32_t codebook_entries, codebook_entry_bytes;
};

struct tiling tiling_of(enum qmat_type type);

/* Which byte of a word holds weight 0, 1, 2 or 3 of a quad. */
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

/* Sets the specialisation constants of the format, from FAMILY to CODEBOOK_ENTRIES. */
void tiled_constants(const struct tiling *tiling, uint32_t *constant);

/* For qmat_vk_constant(): from a qmat_format, the table that shaders/format/codebook.glsl reads. */
void tiled_codebook(const void *source, void *table);

/* The same for the table of bit_map.h. Formats that store floats need none. */
size_t bit_map_bytes(const struct tiling *tiling);
void tiled_bit_map(const void *source, void *table);

/* For qmat_impl.record_pack. */
enum qmat_status record_tiled_pack(const struct qmat_impl *impl, void *list,
                                   const struct qmat_operand *w, const struct qmat_operand *blocks);

#endif
