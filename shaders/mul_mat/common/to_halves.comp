#version 460
// Converts the activations of a mul_mat to halves for the tensor cores, zero-padded to a whole
// number of steps. A token's steps are dealt round-robin to X_PARTS parts, so that a small batch
// still fills the GPU. A workgroup takes one part of one scratch column, and scales it by the power
// of 2 that brings its amax into range. A thread converts an octet (eight elements) at a time.
//
// With MMA_K 0, each column is contiguous. Otherwise the halves are stored in the order in which
// coopmat1/mul_mat.comp loads them: by tile, step, octet of the unit, column, and unit of the step.
//
// This is a separate pass because a scale depends on every element that it covers. Fusing it into
// the main kernel would make workgroups wait for each other, and Vulkan does not guarantee that
// they all run. Prefetching weights from here lengthens this pass by as much as the next one gains.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/operands.glsl"
#include "mul_mat/common/column_map.glsl"
#include "common/threads.glsl"
#include "mul_mat/fused/norm_before.glsl"

#define CACHED_ITERS W_PREFETCH
const uint OCTET_STRIDE = THREADS * X_PARTS; // between a thread's iterations

// The first CACHED_ITERS iterations stay in registers. Only with LONG_ROWS are there more, which are
// read again for each step. Small batches spend most of their time on instruction cache misses, so
// loops that they would only jump over must not be in the code.
vec4 cached[CACHED_ITERS][2];
#define EACH_UNCACHED(octet)                                                         \
    if (LONG_ROWS != 0)                                                              \
        [[dont_unroll]] for (uint octet = CACHED_ITERS * OCTET_STRIDE + first; octet < octets; \
                             octet += OCTET_STRIDE)

shared uint subgroup_amax[THREADS];

vec4 quad_at(uint64_t x, uint quad)
{
    return normed(read_quad(load_quad(x, quad), quad), load_norm_weight(quad));
}

// With a norm, a token is one part.
vec4 thread_squares(uint64_t x)
{
    vec4 squares = LONG_ROWS != 0 ? squares_from(2 * CACHED_ITERS * THREADS, x) : vec4(0);
    EACH(iter, CACHED_ITERS) EACH(i, 2) squares = add_squares(squares, cached[iter][i]);
    return squares;
}

uint amax_of_workgroup(uint amax)
{
    amax = subgroupMax(amax);
    if (subgroupElect())
        subgroup_amax[gl_SubgroupID] = amax;
    barrier();
    // Lanes can share the reading only if all of them are active.
    const uint subgroups = AT_LEAST_1(THREADS / AT_LEAST_1(SUBGROUP));
    if (SUBGROUP != 0)
        EACH(i, CEIL_DIV(subgroups, AT_LEAST_1(SUBGROUP)))
            amax = max(amax, subgroup_amax[(i * SUBGROUP + gl_SubgroupInvocationID) % subgroups]);
    else
        for (uint i = 0; i < gl_NumSubgroups; i++)
            amax = max(amax, subgroup_amax[i]);
    return subgroupMax(amax);
}

void store_octet(uint64_t start, uint octet, vec4 low, vec4 high)
{
    const uint index =
        MMA_K == 0 ? octet : (octet / 16 * 4 + octet % 4) * (4 * TILE_N) + octet / 4 % 4;
    if (octet < step_count() * 16)
        OutWords4(start + uint64_t(index) * 16).at[0] =
            uvec4(packFloat2x16(f16vec2(low.xy)), packFloat2x16(f16vec2(low.zw)),
                  packFloat2x16(f16vec2(high.xy)), packFloat2x16(f16vec2(high.zw)));
}

void main()
{
    const uint index = workgroup_index() / X_PARTS, part = workgroup_index() % X_PARTS;
    if (index >= source_count())
        return;
    const Source source = source_at(index);
    const uint column = source.column;
    if (!source.present) {
        if (part == 0)
            write_column_info(source, 0);
        return;
    }
    const uint64_t x = x_address(source.batch, source.token);
    const uint first =
        (gl_LocalInvocationID.x / 16 * X_PARTS + part) * 16 + gl_LocalInvocationID.x % 16;
    const uint octets = step_count() * 16;
    const uint within = MMA_K == 0 ? 0 : column % TILE_N;
    const uint64_t start =
        activations_at() + uint64_t(column - within) * (octets * 16) + within * 64;

    uvec4 norm_weights[CACHED_ITERS][2];
    EACH(iter, CACHED_ITERS) EACH(i, 2) {
        const uint quad = 2 * (iter * OCTET_STRIDE + first) + i;
        norm_weights[iter][i] = load_norm_weight(quad);
        cached[iter][i] = read_quad(load_quad(x, quad), quad);
    }
    if (NORM != NORM_NONE)
        begin_norm(number_threads(), x);
    uint amax = 0;
    EACH(iter, CACHED_ITERS) EACH(i, 2) {
        cached[iter][i] = normed(cached[iter][i], norm_weights[iter][i]);
        amax = max(amax, amax_bits(cached[iter][i]));
    }
    EACH_UNCACHED(octet)
        EACH(i, 2) amax = max(amax, amax_bits(quad_at(x, 2 * octet + i)));

    const int exponent = excess_exponent(amax_of_workgroup(amax), HALF_HEADROOM);
    const float scale = power_of_2(-exponent);
    EACH(iter, CACHED_ITERS)
        store_octet(start, iter * OCTET_STRIDE + first, cached[iter][0] * scale,
                    cached[iter][1] * scale);
    EACH_UNCACHED(octet)
        store_octet(start, octet, quad_at(x, 2 * octet) * scale, quad_at(x, 2 * octet + 1) * scale);
    if (X_PARTS > 1 && gl_LocalInvocationID.x == 0)
        part_exponents(column).at[part] = exponent;
    if (part == 0)
        write_column_info(source, exponent);
}
