// The arguments of a fused product, and which steps it has. In a plain one all that follows from
// them folds away.
#include "mul_mat/fused/interface.h"

layout(buffer_reference, buffer_reference_align = 8)
readonly restrict buffer FusedBlock { FusedArguments at[]; };

// Which of the dispatch's outputs this workgroup computes.
uint merged_index;
uint output_index() { return MERGED_OUTPUTS == 0 ? 0 : merged_index; }
#define fused FusedBlock(args.ARG_FUSED).at[output_index()]

uint output_rows()
{
    return MERGED_OUTPUTS == 0 ? args.m
           : merged_index == 0 ? args.ARG_ROWS[0]
           : merged_index == 1 ? args.ARG_ROWS[1]
                               : args.ARG_ROWS[2];
}
#define MATRIX_ROWS output_rows()

const bool IS_FUSED = EPILOGUE != 0;
const bool IS_DEFERRED = (EPILOGUE & EPILOGUE_DEFERRED) != 0;
const bool HAS_BIAS = (EPILOGUE & EPILOGUE_BIAS) != 0;
const bool HAS_GATE = (EPILOGUE & EPILOGUE_GATE) != 0;
const bool HAS_GATE_BIAS = (EPILOGUE & EPILOGUE_GATE_BIAS) != 0;
const bool HAS_ROPE = (EPILOGUE & EPILOGUE_ROPE) != 0;
const bool IS_NEOX = (EPILOGUE & EPILOGUE_NEOX) != 0;
const bool HAS_RESIDUAL = (EPILOGUE & EPILOGUE_RESIDUAL) != 0;
const bool HAS_LIMIT = (EPILOGUE & EPILOGUE_LIMIT) != 0;
const uint RUN = AT_LEAST_1(PAIR_RUN), TERM_COUNT = AT_LEAST_1(TERMS);

// Over all tiles: see paired_tile.glsl.
uint tile_row_count() { return HAS_GATE ? 2 * RUN * CEIL_DIV(args.m, RUN) : args.m; }

// The columns of the result. Until the sum over them, each of a token's experts counts as a token.
uint token_count()
{
    return BATCH != BATCH_EXPERTS ? args.n : TERMS != 0 ? args.batch3 : args.batch2 * args.batch3;
}

uint y_type() { return Y_TYPE >> 8 * output_index() & 0xff; }
bool rotates() { return (ROPE_OUTPUTS >> output_index() & 1) != 0; }
