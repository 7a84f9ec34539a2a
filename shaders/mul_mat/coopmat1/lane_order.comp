#version 460
// Probes the driver's fragment layout, by loading matrices whose elements are 32 * line + k. One
// subgroup writes out its elements of A, lane after lane, and then those of B.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/coopmat1/fragments.glsl"

shared uvec4 numbered[STAGING_VECS];

void main()
{
    const uint lane = gl_SubgroupInvocationID;
    for (uint i = lane; i < 4 * STAGING_VECS; i += SUBGROUP) {
        const uint first = 2 * i / MMA_K * 32 + 2 * i % MMA_K;
        numbered[i / 4][i % 4] = packHalf2x16(vec2(first, first + 1));
    }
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
}
