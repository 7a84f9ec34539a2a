#version 460
// The sum of each row, times a scale; or if VARIANT is 1, its maximum. A group of threads takes a
// row, as node/row_reduce.glsl describes.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "node/prelude.glsl"
#include "reduce/interface.h"
#include "node/nest.glsl"
#include "node/row_reduce.glsl"

void main()
{
    const uvec4 at = row_counters();
    Sum sum = EMPTY_SUM;
    vec4 maxima;
    EACH_CHUNK(chunk) {
        uvec4 bits[UNROLL];
        EACH(i, UNROLL)
            bits[i] = load_from_row(SRC0_TYPE, address_of(SRC0, at), quad_start(chunk, i));
        precise vec4 part = vec4(0);
        EACH(i, UNROLL) {
            // Past the row's end elements repeat, which leaves the maximum as it is.
            const vec4 x = to_float(SRC0_TYPE, bits[i]);
            maxima = chunk == 0 && i == 0 ? x : max(maxima, x);
            part += mix(vec4(0), x, is_in_row(quad_start(chunk, i)));
        }
        add_chunk(sum, vec3(sum_of(part), 0, 0));
    }
    const float largest = max(max(maxima.x, maxima.y), max(maxima.z, maxima.w));
    const float y = reduce_row(vec3(VARIANT != 0 ? largest : sum.value.x, 0, 0), VARIANT != 0, 0).x;
    if (row_index() < item_count && local_thread() % ROW_THREADS == 0)
        store_bits(DST_TYPE, address_of(DST, at), from_float(DST_TYPE, y * params.scale));
}
