/* The kernels and tiles that each kind of device starts from. Those of Adreno follow from public
 * reports, and have not been timed: see docs/adreno.md. */
#include "plugins/opencl-adreno/mul_mat/job.h"

/* The texture cache is the fastest path to memory. Tiles are small, as registers and local memory
 * are scarce. */
static const struct preference adreno_7xx = {
    .mat_vec_limit = 4,
    .mul_mat = IMAGE,
    .plans = {
        {MAT_VEC, .threads = 128, .tile_m = 64, .tile_n = 2, .wave = HALF_WAVE, .weight_image = 1},
        {TILED, .tile_m = 64, .tile_n = 64, .thread_tile_m = 4, .thread_tile_n = 8,
         .wave = FULL_WAVE, .weight_image = 1},
        {IMAGE, .tile_m = 512, .tile_n = 8, .thread_tile_m = 4, .thread_tile_n = 8,
         .wave = FULL_WAVE, .weight_image = 1, .half_products = 1},
    }};

/* Waves always have 64 threads. */
static const struct preference adreno_8xx = {
    .mat_vec_limit = 4,
    .mul_mat = IMAGE,
    .plans = {
        {MAT_VEC, .threads = 128, .tile_m = 64, .tile_n = 2, .weight_image = 1},
        {TILED, .tile_m = 64, .tile_n = 64, .thread_tile_m = 4, .thread_tile_n = 8,
         .weight_image = 1},
        {IMAGE, .tile_m = 256, .tile_n = 16, .thread_tile_m = 4, .thread_tile_n = 8,
         .weight_image = 1, .half_products = 1},
    }};

/* Timed on an H100. */
static const struct preference other_gpu = {
    .mat_vec_limit = 8,
    .mul_mat = TILED,
    .plans = {
        {MAT_VEC, .threads = 1024, .tile_m = 32, .tile_n = 4, .prefetch_depth = 1},
        {TILED, .tile_m = 128, .tile_n = 128, .thread_tile_m = 8, .thread_tile_n = 8},
        {IMAGE, .tile_m = 128, .tile_n = 32, .thread_tile_m = 4, .thread_tile_n = 8,
         .half_products = 1},
    }};

/* Software devices only run tests, whose small shapes waste less work in small tiles. */
static const struct preference software = {
    .mat_vec_limit = 8,
    .mul_mat = TILED,
    .plans = {
        {MAT_VEC, .threads = 16, .tile_m = 16, .tile_n = 1},
        {TILED, .tile_m = 32, .tile_n = 16, .thread_tile_m = 4, .thread_tile_n = 8},
        {IMAGE, .tile_m = 32, .tile_n = 16, .thread_tile_m = 4, .thread_tile_n = 8,
         .half_products = 1},
    }};

struct preference preference_for(const struct ocl_info *info)
{
    /* An Adreno that does not give its model is an old one. */
    if (info->adreno)
        return info->model >= 800 ? adreno_8xx : adreno_7xx;
    return info->kind == QMAT_DEVICE_SOFTWARE ? software : other_gpu;
}
