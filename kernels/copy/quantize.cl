/* copy and set_rows with a quantized result. A thread writes one block. It chooses the scale and
 * rounds as ggml's reference quantizers do, which round each product on its own. */
#pragma OPENCL FP_CONTRACT OFF

/* A value's code is that of (x - base) * inverse + zero. */
struct quantizer {
    float scale, inverse, base, zero;
};

/* NaN spoils the scale. */
INLINE void choose_scale(uint type, const float *x, struct quantizer *q)
{
    float extreme = 0, low = x[0], high = x[0];
    UNROLL for (uint i = 0; i < BLOCK; i++) {
        extreme = fabs(x[i]) > fabs(extreme) || isnan(x[i]) ? x[i] : extreme;
        low = x[i] < low || isnan(x[i]) ? x[i] : low;
        high = fmax(high, x[i]);
    }
    const float levels = has_fifth_bits(type) ? 32 : 16;
    float2 ratio = (float2) (extreme, -levels / 2);
    q->base = 0;
    q->zero = levels / 2 + 0.5f;
    if (type == Q8_0) {
        ratio = (float2) (fabs(extreme), 127);
    } else if (type == IQ4_NL) {
        ratio = (float2) (fabs(extreme) < 1e-15f ? 0 : extreme, iq4_nl_values[0]);
    } else if (has_minimum(type)) {
        ratio = (float2) (high - low, levels - 1);
        q->base = low;
        q->zero = 0.5f;
    }
    q->scale = rounded_quotient(ratio.s0, ratio.s1);
    q->inverse = q->scale != 0 ? rounded_quotient(1, q->scale) : 0;
}

INLINE uint code_of(uint type, const struct quantizer *q, float x)
{
    const float scaled = (x - q->base) * q->inverse;
    if (type == Q8_0)
        return convert_int_sat(round(scaled)) & 0xff;
    if (type != IQ4_NL)
        return min(convert_uint_sat(scaled + q->zero), has_fifth_bits(type) ? 31u : 15u);
    uint code = 0;
    for (uint step = 8; step > 0; step /= 2)
        if (scaled >= 0.5f * (iq4_nl_values[code + step - 1] + iq4_nl_values[code + step]))
            code += step;
    return code;
}

/* For iq4_nl: least squares, with each value weighted by its square. */
INLINE float refitted_scale(const float *x, const uint *codes)
{
    float numerator = 0, denominator = 0;
    UNROLL for (uint i = 0; i < BLOCK; i++) {
        const float weighted = x[i] * x[i] * iq4_nl_values[codes[i]];
        numerator += weighted * x[i];
        denominator += weighted * iq4_nl_values[codes[i]];
    }
    return rounded_quotient(numerator, denominator);
}

INLINE void store_codes(global ushort *block, uint type, const uint *codes)
{
    if (type == Q8_0) {
        UNROLL for (uint i = 0; i < BLOCK; i += 2)
            block[1 + i / 2] = codes[i] | codes[i + 1] << 8;
        return;
    }
    UNROLL for (uint i = 0; i < BLOCK / 2; i += 2)
        block[codes_at(type) + i / 2] = ((codes[i] | codes[i + 1] << 8) & 0x0f0f) |
                                        ((codes[i + 16] | codes[i + 17] << 8) & 0x0f0f) << 4;
    if (has_fifth_bits(type)) {
        uint bits = 0;
        UNROLL for (uint i = 0; i < BLOCK; i++)
            bits |= codes[i] >> 4 << i;
        block[fifth_bits_at(type)] = bits;
        block[fifth_bits_at(type) + 1] = bits >> 16;
    }
}

KERNEL quantize(struct copy_params p, global ushort *dst, global const ushort *src,
                global const uint *indices)
{
    struct move move;
    find_move(&p, indices, &move);
    if (move.count == 0)
        return;
    const uint type = p.dst.type;
    global ushort *block = dst + block_offset(&p.dst, move.to_row, move.to);
    if (p.src.type == type) {
        for (uint i = 0; i < codes_at(type) + (type == Q8_0 ? 16 : 8); i++)
            block[i] = src[block_offset(&p.src, move.from_row, move.from) + i];
        return;
    }

    float x[BLOCK];
    UNROLL for (uint i = 0; i < BLOCK; i += 4) {
        const float4 quad = load_any_quad(src, &p.src, move.from_row, move.from + i, 4);
        x[i] = quad.s0, x[i + 1] = quad.s1, x[i + 2] = quad.s2, x[i + 3] = quad.s3;
    }
    struct quantizer q;
    choose_scale(type, x, &q);
    uint codes[BLOCK];
    UNROLL for (uint i = 0; i < BLOCK; i++)
        codes[i] = code_of(type, &q, x[i]);
    if (type == IQ4_NL)
        q.scale = q.inverse != 0 ? refitted_scale(x, codes) : 0;
    vstore_half_rte(q.scale, 0, (global half *) block);
    if (has_minimum(type))
        vstore_half_rte(q.base, 1, (global half *) block);
    store_codes(block, type, codes);
}
