#version 460
// Converts or quantizes the activations of a mul_mat into the words of arithmetic.glsl, one
// workgroup per scratch column. A column is stored unit after unit, zero-padded to a whole number
// of steps.
#include "mul_mat/common/prelude.glsl"
#include "common/threads.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/operands.glsl"
#include "mul_mat/common/column_map.glsl"
#include "mul_mat/simt/arithmetic.glsl"

const uint IN_FLIGHT = 4; // loads per thread

void main()
{
    if (workgroup_index() >= source_count())
        return;
    const Source source = source_at(workgroup_index());
    write_column_info(source, 0);
    if (!source.present)
        return;

    const uint thread = number_threads();
    const uint64_t x = x_address(source.batch, source.token);
    const uint quad_count = step_count() * (STEP_WEIGHTS / 4);
    OutWords encoded_x =
        OutWords(activations_at() + uint64_t(source.column) * (quad_count / 8 * ENCODED_WORDS * 4));
    for (uint first = 0; first < quad_count; first += IN_FLIGHT * THREADS) {
        uvec4 bits[IN_FLIGHT];
        EACH(j, IN_FLIGHT) bits[j] = load_quad(x, first + j * THREADS + thread);
        EACH(j, IN_FLIGHT) {
            const uint quad = first + j * THREADS + thread;
            const EncodedQuad encoded = encode_quad(read_quad(bits[j], quad));
            if (quad >= quad_count)
                continue;
            const uint unit = quad / 8 * ENCODED_WORDS;
            EACH(i, QUAD_WORDS) encoded_x.at[unit + quad % 8 * QUAD_WORDS + i] = encoded.words[i];
            if (HAS_FACTORS && quad % 4 < 2)
                encoded_x.at[unit + UNIT_WORDS + quad / 4 % 2 * 2 + quad % 2] =
                    quad % 2 == 0 ? encoded.factors.x : encoded.factors.y;
        }
    }
}
