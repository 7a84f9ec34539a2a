#ifndef QMAT_COOPMAT_PLANS_H
#define QMAT_COOPMAT_PLANS_H

#include "shaders/mul_mat/kernels.h"

planner_fn record_on_matrices; /* `data` is the struct mma */

#endif
