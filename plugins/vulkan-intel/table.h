/* The kernels and tile sizes for each generation of Intel's GPUs. */
#ifndef QMAT_INTEL_TABLE_H
#define QMAT_INTEL_TABLE_H

#include "shaders/mul_mat/kernels.h"

enum generation {
    OLDER = 0,  /* up to Ice Lake: no dot products in hardware */
    XE_HPG = 1, /* Alchemist, and the integrated parts from Tiger Lake to Arrow Lake */
    XE2 = 2,    /* Battlemage, Lunar Lake and later */
};

struct intel {
    enum generation generation;
    bool has_matrices; /* cooperative matrices that are both fast and safe to use */
    struct mma mma;
    char kernels[128];
};

/* Fills in `kernels`. */
void describe_kernels(const struct qmat_vk_info *gpu, struct intel *intel);

/* The ops on a type for which this plugin should beat the generic one. */
uint64_t ops_to_offer(const struct intel *intel, enum qmat_type type);

planner_fn record_from_table; /* `data` is the struct intel */

#endif
