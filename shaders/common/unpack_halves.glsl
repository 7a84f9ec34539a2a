// Reads halves exactly. Vulkan lets unpackHalf2x16() flush subnormals to zero, and they are common:
// q6_K's d is one wherever a block's weights are all below 0.25.

// The runtime clears this where the device promises to keep them: see qmat_vulkan.h.
layout(constant_id = 1000) const bool MAY_FLUSH_HALVES = true;

vec2 unpack_halves(uint word)
{
    if (!MAY_FLUSH_HALVES)
        return unpackHalf2x16(word);
    const uvec2 bits = uvec2(word, word >> 16);
    const uvec2 subnormal = floatBitsToUint(vec2(bits & 0x3ff) * (1.0 / 16777216));
    return mix(unpackHalf2x16(word), uintBitsToFloat(subnormal | bits << 16 & 0x80000000u),
               equal(bits & 0x7c00, uvec2(0)));
}
