/* NumPy's .npy files, for vectors and matrices of floats. */
#ifndef QMAT_TOOLS_NPY_H
#define QMAT_TOOLS_NPY_H

#include "file.h"

#define NPY_MAX_HEADER 65535 /* bytes; NumPy writes 118 */

struct npy {
    unsigned dims; /* 1 or 2; with 1, there is one row */
    uint64_t rows, columns;
    float *values; /* row after row */
};

/* Takes f16, f32 and f64 in either byte order, C or Fortran order, and versions 1 to 3. The caller
 * frees `values`. */
enum qmat_status npy_parse(struct bytes contents, struct npy *array);

/* As f32, through file_replace(). */
enum qmat_status npy_write(const char *path, const struct npy *array);

#endif
