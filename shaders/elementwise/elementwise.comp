#version 460
// add, sub, mul, div, scale, activation and glu. A thread takes one item: a quad if ALIGNED, and
// otherwise an element, at any strides. It reads before it writes, so the result may be a source.
#include "node/prelude.glsl"
#include "elementwise/interface.h"
#include "node/nest.glsl"
#include "elementwise/activations.glsl"
#include "elementwise/unary.glsl"

float activate(float x, float up)
{
    if (OPCODE == GLU && params.limit != 0) {
        x = x > params.limit ? params.limit : x;
        up = clamp_or_nan(up, -params.limit, params.limit);
    }
    precise const float factor = OPCODE == GLU ? up + params.bias : 1;
    if (VARIANT <= TANH)
        return gated(VARIANT, x, factor);
    precise const float y = unary(VARIANT, x, params.low, params.high) * factor;
    return y;
}

float apply(float a, float b)
{
    precise float y;
    if (OPCODE == ADD)
        y = a + b;
    else if (OPCODE == SUB)
        y = a - b;
    else if (OPCODE == MUL)
        y = a * b;
    else if (OPCODE == DIV)
        y = a / b;
    else if (OPCODE == SCALE)
        y = fma(a, params.scale, params.bias);
    else
        y = activate(a, b);
    return y;
}

uvec4 load(uint type, uint64_t address, bool is_quad)
{
    if (is_quad)
        return load_quad_bits(type, true, address);
    return uvec4(load_bits(type, address));
}

void main()
{
    if (thread_index() >= item_count)
        return;
    const uvec4 at = loop_counters(thread_index());
    const uvec4 a = load(SRC0_TYPE, address_of(SRC0, at), ALIGNED != 0);
    uvec4 b = uvec4(0);
    if (SRC1_TYPE != ABSENT)
        b = load(SRC1_TYPE, address_of(SRC1, at), ALIGNED != 0 && SPLAT == 0);

    uvec4 y;
    EACH(i, ALIGNED != 0 ? 4 : 1)
        y[i] = from_float(DST_TYPE, apply(to_float(SRC0_TYPE, a[i]), to_float(SRC1_TYPE, b[i])));
    if (ALIGNED != 0)
        store_quad_bits(DST_TYPE, true, address_of(DST, at), y);
    else
        store_bits(DST_TYPE, address_of(DST, at), y.x);
}
