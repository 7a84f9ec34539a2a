// Included first by every node kernel.
#include "common/prelude.glsl"
#include "common/elements.glsl"
#include "common/functions.glsl"
#include "node/interface.h"

DECLARE_CONSTANTS(FOR_EACH_NODE_CONSTANT);

// From enum qmat_opcode.
const uint GET_ROWS = 2, SET_ROWS = 3, ADD = 4, MUL = 5, SCALE = 6, GLU = 8, LAYER_NORM = 10;
const uint SUB = 14, DIV = 15, L2_NORM = 17, ROUTER = 20, SSM_SCAN = 22;

uint thread_index() { return workgroup_index() * THREADS + gl_LocalInvocationID.x; }
