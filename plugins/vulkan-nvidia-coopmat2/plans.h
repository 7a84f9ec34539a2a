/* Which kernel serves an op on an NVIDIA GPU, and with what tiles. */
#ifndef QMAT_NVIDIA_PLANS_H
#define QMAT_NVIDIA_PLANS_H

#include "shaders/mul_mat/kernels.h"

/* What the plans assume of the device. */
#define WARP 32
#define PLANNED_THREADS 1024

planner_fn record_planned; /* `data` is the struct mma */

#endif
