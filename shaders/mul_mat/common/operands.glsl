// Addresses of the op's operands, and loads of x. A column of x or y is a token, identified by its
// batch and its index in that batch.
#extension GL_KHR_shader_subgroup_shuffle : require

uint64_t matrix_address(uint batch)
{
    if (BATCH == BATCH_NONE)
        return args.w;
    if (BATCH == BATCH_EXPERTS)
        return args.w + clamped_expert(batch) * args.w_stride2;
    const uvec2 at = batch_indices(batch);
    return args.w + at.x / args.repeat2 * args.w_stride2 + at.y / args.repeat3 * args.w_stride3;
}

uint64_t x_address(uint batch, uint token)
{
    uvec2 at = batch_indices(batch);
    if (BATCH == BATCH_EXPERTS)
        at.x %= args.repeat2;
    return args.x + (uint64_t(token) * args.x_stride[0] + uint64_t(at.x) * args.x_stride[1] +
                     uint64_t(at.y) * args.x_stride[2]) * (X_HALF != 0 ? 2 : 4);
}

uint64_t y_address(uint batch, uint token)
{
    const uvec2 at = batch_indices(batch);
    return args.y + (uint64_t(token) * args.y_stride[0] + uint64_t(at.x) * args.y_stride[1] +
                     uint64_t(at.y) * args.y_stride[2]) * 4;
}

// The load is branch-free and separate from its use in read_quad(), so that many can be in flight.
// Loads past k are clamped, and read_quad() replaces them with zeros.
uvec4 load_quad(uint64_t x, uint quad)
{
    if (X_ALIGNED != 0) {
        const uint inside = min(quad, args.k / 4 - 1);
        return X_HALF != 0 ? uvec4(Words2(x).at[inside], 0, 0) : Words4(x).at[inside];
    }
    uvec4 bits;
    EACH(i, 4) {
        const uint inside = min(4 * quad + i, args.k - 1);
        if (X_HALF != 0)
            bits[i] = uint(Shorts(x).at[inside]);
        else
            bits[i] = Words(x).at[inside];
    }
    return bits;
}

vec4 quad_values(uvec4 bits)
{
    if (X_HALF != 0 && X_ALIGNED == 0)
        bits.xy = bits.xz | bits.yw << 16;
    return X_HALF != 0 ? vec4(unpack_halves(bits.x), unpack_halves(bits.y))
                       : uintBitsToFloat(bits);
}

vec4 read_quad(uvec4 bits, uint quad)
{
    const uvec4 index = 4 * quad + (X_ALIGNED != 0 ? uvec4(0) : uvec4(0, 1, 2, 3));
    return mix(vec4(0), quad_values(bits), lessThan(index, uvec4(args.k)));
}

// The bits of the largest magnitude. Compared as integers, NaN is above everything else and so
// propagates; max() on floats would drop it.
uint amax_bits(vec4 x)
{
    const uvec4 bits = floatBitsToUint(x) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

// Dividing by 2 to this power brings the magnitude `amax` below 2^headroom.
int excess_exponent(uint amax, int headroom) { return max(int(amax >> 23) - 126 - headroom, -126); }
