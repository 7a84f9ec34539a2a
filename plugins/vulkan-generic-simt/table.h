/* Which variants of the SIMT kernels suit a device and a type. */
#ifndef QMAT_GENERIC_TABLE_H
#define QMAT_GENERIC_TABLE_H

#include "shaders/mul_mat/kernels.h"

struct preference {
    uint32_t mat_vec_limit; /* the largest batch size for the mat-vec kernel */
    struct plan mat_vec, mul_mat;
};

struct preference preference_for(const struct job *job);

#endif
