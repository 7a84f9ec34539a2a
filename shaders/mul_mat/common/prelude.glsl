// Included first by every mul_mat kernel: its arguments and constants.
#include "common/prelude.glsl"
#include "mul_mat/interface.h"

DECLARE_CONSTANTS(FOR_EACH_CONSTANT);
#define ARGUMENTS Arguments args;
#include "common/entry_point.glsl"
#include "mul_mat/common/batches.glsl"
#include "mul_mat/fused/arguments.glsl"

uint unit_count() { return CEIL_DIV(args.k, UNIT_WEIGHTS); }
uint step_count() { return CEIL_DIV(args.k, STEP_WEIGHTS); }

#include "common/power_of_2.glsl"
