// The steps of an epilogue that take one element at a time: bias, residual and the store. Loads are
// clamped and not branched around, so that many can be in flight.
#include "common/elements.glsl"

float load_row(uint64_t vector, uint row)
{
    return uintBitsToFloat(Words(vector).at[min(row, output_rows() - 1)]);
}

// Of one of the terms of a token's sum over experts.
float router_weight(uint token, uint term)
{
    if (TERMS == 0)
        return 1;
    const uint bits = Words(fused.router_weights + uint64_t(token) * fused.router_stride * 4).at[term];
    return is_invalid_expert(token * TERMS + term) ? 0 : uintBitsToFloat(bits);
}

// The term of an expert that does not exist may hold anything.
vec2 add_term(vec2 sum, float weight, vec2 term)
{
    precise const vec2 total = TERMS == 0 ? term : fma(vec2(weight), term, sum);
    return weight == 0 ? sum : total;
}

// In a sum over experts, the weighted sum of their biases.
float load_bias(uint64_t biases, uint token, uint row)
{
    if (BATCH != BATCH_EXPERTS)
        return load_row(biases, row);
    token = min(token, token_count() - 1);
    vec2 sum = vec2(0);
    for (uint term = 0; term < TERM_COUNT; term++) {
        const uint64_t expert = clamped_expert(token * TERM_COUNT + term);
        sum = add_term(sum, router_weight(token, term), vec2(load_row(biases + expert * args.m * 4, row)));
    }
    return sum.x;
}

uint64_t residual_address(uint token)
{
    return fused.residual + uint64_t(min(token, token_count() - 1)) * fused.residual_stride * 4;
}

float load_residual(uint token, uint row) { return load_row(residual_address(token), row); }

// Where a token's result goes; 0 for a token past the last, and for an index out of range.
uint64_t result_address(uint token)
{
    uvec2 index = uvec2(token, 0);
    if (fused.indices != 0) {
        Words words = Words(fused.indices + uint64_t(min(token, args.n - 1)) * fused.index_words * 4);
        index = uvec2(words.at[0], words.at[fused.index_words - 1] * (fused.index_words - 1));
    }
    const uint64_t address = fused.y + uint64_t(index.x) * fused.y_stride * element_bytes(y_type());
    return token < token_count() && index.x < fused.y_rows && index.y == 0 ? address : 0;
}

void store_element(uint64_t result, uint row, float value)
{
    const uint type = y_type();
    if (result != 0 && row < output_rows())
        store_bits(type, result + uint64_t(row) * element_bytes(type), from_float(type, value));
}

// Four adjacent rows, which the launcher has found to be aligned.
void store_quad(uint64_t result, uint row, vec4 values)
{
    const uint type = y_type();
    if (result != 0 && row < output_rows())
        store_quad_bits(type, true, result + uint64_t(row) * element_bytes(type),
                        from_float(type, values));
}

// The whole of an epilogue that has no gate and no rope.
void finish_element(uint64_t result, uint token, uint row, float sum)
{
    precise float value = sum;
    if (HAS_BIAS)
        value += load_bias(fused.bias, token, row);
    if (HAS_RESIDUAL)
        value += load_residual(token, row);
    store_element(result, row, value);
}
