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

// Codes 2 * pair and the next, less the centre. No conversion is needed: under the exponent of
// 2^(10 - shift), a code at bit `shift` counts in ones, so the half is that power plus the code.
f16vec2 code_pair(uint record, uint row, uint pair, float centre)
{
    const uint quad = pair / 2;
    if (HALF_ENTRIES) {
        const uint values = entry_of_byte(record, row, pair / ENTRY_WORDS)[pair % ENTRY_WORDS];
        const uint signs = SIGN_BITS == 0 ? 0 : sign_word(record, row) << 15 - sign_bit(quad) - pair % 2 * 8;
        return unpackFloat2x16(values ^ signs & 0x80008000u);
    }

    const bool in_place = FAMILY != FAMILY_GRID && HIGH_BITS == 0;
    const uint shift = in_place ? quad * LOW_BITS % 8 : 0;
    const uint mask = in_place ? ((1u << LOW_BITS) - 1) << shift : 0xff;
    const uint bytes = in_place ? row_word(record, row, quad * LOW_BITS / 8) : quad_codes(record, row, quad);

    // k is never 0, but the compiler cannot know. An exponent that it must keep in a register lets
    // AND and OR become one instruction, which has room for only one literal.
    const uint exponents = min(args.k, 1) * ((25 - shift) * 0x04000400u);
    const f16vec2 biased = unpackFloat2x16((bytes >> pair % 2 * 8 & mask * 0x00010001u) | exponents);
    precise const f16vec2 bias = f16vec2(centre) + f16vec2(float(1024 >> shift));
    precise const f16vec2 codes = biased - bias;
    return codes;
}
