/* What rope shares with the epilogue of fused products. */
#ifndef QMAT_ROPE_H
#define QMAT_ROPE_H

#include <qmat.h>

#include "interface.h"

/* The members that angles.glsl reads, and the magnitude. */
struct Params rope_angles(const struct qmat_rope_params *rope);

#endif
