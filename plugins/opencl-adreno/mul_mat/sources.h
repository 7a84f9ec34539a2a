/* The files in kernels/ that products need, as text. */
#ifndef QMAT_OPENCL_SOURCES_H
#define QMAT_OPENCL_SOURCES_H

#include "plugins/opencl-adreno/program.h"

#include "kernels/common/interface.h.inc"
#include "kernels/common/prelude.cl.inc"
#include "kernels/format/decode.cl.inc"
#include "kernels/format/plain.cl.inc"
#include "kernels/format/planes.cl.inc"
#include "kernels/mul_mat/fused.h.inc"
#include "kernels/mul_mat/fused_mat_vec.cl.inc"
#include "kernels/mul_mat/mat_vec.cl.inc"
#include "kernels/mul_mat/mul_mat_image.cl.inc"
#include "kernels/mul_mat/mul_mat_tiled.cl.inc"
#include "kernels/mul_mat/route.cl.inc"
#include "kernels/mul_mat/sliced_k.cl.inc"
#include "kernels/mul_mat/thread_tile.cl.inc"
#include "kernels/mul_mat/tile.cl.inc"
#include "kernels/mul_mat/to_image.cl.inc"

/* For the epilogues of fused products. */
#include "kernels/elementwise/functions.cl.inc"
#include "kernels/node/params.h.inc"
#include "kernels/node/tensor.cl.inc"
#include "kernels/rope/angles.cl.inc"

#endif
