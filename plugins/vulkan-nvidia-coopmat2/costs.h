/* The cost model by which the tensor-core kernel's tiles are chosen. docs/kernels.md describes it,
 * and bench/plans/model.py is the same model in Python: change both, and fit it again. */
#ifndef QMAT_NVIDIA_COSTS_H
#define QMAT_NVIDIA_COSTS_H

#include "plans.h"

/* Formats of a class have records of similar size, and take about as long to decode. */
enum format_class {
    LIKE_Q4_K,
    LIKE_Q6_K,
    LIKE_Q8_0,
    LIKE_IQ4_XS,
    LIKE_IQ2_S,
    LIKE_F16,
    LIKE_F32,
    FORMAT_CLASSES
};

struct warp_tile {
    uint32_t rows, tokens;
    uint32_t w_prefetch, x_prefetch; /* the fastest that were tried */
    uint32_t resident_warps;         /* on an SM, by the registers that the compiler takes */
    uint32_t step_ns;                /* that a busy SM spends on one step of one warp */
};

/* Times are in nanoseconds. */
struct machine {
    float launch, convert; /* the same for every plan; they only matter to the fit */
    float memory;          /* for a byte of weights */
    float saturation;      /* bytes in flight on an SM, at which memory gives half its rate */
    float cache;           /* for a byte that one SM reads from the L2 */
    float latency, alone;  /* a warp that is alone takes latency + alone * step_ns for a step */
    float wave;            /* a workgroup's fixed time, which its neighbours on the SM hide */
    float codebook;        /* for a workgroup to load it */
    float result;          /* for an accumulator in the epilogue */
    float crowding;        /* what a step gains in cost if its registers are cut by half */
    float reduce, partial; /* the split-k pass, and each partial result in it */
};

/* fitted.c. A class's tiles are sorted by rows and then tokens, and end with zeros. */
#define MAX_WARP_TILES 16
extern const struct machine machine;
extern const struct warp_tile warp_tiles[FORMAT_CLASSES][MAX_WARP_TILES];

/* For any op on packed weights but mul_mat_id. */
struct plan cheapest_plan(const struct job *job, const struct mma *mma);

/* expert_plans.c */
struct plan plan_experts(const struct job *job, const struct mma *mma);

/* The most warps whose reduction buffers fit in shared memory. */
uint32_t max_reduction_warps(const struct job *job, const struct mma *mma, uint32_t warp_tile_m);

#endif
