#version 460
// mul_mat of a plain strided f16 tensor, on workgroup-scope cooperative matrices. A workgroup
// computes TILE_M rows by TILE_N tokens, MATRIX_M rows at a time, and advances by TILE_K along k.
//
// A plain tensor cannot be repacked into the fragment order that coopmat1/mul_mat.comp needs.
// Tensor layouts leave the loads to the driver, which zero-fills past the edges. On packed f16
// weights that other kernel is faster, so this one serves plain tensors only.
//
// to_halves.comp stores each token contiguously. The activations are operand A, so that a row of
// the accumulator is contiguous in y.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix2 : require
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"

#define MATRIX_M SUBTILE_M
const uint TILE_K = STAGE_UNITS * UNIT_WEIGHTS;
#define Activations coopmat<float16_t, gl_ScopeWorkgroup, TILE_N, TILE_K, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeWorkgroup, TILE_K, MATRIX_M, gl_MatrixUseB>
#define Accumulator coopmat<float, gl_ScopeWorkgroup, TILE_N, MATRIX_M, gl_MatrixUseAccumulator>

// Bounds checks are slow, so interior tiles use a layout without them.
#define INSIDE gl_CooperativeMatrixClampModeUndefinedNV
#define AT_EDGE gl_CooperativeMatrixClampModeConstantNV
#define LAYOUT(mode, rows, columns, stride) \
    setTensorLayoutStrideNV(                \
        setTensorLayoutDimensionNV(createTensorLayoutNV(2, mode), rows, columns), stride, 1)

readonly VIEW(Halves, float16_t, 16);
writeonly VIEW(Results, float, 16);
shared float token_scales[TILE_N];

// Strides and offsets are aligned already. The masks below show the compiler that they are.
Accumulator multiply(Halves w, uint rows, Halves x, uint split)
{
    const uint padded_k = step_count() * STEP_WEIGHTS;
    const uint w_stride = args.w_stride1 / 2 & ~7u;
    const uint stages = CEIL_DIV(args.k, TILE_K);
    const uint end = stages * (split + 1) / SPLITS;
    const uint inside_end = rows == MATRIX_M ? min(end, args.k / TILE_K) : 0;

    Accumulator acc = Accumulator(0);
    Activations a;
    Weights b;
#define MULTIPLY_STAGE(mode)                                                                     \
    const uint at = stage * TILE_K & ~7u;                                                        \
    coopMatLoadTensorNV(                                                                         \
        a, x.at, 0,                                                                              \
        sliceTensorLayoutNV(LAYOUT(INSIDE, TILE_N, padded_k, padded_k), 0, TILE_N, at, TILE_K)); \
    coopMatLoadTensorNV(                                                                         \
        b, w.at, 0,                                                                              \
        sliceTensorLayoutNV(LAYOUT(mode, rows, args.k, w_stride), 0, MATRIX_M, at, TILE_K),      \
        createTensorViewNV(2, false, 1, 0));                                                     \
    acc = coopMatMulAdd(a, b, acc)
    uint stage = stages * split / SPLITS;
    for (; stage < inside_end; stage++) {
        MULTIPLY_STAGE(INSIDE);
    }
    [[dont_unroll]] for (; stage < end; stage++) {
        MULTIPLY_STAGE(AT_EDGE);
    }
    return acc;
}

float scale_element(const in uint token, const in uint row, const in float sum)
{
    return sum * token_scales[token];
}

// A tile's output columns are evenly spaced, starting at `y`.
void store(Accumulator acc, Results y, uint rows, uint tokens)
{
    const uint stride = max(SPLITS > 1 ? args.m * SPLITS : args.y_stride[0], args.m) & ~3u;
    coopMatPerElementNV(acc, acc, scale_element);
    if (rows == MATRIX_M && tokens == TILE_N)
        coopMatStoreTensorNV(
            acc, y.at, 0,
            sliceTensorLayoutNV(LAYOUT(INSIDE, tokens, rows, stride), 0, TILE_N, 0, MATRIX_M));
    else
        coopMatStoreTensorNV(
            acc, y.at, 0,
            sliceTensorLayoutNV(LAYOUT(AT_EDGE, tokens, rows, stride), 0, TILE_N, 0, MATRIX_M));
}

void main()
{
    // In attention the result is the largest operand. Rasterizing along m lets workgroups that run
    // together write whole pages of it.
    const TileCoord coord = tile_coord_m_first();
    if (coord.tile >= args.tiles)
        return;
    const uint column = coord.tile * TILE_N;
    const uint64_t matrix = matrix_of_tile(coord.tile);
    const uint64_t y = column_of_split(columns().at[column], column, coord.split).y;
    if (gl_LocalInvocationID.x < TILE_N)
        token_scales[gl_LocalInvocationID.x] =
            power_of_2(columns().at[column + gl_LocalInvocationID.x].exponent);
    barrier();

    Halves x = Halves(activations_at() + uint64_t(column) * step_count() * (STEP_WEIGHTS * 2));
    const uint tokens = min(args.n - coord.tile % CEIL_DIV(args.n, TILE_N) * TILE_N, TILE_N);
    const uint end = min(coord.first_row + TILE_M, args.m);
    [[dont_unroll]] for (uint row = coord.first_row; row < end; row += MATRIX_M) {
        const uint rows = min(end - row, MATRIX_M);
        const Accumulator acc =
            multiply(Halves(matrix + uint64_t(row) * args.w_stride1), rows, x, coord.split);
        store(acc, Results(y + uint64_t(row) * 4), rows, tokens);
    }
}
