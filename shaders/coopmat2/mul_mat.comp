#version 460
// A plain strided f16 tensor times vectors, on workgroup-scope cooperative matrices. A workgroup
// takes TILE_M rows by TILE_N vectors, STAGE_UNITS units of k at a time.
//
// The weights are not ours to rearrange, so they cannot be loaded in the order of the lanes as in
// coopmat1/mul_mat.comp. Tensor layouts leave the loading to the driver, and make zeros of what lies
// past the edges. The vectors come from to_halves.comp, in rows.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix2 : require
#include "common/prelude.glsl"
#include "common/scratch.glsl"

const uint TILE_K = STAGE_UNITS * UNIT_WEIGHTS;
#define MatrixA coopmat<float16_t, gl_ScopeWorkgroup, TILE_M, TILE_K, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeWorkgroup, TILE_K, TILE_N, gl_MatrixUseB>
#define MatrixC coopmat<float, gl_ScopeWorkgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>
#define ClampedLayout tensorLayoutNV<2, gl_CooperativeMatrixClampModeConstantNV>

readonly VIEW(Halves, float16_t, 16);
shared Column tile_columns[TILE_N];

float store_element(const in uint row, const in uint column, const in float sum, const in uint first_row)
{
    store_result(tile_columns[column], first_row + row, sum, 0);
    return sum;
}

void main()
{
    const Share share = share_of_workgroup();
    if (share.first_row >= args.m)
        return;
    const uint slot = share.tile * TILE_N + gl_LocalInvocationID.x;
    if (gl_LocalInvocationID.x < TILE_N)
        tile_columns[gl_LocalInvocationID.x] = column_of_split(columns().at[slot], slot, share.split);
    barrier();

    // Strides and offsets are multiples of 8 already. Masking shows the compiler that they are.
    const uint padded_k = step_count() * STEP_WEIGHTS;
    const uint w_stride = args.w_stride1 / 2 & ~7u;
    const uint rows = min(args.m - share.first_row, TILE_M);
    Halves w = Halves(matrix_of_tile(share.tile) + uint64_t(share.first_row) * args.w_stride1);
    Halves x = Halves(vectors_at() + uint64_t(share.tile * TILE_N) * padded_k * 2);

    tensorLayoutNV<2> w_inside = createTensorLayoutNV(2);
    w_inside = setTensorLayoutStrideNV(setTensorLayoutDimensionNV(w_inside, rows, args.k), w_stride, 1);
    ClampedLayout w_edge = createTensorLayoutNV(2, gl_CooperativeMatrixClampModeConstantNV);
    w_edge = setTensorLayoutStrideNV(setTensorLayoutDimensionNV(w_edge, rows, args.k), w_stride, 1);
    tensorLayoutNV<2> x_layout = createTensorLayoutNV(2);
    x_layout = setTensorLayoutStrideNV(setTensorLayoutDimensionNV(x_layout, TILE_N, padded_k), padded_k, 1);
    const tensorViewNV<2, false, 1, 0> transposed = createTensorViewNV(2, false, 1, 0);

    const uint stages = CEIL_DIV(args.k, TILE_K);
    const uint end = stages * (share.split + 1) / SPLITS;
    const uint unclamped_end = rows == TILE_M ? min(end, args.k / TILE_K) : 0;
    uint stage = stages * share.split / SPLITS;
    MatrixC sums = MatrixC(0);
    MatrixA a;
    MatrixB b;
    for (; stage < unclamped_end; stage++) {
        const uint at = stage * TILE_K & ~7u;
        coopMatLoadTensorNV(a, w.at, 0, sliceTensorLayoutNV(w_inside, 0, TILE_M, at, TILE_K));
        coopMatLoadTensorNV(b, x.at, 0, sliceTensorLayoutNV(x_layout, 0, TILE_N, at, TILE_K), transposed);
        sums = coopMatMulAdd(a, b, sums);
    }
    for (; stage < end; stage++) {
        const uint at = stage * TILE_K & ~7u;
        coopMatLoadTensorNV(a, w.at, 0, sliceTensorLayoutNV(w_edge, 0, TILE_M, at, TILE_K));
        coopMatLoadTensorNV(b, x.at, 0, sliceTensorLayoutNV(x_layout, 0, TILE_N, at, TILE_K), transposed);
        sums = coopMatMulAdd(a, b, sums);
    }
    coopMatPerElementNV(sums, sums, store_element, share.first_row);
}
