// The steps of an epilogue that take one element at a time: bias, residual and the store. Loads are
// clamped and not branched around, so that many can be in flight.
#include "common/elements.glsl"

float load_row(uint64_t vector, uint row)
{
    return uintBitsToFloat(Words(vector).at[min(row, args.m - 1)]);
}

float load_residual(uint token, uint row)
{
    return load_row(fused.residual + uint64_t(min(token, args.n - 1)) * fused.residual_stride * 4,
                    row);
}

// Where a token's result goes; 0 for a token past the last, and for an index out of range.
uint64_t result_address(uint token)
{
    uvec2 index = uvec2(token, 0);
    if (fused.indices != 0) {
        Words words = Words(fused.indices + uint64_t(min(token, args.n - 1)) * fused.index_words * 4);
        index = uvec2(words.at[0], words.at[fused.index_words - 1] * (fused.index_words - 1));
    }
    const uint64_t address = fused.y + uint64_t(index.x) * fused.y_stride * element_bytes(y_type());
    return token < args.n && index.x < fused.y_rows && index.y == 0 ? address : 0;
}

void store_element(uint64_t result, uint row, float value)
{
    const uint type = y_type();
    if (result != 0 && row < args.m)
        store_bits(type, result + uint64_t(row) * element_bytes(type), from_float(type, value));
}

// The whole of an epilogue that has no gate and no rope.
void finish_element(uint64_t result, uint token, uint row, float sum)
{
    precise float value = sum;
    if (HAS_BIAS)
        value += load_row(fused.bias, row);
    if (HAS_RESIDUAL)
        value += load_residual(token, row);
    store_element(result, row, value);
}
