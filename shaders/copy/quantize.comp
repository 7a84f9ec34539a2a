#version 460
// copy and set_rows, to a quantized result in the layout of common/blocks.glsl. A thread quantizes
// a whole block. The formulas are those of ggml's reference quantizers, and each operation is
// rounded as on a CPU and in the same order, so that the codes are the same.
#include "node/prelude.glsl"
#include "common/blocks.glsl"
#include "copy/interface.h"
#include "node/nest.glsl"
#include "copy/items.glsl"

float x[BLOCK_ELEMENTS];
uint codes[BLOCK_ELEMENTS];

float inverse_of(float d) { return d == 0 ? 0 : rounded_quotient(1, d); }

// The first element of the largest magnitude, with its sign.
float extreme_element()
{
    float extreme = 0;
    EACH(j, BLOCK_ELEMENTS) extreme = abs(x[j]) > abs(extreme) ? x[j] : extreme;
    return extreme;
}

// Each of these sets `codes`, and returns the scale and the offset.

vec2 quantize_q8_0()
{
    const float d = rounded_quotient(abs(extreme_element()), 127), inverse = inverse_of(d);
    EACH(j, BLOCK_ELEMENTS) {
        // Halves round away from zero.
        precise const float scaled = x[j] * inverse, whole = trunc(scaled);
        precise const float rounded = whole + trunc(2 * (scaled - whole));
        codes[j] = uint(int(rounded)) & 0xff;
    }
    return vec2(d, 0);
}

vec2 quantize_symmetric(uint top)
{
    const float zero = float((top + 1) / 2);
    precise const float d = extreme_element() * (top == 15 ? -0.125 : -0.0625);
    const float inverse = inverse_of(d);
    EACH(j, BLOCK_ELEMENTS) {
        precise const float code = x[j] * inverse + (zero + 0.5);
        codes[j] = min(uint(code), top);
    }
    return vec2(d, 0);
}

vec2 quantize_with_offset(uint top)
{
    float low = x[0], high = x[0];
    EACH(j, BLOCK_ELEMENTS) {
        low = x[j] < low ? x[j] : low;
        high = x[j] > high ? x[j] : high;
    }
    const float d = rounded_quotient(high - low, float(top)), inverse = inverse_of(d);
    EACH(j, BLOCK_ELEMENTS) {
        precise const float code = (x[j] - low) * inverse + 0.5;
        codes[j] = min(uint(code), top);
    }
    return vec2(d, low);
}

// The nearest values under a first guess of the scale; then the least-squares scale for those, with
// each element weighted by its square.
vec2 quantize_iq4_nl()
{
    const float extreme = extreme_element();
    const bool is_zero = abs(extreme) < 1e-15;
    const float inverse = is_zero ? 0 : inverse_of(rounded_quotient(extreme, iq4_nl_value(0)));
    precise float sum_qx = 0, sum_qq = 0;
    EACH(j, BLOCK_ELEMENTS) {
        precise const float scaled = inverse * x[j], weight = x[j] * x[j];
        uint code = 0;
        EACH(level, 4) {
            const uint above = code + (8 >> level);
            code = scaled >= 0.5 * (iq4_nl_value(above - 1) + iq4_nl_value(above)) ? above : code;
        }
        codes[j] = code;
        sum_qx += weight * iq4_nl_value(code) * x[j];
        sum_qq += weight * iq4_nl_value(code) * iq4_nl_value(code);
    }
    return vec2(is_zero || sum_qq == 0 ? 0 : rounded_quotient(sum_qx, sum_qq), 0);
}

void store_block(OutShorts block, vec2 scale_and_offset)
{
    block.at[0] = uint16_t(f16_bits(scale_and_offset.x));
    if (has_offset(DST_TYPE))
        block.at[1] = uint16_t(f16_bits(scale_and_offset.y));
    if (DST_TYPE == TYPE_Q8_0) {
        EACH(i, 16) block.at[qs_at(DST_TYPE) + i] = uint16_t(codes[2 * i] | codes[2 * i + 1] << 8);
        return;
    }
    if (has_fifth_bits(DST_TYPE)) {
        uint qh = 0;
        EACH(j, BLOCK_ELEMENTS) qh |= codes[j] >> 4 << j;
        EACH(i, 2) block.at[qh_at(DST_TYPE) + i] = uint16_t(qh >> 16 * i);
    }
    EACH(i, 8) {
        const uvec4 nibbles =
            uvec4(codes[2 * i], codes[2 * i + 16], codes[2 * i + 1], codes[2 * i + 17]) & 15;
        block.at[qs_at(DST_TYPE) + i] =
            uint16_t(nibbles.x | nibbles.y << 4 | nibbles.z << 8 | nibbles.w << 12);
    }
}

void main()
{
    if (thread_index() >= item_count)
        return;
    const Move move = move_of(thread_index());
    EACH(quad, QUADS_PER_BLOCK) {
        const vec4 values = read_block_quad(move.from, quad);
        EACH(i, 4) x[4 * quad + i] = values[i];
    }
    const uint top = has_fifth_bits(DST_TYPE) ? 31 : 15;
    vec2 scale_and_offset;
    if (DST_TYPE == TYPE_Q8_0)
        scale_and_offset = quantize_q8_0();
    else if (DST_TYPE == TYPE_IQ4_NL)
        scale_and_offset = quantize_iq4_nl();
    else if (has_offset(DST_TYPE))
        scale_and_offset = quantize_with_offset(top);
    else
        scale_and_offset = quantize_symmetric(top);
    if (move.in_range)
        store_block(OutShorts(move.to), scale_and_offset);
}
