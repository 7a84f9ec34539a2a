#version 460
// Probes the driver's fragment layout, by loading matrices whose elements are 32 * line + k. One
// subgroup writes out its elements of A, lane after lane, then those of B, and then those of
// an accumulator, whose elements are 32 * row + column.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/coopmat1/fragments.glsl"

shared uvec4 numbered[STAGING_VECS];
shared float numbered_c[MMA_M * MMA_N];

void main()
{
    const uint lane = gl_SubgroupInvocationID;
    for (uint i = lane; i < 4 * STAGING_VECS; i += SUBGROUP) {
        const uint first = 2 * i / MMA_K * 32 + 2 * i % MMA_K;
        numbered[i / 4][i % 4] = packHalf2x16(vec2(first, first + 1));
    }
    for (uint i = lane; i < MMA_M * MMA_N; i += SUBGROUP)
        numbered_c[i] = i / MMA_N * 32 + i % MMA_N;
    barrier();

    MatrixA a;
    MatrixB b;
    coopMatLoad(a, numbered, 0, LINE_PAIRS, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, numbered, 0, LINE_PAIRS, gl_CooperativeMatrixLayoutColumnMajor);
    const uint a_count = MMA_M * MMA_K / SUBGROUP, b_count = MMA_N * MMA_K / SUBGROUP;
    if (a.length() != a_count || b.length() != b_count)
        return;
    OutWords found = OutWords(args.w);
    EACH(e, a_count) found.at[lane * a_count + e] = uint(float(a[e]));
    EACH(e, b_count) found.at[MMA_M * MMA_K + lane * b_count + e] = uint(float(b[e]));

    MatrixC c;
    coopMatLoad(c, numbered_c, 0, MMA_N, gl_CooperativeMatrixLayoutRowMajor);
    const uint c_count = MMA_M * MMA_N / SUBGROUP;
    if (c.length() == c_count)
        EACH(e, c_count) found.at[(MMA_M + MMA_N) * MMA_K + lane * c_count + e] = uint(c[e]);
}
