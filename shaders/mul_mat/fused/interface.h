/* What the shaders of fused products and record.c agree on. Both languages include this file. */
#ifndef QMAT_FUSED_INTERFACE_H
#define QMAT_FUSED_INTERFACE_H

/* The constant NORM. */
#define NORM_NONE 0
#define NORM_PLAIN 1
#define NORM_WEIGHTED 2

/* The constant EPILOGUE is a set of these, and 0 in a plain product. */
#define EPILOGUE_FUSED 1
#define EPILOGUE_DEFERRED 2 /* the main kernel leaves its sums in scratch, for epilogue.comp */
#define EPILOGUE_BIAS 4
#define EPILOGUE_GATE 8
#define EPILOGUE_GATE_BIAS 16
#define EPILOGUE_ROPE 32
#define EPILOGUE_NEOX 64
#define EPILOGUE_RESIDUAL 128
#define EPILOGUE_LIMIT 256 /* the GLU has a limit or an up_bias */

#define MAX_MERGED_OUTPUTS 3

/* The push constants are full, so a fused product has its other arguments in device memory: one of
 * these for each output of the dispatch. */
struct FusedArguments {
    uint64_t y, bias, gate_bias, residual;
    uint64_t indices, positions, factors; /* or 0 */
    uint64_t router_weights, frequencies;
    uint32_t y_stride, residual_stride, router_stride; /* in elements */
    uint32_t y_rows, index_words;
    float epsilon, limit, up_bias, magnitude;
};

/* Loading those takes a trip to memory. What the first loads of weights depend on is therefore in
 * members of Arguments that a fused product has no other use for. */
#define ARG_FUSED y        /* the address of the FusedArguments */
#define ARG_GATE w_stride3 /* the gate's weights; for epilogue.comp, its sums */
/* Experts have no norm and no rope. */
#define ARG_NORM_WEIGHT w_stride2
#define ARG_HEAD_SIZE repeat2
#define ARG_ROPE_PAIRS repeat3
/* For merged outputs, which have no gate. Each starts a new tile, and m is where the last ends. */
#define ARG_SECOND_W w_stride3
#define ARG_THIRD_W ids
#define ARG_FIRST_ROW x_stride /* elements 1 and 2 */
#define ARG_ROWS y_stride
/* The sums of a deferred epilogue. The passes after the conversion do not read x. */
#define ARG_SUMS x

#endif
