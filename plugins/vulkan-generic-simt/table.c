/* The first row that matches the vendor and the type wins. Only NVIDIA's rows were measured, on an
 * H100; the others follow published results for similar kernels. */
#include "table.h"

#define ANY_VENDOR 0
#define VENDOR_AMD 0x1002
#define VENDOR_NVIDIA 0x10de

enum types {
    FLOATS = 1,
    LOOKUP_TYPES = 2,
    OTHER_TYPES = 4,
    ALL_TYPES = 7,
};

/* The fastest for each kernel. They fall back where the device or the precision rules these out. */
#define INTEGERS .arithmetic = ARITHMETIC_INT16
#define HALF_PAIRS .arithmetic = ARITHMETIC_F16

/* 8 x 8 thread tiles are 1.5 times as fast as 4 x 4 on an H100, but spill on GPUs with a small
 * register file. 16 x 8 is no faster in f32, and leaves halves no registers
 * for partial sums. */
#define LARGE_TILES                                                              \
    {                                                                            \
        HALF_PAIRS, .thread_tile_m = 8, .thread_tile_n = 8, .warp_threads_m = 8, \
                    .codebook_copies = 1                                         \
    }
#define SMALL_TILES                                                              \
    {                                                                            \
        HALF_PAIRS, .thread_tile_m = 4, .thread_tile_n = 4, .warp_threads_m = 8, \
                    .codebook_copies = 1                                         \
    }
#define MAT_VEC(threads_, ...)                                          \
    {                                                                   \
        INTEGERS, .threads = (threads_), .warp_tile_m = 16, __VA_ARGS__ \
    }

static const struct row {
    uint32_t vendor;
    enum types types;
    struct preference preference;
} rows[] = {
    {VENDOR_NVIDIA, FLOATS, {8, MAT_VEC(256, .codebook_copies = 0), LARGE_TILES}},
    {VENDOR_NVIDIA, LOOKUP_TYPES, {8, MAT_VEC(1024, .codebook_copies = 32), LARGE_TILES}},
    {VENDOR_NVIDIA, ALL_TYPES, {8, MAT_VEC(512, .codebook_copies = 1), LARGE_TILES}},
    {VENDOR_AMD, ALL_TYPES, {8, MAT_VEC(256, .codebook_copies = 1), LARGE_TILES}},
    {ANY_VENDOR, ALL_TYPES, {4, MAT_VEC(128, .codebook_copies = 1), SMALL_TILES}},
};

static enum types types_of(const struct qmat_format *format)
{
    if (stores_floats(format))
        return FLOATS;
    return format->family == QMAT_FAMILY_LOOKUP ? LOOKUP_TYPES : OTHER_TYPES;
}

/* From the figures of AMD's compiler: see tests/radv/. Partial sums in halves double a thread
 * tile's registers, and 8 x 8 then spills. Before RDNA, which brought subgroups of 32, a kernel of
 * over 128 registers leaves one wave to a SIMD. */
static void fit_amd_registers(const struct job *job, struct preference *preference)
{
    const bool before_rdna = job->gpu->min_subgroup_size == 64;
    if (before_rdna || job->op->precision == QMAT_PRECISION_FAST)
        preference->mul_mat.thread_tile_n = 4;
    /* A narrow tile has few threads, each of which would hold several records. */
    if (before_rdna && job->tokens <= 32)
        preference->mul_mat.thread_tile_m = 4;
    if (before_rdna)
        preference->mat_vec.tile_n = 3;
}

struct preference preference_for(const struct job *job)
{
    const struct row *row = rows;
    while ((row->vendor != ANY_VENDOR && row->vendor != job->gpu->vendor_id) ||
           !(row->types & types_of(job->tiling.format)))
        row++;

    /* Emulated dot products are slower than halves. */
    struct preference preference = row->preference;
    if (!job->gpu->integer_dot_fast)
        preference.mat_vec.arithmetic = ARITHMETIC_F16;
    if (row->vendor == VENDOR_AMD)
        fit_amd_registers(job, &preference);
    return preference;
}
