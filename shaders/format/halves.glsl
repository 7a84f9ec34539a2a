// Codes as pairs of halves, for the kernels that multiply in 16 bits.

// Moves the centre to the code whose weight is nearest to zero. Otherwise a small weight would be
// the difference of two large numbers, and would inherit their rounding errors.
Group centred(Group group)
{
    if (!HAS_OFFSET)
        return group;
    const float code = group.scale == 0 ? 0 : -group.offset / group.scale;
    precise const float rounded = clamp(code, 0, float((1u << CODE_BITS) - 1)) + 8388608.0;
    precise const float centre = rounded - 8388608.0;
    return Group(group.scale, fma(centre, group.scale, group.offset), centre);
}

// Eight codes less the centre, in pairs. No conversion is needed: under the exponent of
// 2^(10 - shift), a code at bit `shift` counts in ones, so the half is that power plus the code.
uvec4 code_pairs(uint record, uint row, uint eight, float centre)
{
    if (HALF_ENTRIES) {
        const uvec4 shifts = uvec4(15, 7, 15, 7) - sign_bits(eight).xxyy;
        const uvec4 signs = SIGN_BITS == 0 ? uvec4(0) : uvec4(sign_word(record, row)) << shifts;
        return entries_of_eight(record, row, eight, 4) ^ signs & 0x80008000u;
    }

    const bool in_place = FAMILY != FAMILY_GRID && HIGH_BITS == 0;
    const uvec2 quads = in_place ? uvec2(0) : eight_codes(record, row, eight);
    uvec4 pairs;
    EACH(i, 2) {
        const uint at = (2 * eight + i) * LOW_BITS;
        const uint shift = in_place ? at % 8 : 0;
        const uint mask = in_place ? ((1u << LOW_BITS) - 1) << shift : 0xff;
        const uint bytes = in_place ? row_word(record, row, at / 8) : quads[i];

        // k is never 0, but the compiler cannot know. An exponent that it must keep in a register
        // lets AND and OR become one instruction, which has room for only one literal.
        const uint exponents = min(args.k, 1) * ((25 - shift) * 0x04000400u);
        precise const f16vec2 bias = f16vec2(centre) + f16vec2(float(1024 >> shift));
        EACH(j, 2) {
            precise const f16vec2 codes = unpackFloat2x16((bytes >> 8 * j & mask * 0x00010001u) | exponents) - bias;
            pairs[2 * i + j] = packFloat2x16(codes);
        }
    }
    return pairs;
}
