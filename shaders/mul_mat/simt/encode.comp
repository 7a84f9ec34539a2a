#version 460
// Turns the vectors of a mul_mat into the words of arithmetic.glsl, a workgroup to a slot. They are
// kept unit after unit, with zeros up to a whole number of steps.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/vectors.glsl"
#include "mul_mat/common/slots.glsl"
#include "mul_mat/simt/arithmetic.glsl"

const uint IN_FLIGHT = 4; // loads of one thread

void main()
{
    if (workgroup() >= turn_count())
        return;
    const Source source = source_of_turn(workgroup());
    describe_slot(source, 0);
    if (!source.present)
        return;

    const uint64_t x = x_address(source.batch, source.column);
    const uint quad_count = step_count() * (STEP_WEIGHTS / 4);
    OutWords kept = OutWords(vectors_at() + uint64_t(source.slot) * (quad_count / 8 * KEPT_WORDS * 4));
    for (uint first = 0; first < quad_count; first += IN_FLIGHT * THREADS) {
        uvec4 bits[IN_FLIGHT];
        EACH(j, IN_FLIGHT) bits[j] = load_quad(x, first + j * THREADS + gl_LocalInvocationID.x);
        EACH(j, IN_FLIGHT) {
            const uint quad = first + j * THREADS + gl_LocalInvocationID.x;
            const EncodedQuad encoded = encode_quad(read_quad(bits[j], quad));
            if (quad >= quad_count)
                continue;
            const uint unit = quad / 8 * KEPT_WORDS;
            EACH(i, QUAD_WORDS) kept.at[unit + quad % 8 * QUAD_WORDS + i] = encoded.words[i];
            if (HAS_FACTORS && quad % 4 < 2)
                kept.at[unit + UNIT_WORDS + quad / 4 % 2 * 2 + quad % 2] = quad % 2 == 0 ? encoded.factors.x : encoded.factors.y;
        }
    }
}
