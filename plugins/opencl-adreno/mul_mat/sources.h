/* The files in kernels/ that products need, as text. */
#ifndef QMAT_OPENCL_SOURCES_H
#define QMAT_OPENCL_SOURCES_H

#include "plugins/opencl-adreno/program.h"

#include "kernels/common/interface.h.inc"
#include "kernels/common/prelude.cl.inc"
#include "kernels/format/decode.cl.inc"
#include "kernels/format/plain.cl.inc"
#include "kernels/format/planes.cl.inc"
#include "kernels/mul_mat/mat_vec.cl.inc"
#include "kernels/mul_mat/mul_mat_image.cl.inc"
#include "kernels/mul_mat/mul_mat_tiled.cl.inc"
#include "kernels/mul_mat/route.cl.inc"
#include "kernels/mul_mat/thread_tile.cl.inc"
#include "kernels/mul_mat/tile.cl.inc"
#include "kernels/mul_mat/to_image.cl.inc"

#endif
