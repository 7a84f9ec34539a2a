// Loads and stores of f32, f16 and bf16, with no 16-bit arithmetic. `type` is an enum qmat_type,
// and should be a specialisation constant, so that the branches fold away.
//
// A load gives bits, and is separate from their conversion, so that many can be in flight.

const uint TYPE_F32 = 0, TYPE_F16 = 1, TYPE_I32 = 26, TYPE_I64 = 27, TYPE_BF16 = 30;

layout(buffer_reference, buffer_reference_align = 2)
writeonly restrict buffer OutShorts { uint16_t at[]; };
writeonly VIEW(OutWords2, uvec2, 8);

bool is_16_bit(uint type) { return type == TYPE_F16 || type == TYPE_BF16; }
uint element_bytes(uint type) { return is_16_bit(type) ? 2 : 4; }

// Rounds to nearest even. packHalf2x16() may truncate, and may flush subnormals.
uint f16_bits(float x)
{
    const uint bits = floatBitsToUint(x), magnitude = bits & 0x7fffffffu;
    const uint normal = min((magnitude - 0x37fff001u + (bits >> 13 & 1)) >> 13, 0x7c00u);
    const uint subnormal = uint(roundEven(min(abs(x), 1.0) * 16777216.0));
    return (bits >> 16 & 0x8000u) |
           (magnitude > 0x7f800000u ? 0x7e00u : magnitude < 0x38800000u ? subnormal : normal);
}

uint bf16_bits(float x)
{
    const uint bits = floatBitsToUint(x);
    const bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
    return is_nan ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

// One element, in the low bits of a word.

uint load_bits(uint type, uint64_t address)
{
    if (is_16_bit(type))
        return uint(Shorts(address).at[0]);
    return Words(address).at[0];
}

void store_bits(uint type, uint64_t address, uint bits)
{
    if (is_16_bit(type))
        OutShorts(address).at[0] = uint16_t(bits);
    else
        OutWords(address).at[0] = bits;
}

float to_float(uint type, uint bits)
{
    return type == TYPE_F16 ? unpack_halves(bits).x
                            : uintBitsToFloat(type == TYPE_BF16 ? bits << 16 : bits);
}

uint from_float(uint type, float x)
{
    if (type == TYPE_F16)
        return f16_bits(x);
    return type == TYPE_BF16 ? bf16_bits(x) : floatBitsToUint(x);
}

// A quad: four adjacent elements, each in the low bits of its word. If `aligned`, the address is a
// multiple of the quad's size.

uvec4 load_quad_bits(uint type, bool aligned, uint64_t address)
{
    uvec4 bits;
    if (!aligned) {
        EACH(i, 4) bits[i] = load_bits(type, address + i * element_bytes(type));
    } else if (is_16_bit(type)) {
        const uvec2 pairs = Words2(address).at[0];
        bits = uvec4(pairs & 0xffffu, pairs >> 16).xzyw;
    } else {
        bits = Words4(address).at[0];
    }
    return bits;
}

void store_quad_bits(uint type, bool aligned, uint64_t address, uvec4 bits)
{
    if (!aligned) {
        EACH(i, 4) store_bits(type, address + i * element_bytes(type), bits[i]);
    } else if (is_16_bit(type)) {
        OutWords2(address).at[0] = bits.xz | bits.yw << 16;
    } else {
        OutWords4(address).at[0] = bits;
    }
}

vec4 to_float(uint type, uvec4 bits)
{
    return vec4(to_float(type, bits.x), to_float(type, bits.y), to_float(type, bits.z),
                to_float(type, bits.w));
}

uvec4 from_float(uint type, vec4 x)
{
    return uvec4(from_float(type, x.x), from_float(type, x.y), from_float(type, x.z),
                 from_float(type, x.w));
}
