// The arguments of a fused product, and which steps it has. In a plain one all that follows from
// them folds away.
#include "mul_mat/fused/interface.h"

layout(buffer_reference, buffer_reference_align = 8)
readonly restrict buffer FusedBlock { FusedArguments at; };
#define fused FusedBlock(args.ARG_FUSED).at

const bool IS_FUSED = EPILOGUE != 0;
const bool IS_DEFERRED = (EPILOGUE & EPILOGUE_DEFERRED) != 0;
const bool HAS_BIAS = (EPILOGUE & EPILOGUE_BIAS) != 0;
const bool HAS_GATE = (EPILOGUE & EPILOGUE_GATE) != 0;
const bool HAS_GATE_BIAS = (EPILOGUE & EPILOGUE_GATE_BIAS) != 0;
const bool HAS_ROPE = (EPILOGUE & EPILOGUE_ROPE) != 0;
const bool IS_NEOX = (EPILOGUE & EPILOGUE_NEOX) != 0;
const bool HAS_RESIDUAL = (EPILOGUE & EPILOGUE_RESIDUAL) != 0;
