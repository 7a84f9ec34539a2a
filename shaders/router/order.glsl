// Bits that order as top_k orders scores: NaN is 0, below -infinity, and the two zeros are equal.
uint ordered_bits(float score)
{
    const uint bits = floatBitsToUint(score), magnitude = bits & 0x7fffffffu;
    const uint ordered = bits == magnitude ? 0x80000000u + magnitude : 0x80000000u - magnitude;
    return magnitude > 0x7f800000u ? 0 : ordered;
}
