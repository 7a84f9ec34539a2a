#version 460
// A plain strided f16 tensor times vectors, on workgroup-scope cooperative matrices. A workgroup
// takes TILE_N vectors and TILE_M rows, OWN_M rows and STAGE_UNITS units of k at a time.
//
// The weights are not ours to rearrange, so they cannot be loaded in the order of the lanes as in
// coopmat1/mul_mat.comp. Tensor layouts leave the loading to the driver, and make zeros of what lies
// past the edges. The vectors come from to_halves.comp, in rows. They are the left operand, so that
// a row of sums is a run of one result in memory.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix2 : require
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"

const uint TILE_K = STAGE_UNITS * UNIT_WEIGHTS;
#define Vectors coopmat<float16_t, gl_ScopeWorkgroup, TILE_N, TILE_K, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeWorkgroup, TILE_K, OWN_M, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeWorkgroup, TILE_N, OWN_M, gl_MatrixUseAccumulator>

// A layout that clamps at its edges is slower, so tiles that lie inside use one that does not.
#define INSIDE gl_CooperativeMatrixClampModeUndefinedNV
#define AT_EDGE gl_CooperativeMatrixClampModeConstantNV
#define LAYOUT(mode, rows, columns, stride) \
    setTensorLayoutStrideNV(setTensorLayoutDimensionNV(createTensorLayoutNV(2, mode), rows, columns), stride, 1)

readonly VIEW(Halves, float16_t, 16);
writeonly VIEW(Results, float, 16);
shared float vector_scales[TILE_N];

// Strides and offsets are aligned already. The masks below show the compiler that they are.
Sums multiply(Halves w, uint rows, Halves x, uint split)
{
    const uint padded_k = step_count() * STEP_WEIGHTS;
    const uint w_stride = args.w_stride1 / 2 & ~7u;
    const uint stages = CEIL_DIV(args.k, TILE_K);
    const uint end = stages * (split + 1) / SPLITS;
    const uint inside_end = rows == OWN_M ? min(end, args.k / TILE_K) : 0;

    Sums sums = Sums(0);
    Vectors a;
    Weights b;
#define MULTIPLY_STAGE(mode)                                                                        \
    const uint at = stage * TILE_K & ~7u;                                                           \
    coopMatLoadTensorNV(a, x.at, 0,                                                                 \
                        sliceTensorLayoutNV(LAYOUT(INSIDE, TILE_N, padded_k, padded_k), 0, TILE_N, at, TILE_K)); \
    coopMatLoadTensorNV(b, w.at, 0, sliceTensorLayoutNV(LAYOUT(mode, rows, args.k, w_stride), 0, OWN_M, at, TILE_K), \
                        createTensorViewNV(2, false, 1, 0));                                        \
    sums = coopMatMulAdd(a, b, sums)
    uint stage = stages * split / SPLITS;
    for (; stage < inside_end; stage++) {
        MULTIPLY_STAGE(INSIDE);
    }
    [[dont_unroll]] for (; stage < end; stage++) {
        MULTIPLY_STAGE(AT_EDGE);
    }
    return sums;
}

float scale_element(const in uint vector, const in uint row, const in float sum)
{
    return sum * vector_scales[vector];
}

// A tile's results are evenly spaced, from the place of its first on.
void store(Sums sums, Results y, uint rows, uint vectors)
{
    const uint stride = max(SPLITS > 1 ? args.m * SPLITS : args.y_stride[0], args.m) & ~3u;
    coopMatPerElementNV(sums, sums, scale_element);
    if (rows == OWN_M && vectors == TILE_N)
        coopMatStoreTensorNV(sums, y.at, 0, sliceTensorLayoutNV(LAYOUT(INSIDE, vectors, rows, stride), 0, TILE_N, 0, OWN_M));
    else
        coopMatStoreTensorNV(sums, y.at, 0, sliceTensorLayoutNV(LAYOUT(AT_EDGE, vectors, rows, stride), 0, TILE_N, 0, OWN_M));
}

void main()
{
    // In attention the result is the largest operand, and workgroups that run together then write
    // whole pages of it.
    const Share share = share_by_rows();
    if (share.tile >= args.tiles)
        return;
    const uint slot = share.tile * TILE_N;
    const uint64_t matrix = matrix_of_tile(share.tile);
    const uint64_t y = column_of_split(columns().at[slot], slot, share.split).y;
    if (gl_LocalInvocationID.x < TILE_N)
        vector_scales[gl_LocalInvocationID.x] = power_of_2(columns().at[slot + gl_LocalInvocationID.x].exponent);
    barrier();

    Halves x = Halves(vectors_at() + uint64_t(slot) * step_count() * (STEP_WEIGHTS * 2));
    const uint vectors = min(args.n - share.tile % CEIL_DIV(args.n, TILE_N) * TILE_N, TILE_N);
    const uint end = min(share.first_row + TILE_M, args.m);
    [[dont_unroll]] for (uint row = share.first_row; row < end; row += OWN_M) {
        const uint rows = min(end - row, OWN_M);
        const Sums sums = multiply(Halves(matrix + uint64_t(row) * args.w_stride1), rows, x, share.split);
        store(sums, Results(y + uint64_t(row) * 4), rows, vectors);
    }
}
