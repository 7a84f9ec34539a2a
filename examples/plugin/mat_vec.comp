/* Weights in qmat's tiled packing, times one token of f32. A workgroup computes 16 rows. Each thread
 * takes two of them, and every fourth run of 32 weights along k, so that loads are coalesced.
 * qmat_tiled.glsl does the loading and the dequantizing, for whatever type the host describes. */
#version 450
#include "qmat_tiled.glsl"

layout(local_size_x = 32) in;

layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };

/* As struct mat_vec_arguments in plugin.c. */
layout(push_constant) uniform Push {
    uint64_t w, x, y, codebook;
    uint m, k, band_bytes;
};

shared vec2 partial_sums[32];

vec4 activations(uint first)
{
    Floats token = Floats(x);
    return vec4(token.at[first], token.at[first + 1], token.at[first + 2], token.at[first + 3]);
}

void main()
{
    const uint thread = gl_LocalInvocationID.x, pair = 8 * gl_WorkGroupID.x + thread / 4;
    tiled_begin(m, k, band_bytes, codebook);

    vec2 sums = vec2(0);
    for (uint unit = thread % 4; unit < k / 32; unit += 4) {
        tiled_load(0, w, pair, unit);
        [[unroll]] for (uint quad = 0; quad < 8; quad++) {
            const vec4 values = activations(32 * unit + 4 * quad);
            sums += vec2(dot(tiled_weights(0, 0, quad), values),
                         dot(tiled_weights(0, 1, quad), values));
        }
    }
    partial_sums[thread] = sums;
    barrier();

    const uint row = 16 * gl_WorkGroupID.x + thread;
    if (thread >= 16 || row >= m)
        return;
    float sum = 0;
    for (uint i = 0; i < 4; i++)
        sum += partial_sums[thread / 2 * 4 + i][thread % 2];
    Floats(y).at[row] = sum;
}
