// Codes as pairs of halves, for the kernels that multiply in 16 bits.

// Moves the zero point to the code whose weight is nearest to zero. Otherwise a small weight would
// be the difference of two large numbers, and would inherit their rounding errors.
Group with_best_zero_point(Group group)
{
    if (!HAS_OFFSET)
        return group;
    // A reciprocal from the float's bits and a step of Newton's method is within 0.3%. It is finite
    // for a scale of 0, and has half the instructions of a division.
    const float estimate = uintBitsToFloat(0x7ef311c7u - floatBitsToUint(group.scale));
    precise const float code = -group.offset * estimate * fma(-group.scale, estimate, 2);
    precise const float rounded = clamp(code, 0, float((1u << CODE_BITS) - 1)) + 8388608.0;
    precise const float zero_point = rounded - 8388608.0;
    return Group(group.scale, fma(zero_point, group.scale, group.offset), zero_point);
}

// An octet's codes minus the zero point, as pairs of halves. This is the magic-number conversion:
// OR a code at bit `shift` into the mantissa of 2^(10 - shift), and the half equals that power plus
// the code.
//
// Reading the codes as subnormal halves would save the subtraction, but loses the small blocks of a
// row that also has large ones. Byte permutes for 8-bit codes were no faster on an H100.
uvec4 code_pairs(uint record, uint row, uint octet, float zero_point)
{
    if (HALF_ENTRIES) {
        const uvec4 shifts = uvec4(15, 7, 15, 7) - sign_bits(octet).xxyy;
        const uvec4 signs = SIGN_BITS == 0 ? uvec4(0) : uvec4(sign_word(record, row)) << shifts;
        return entries_of_octet(record, row, octet, 4) ^ signs & 0x80008000u;
    }

    const bool in_place = FAMILY != FAMILY_GRID && HIGH_BITS == 0;
    const uvec2 quads = in_place ? uvec2(0) : octet_codes(record, row, octet);
    uvec4 pairs;
    EACH(i, 2) {
        const uint at = (2 * octet + i) * LOW_BITS;
        const uint shift = in_place ? at % 8 : 0;
        const uint mask = in_place ? ((1u << LOW_BITS) - 1) << shift : 0xff;
        const uint bytes = in_place ? row_word(record, row, at / 8) : quads[i];

        // min(k, 1) is always 1, but the compiler cannot know, so it keeps the exponents in a
        // register. The AND and OR then fuse into one instruction (LOP3), which takes only one
        // immediate.
        const uint exponents = min(args.k, 1) * ((25 - shift) * 0x04000400u);
        precise const f16vec2 bias = f16vec2(zero_point) + f16vec2(float(1024 >> shift));
        EACH(j, 2) {
            precise const f16vec2 codes =
                unpackFloat2x16((bytes >> 8 * j & mask * 0x00010001u) | exponents) - bias;
            pairs[2 * i + j] = packFloat2x16(codes);
        }
    }
    return pairs;
}

// A Group in halves. `row_scale` brings the row's weights below 2^HALF_HEADROOM.
struct HalfGroup {
    f16vec2 scale, offset;
    float zero_point;
};

HalfGroup half_group(uint record, uint row, uint group_id, float row_scale)
{
    const Group group = with_best_zero_point(
        group_of(record, row, group_id, block_halves(record, row) * row_scale));
    return HalfGroup(f16vec2(group.scale), f16vec2(group.offset), group.zero_point);
}

// An octet's weights as pairs of halves, for a quantized format and for a float one.
uvec4 quantized_pairs(uint record, uint row, uint octet, HalfGroup group)
{
    uvec4 pairs = code_pairs(record, row, octet, group.zero_point);
    EACH(i, 4) {
        const f16vec2 two = unpackFloat2x16(pairs[i]);
        pairs[i] =
            packFloat2x16(HAS_OFFSET ? fma(two, group.scale, group.offset) : two * group.scale);
    }
    return pairs;
}

uvec4 float_pairs(uint record, uint row, uint octet, float row_scale)
{
    uvec4 pairs;
    EACH(i, 4)
        pairs[i] = packFloat2x16(f16vec2(float_pair(record, row, 4 * octet + i) * row_scale));
    return pairs;
}
