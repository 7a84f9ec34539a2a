#version 460
// Turns the vectors of a mul_mat into halves for the tensor cores, with zeros up to a whole number
// of steps. A vector's steps are dealt out in turn to X_PARTS parts, so that a few vectors can occupy
// the whole GPU. A workgroup takes one part of one slot, and scales it by the power of 2 that brings
// its largest element into range. A thread takes eight elements at a time.
//
// With MMA_K 0 a slot's halves lie in one row. Otherwise they lie in the order in which
// coopmat1/mul_mat.comp loads them: by tile, step, eighth of a unit, slot, and unit of the step.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/vectors.glsl"
#include "mul_mat/common/slots.glsl"

const uint ROUND = THREADS * X_PARTS; // in eights

// The first AHEAD rounds stay in registers while the peak is found. The rest is read twice.
vec4 kept[AHEAD][2];
shared uint peaks[THREADS];

vec4 quad_at(uint64_t x, uint quad) { return read_quad(load_quad(x, quad), quad); }

uint peak_of_workgroup(uint peak)
{
    peak = subgroupMax(peak);
    if (subgroupElect())
        peaks[gl_SubgroupID] = peak;
    barrier();
    [[dont_unroll]] for (uint i = gl_SubgroupInvocationID; i < gl_NumSubgroups; i += gl_SubgroupSize)
        peak = max(peak, peaks[i]);
    return subgroupMax(peak);
}

void store_eight(uint64_t start, uint eight, vec4 low, vec4 high)
{
    const uint index = MMA_K == 0 ? eight : (eight / 16 * 4 + eight % 4) * (4 * TILE_N) + eight / 4 % 4;
    if (eight < step_count() * 16)
        OutWords4(start + uint64_t(index) * 16).at[0] =
            uvec4(packFloat2x16(f16vec2(low.xy)), packFloat2x16(f16vec2(low.zw)),
                  packFloat2x16(f16vec2(high.xy)), packFloat2x16(f16vec2(high.zw)));
}

void main()
{
    const uint turn = workgroup() / X_PARTS, part = workgroup() % X_PARTS;
    if (turn >= turn_count())
        return;
    const Source source = source_of_turn(turn);
    const uint slot = source.slot;
    if (!source.present) {
        if (part == 0)
            describe_slot(source, 0);
        return;
    }
    const uint64_t x = x_address(source.batch, source.column);
    const uint own = (gl_LocalInvocationID.x / 16 * X_PARTS + part) * 16 + gl_LocalInvocationID.x % 16;
    const uint eights = step_count() * 16;
    const uint within = MMA_K == 0 ? 0 : slot % TILE_N;
    const uint64_t start = vectors_at() + uint64_t(slot - within) * (eights * 16) + within * 64;

    uint peak = 0;
    EACH(round, AHEAD) EACH(i, 2) kept[round][i] = quad_at(x, 2 * (round * ROUND + own) + i);
    EACH(round, AHEAD) EACH(i, 2) peak = max(peak, peak_bits(kept[round][i]));
    [[dont_unroll]] for (uint eight = AHEAD * ROUND + own; eight < eights; eight += ROUND)
        EACH(i, 2) peak = max(peak, peak_bits(quad_at(x, 2 * eight + i)));

    const int exponent = excess_exponent(peak_of_workgroup(peak), HALF_HEADROOM);
    const float scale = power_of_2(-exponent);
    EACH(round, AHEAD) store_eight(start, round * ROUND + own, kept[round][0] * scale, kept[round][1] * scale);
    [[dont_unroll]] for (uint eight = AHEAD * ROUND + own; eight < eights; eight += ROUND)
        store_eight(start, eight, quad_at(x, 2 * eight) * scale, quad_at(x, 2 * eight + 1) * scale);
    if (X_PARTS > 1 && gl_LocalInvocationID.x == 0)
        part_exponents(slot).at[part] = exponent;
    if (part == 0)
        describe_slot(source, exponent);
}
