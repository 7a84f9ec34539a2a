#version 460
// Copies the activations of a mul_mat to scratch memory as f32, one workgroup per scratch column. A
// column is zero-padded to a whole number of steps.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/operands.glsl"
#include "mul_mat/common/column_map.glsl"
#include "common/threads.glsl"
#include "mul_mat/fused/norm_before.glsl"

const uint IN_FLIGHT = 4; // loads per thread

vec4 thread_squares(uint64_t x) { return squares_from(0, x); }

void main()
{
    if (workgroup_index() >= source_count())
        return;
    const Source source = source_at(workgroup_index());
    write_column_info(source, 0);
    if (!source.present)
        return;

    const uint64_t x = x_address(source.batch, source.token);
    if (NORM != NORM_NONE)
        begin_norm(number_threads(), x);
    const uint quad_count = step_count() * (STEP_WEIGHTS / 4);
    OutWords4 column = OutWords4(activations_at() + uint64_t(source.column) * (quad_count * 16));
    for (uint first = gl_LocalInvocationID.x; first < quad_count; first += IN_FLIGHT * THREADS) {
        uvec4 bits[IN_FLIGHT];
        EACH(j, IN_FLIGHT) bits[j] = load_quad(x, first + j * THREADS);
        EACH(j, IN_FLIGHT) {
            const uint quad = first + j * THREADS;
            const vec4 values = normed(read_quad(bits[j], quad), load_norm_weight(quad));
            if (quad < quad_count)
                column.at[quad] = floatBitsToUint(values);
        }
    }
}
