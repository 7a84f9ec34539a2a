/* The files in kernels/, as text. */
#ifndef QMAT_OPENCL_SOURCES_H
#define QMAT_OPENCL_SOURCES_H

#include "runtime/ocl.h"

/* Each .inc file is made by the build, and defines one of these. */
#define SOURCE(name, ...)                            \
    static const char name##_text[] = {__VA_ARGS__}; \
    static const struct ocl_text name = {name##_text, sizeof name##_text};

#include "kernels/decode.cl.inc"
#include "kernels/interface.h.inc"
#include "kernels/mat_vec.cl.inc"
#include "kernels/mul_mat_image.cl.inc"
#include "kernels/mul_mat_tiled.cl.inc"
#include "kernels/patch.cl.inc"
#include "kernels/plain.cl.inc"
#include "kernels/planes.cl.inc"
#include "kernels/prelude.cl.inc"
#include "kernels/route.cl.inc"
#include "kernels/tile.cl.inc"
#include "kernels/to_image.cl.inc"

#endif
