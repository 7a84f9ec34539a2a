// The softmax of attention, and where its results go. Logits are in units of log2, so that a weight
// is one exp2().

#define LOG2_E 1.44269504
#define MINUS_INFINITY uintBitsToFloat(MINUS_INFINITY_BITS)
// The running maximum starts here and not at -infinity, where logit - maximum would be NaN.
#define LOWEST uintBitsToFloat(0xff7fffff)

// One head of one query.
struct Row {
    uint query, head, batch;
};

uint head_count() { return args.heads_and_splits >> SPLIT_BITS; }
uint split_count() { return args.heads_and_splits % (1 << SPLIT_BITS); }

uint64_t row_address(uint64_t tensor, uint stride[3], uint row, uint head, uint batch)
{
    return tensor + uint64_t(batch) * stride[2] + uint64_t(head) * stride[1] +
           uint64_t(row) * stride[0];
}

bool is_masked(float mask) { return floatBitsToUint(mask) == MINUS_INFINITY_BITS; }

// What the mask is multiplied by: ALiBi's slope, or 1.
float mask_factor(uint head)
{
    if (MAX_BIAS == 0)
        return LOG2_E;
    return LOG2_E * alibi_slope(uintBitsToFloat(MAX_BIAS), head, 1 << findMSB(head_count()));
}

// tanh() may overflow, and near 0 its error is absolute, which the cap would magnify. This runs for
// every logit, so it is a shorter form of accurate_tanh(), good to 1e-6.
float soft_capped(float logit)
{
    if (SOFT_CAP == 0)
        return logit;
    const float cap = uintBitsToFloat(SOFT_CAP) * LOG2_E;
    const float x = logit * (1 / cap), xx = x * x;
    const float series = fma(xx, fma(xx, fma(xx, -17.0 / 315, 2.0 / 15), -1.0 / 3), 1);
    return xx < 1.0 / 16 ? logit * series : fma(-2 * cap, 1 / (exp2(2 * LOG2_E * x) + 1), cap);
}

// What a row's weighted sum of values is multiplied by, given the sum of its weights.
float normalizer(Row row, float maximum, float sum)
{
    if (sum == 0)
        return 0;
    if (args.sinks == 0)
        return 1 / sum;
    precise const float sink = uintBitsToFloat(Words(args.sinks).at[row.head]) * LOG2_E;
    const float common_maximum = max(maximum, sink), rescale = exp2(maximum - common_maximum);
    return rescale / fma(sum, rescale, exp2(sink - common_maximum));
}

uint64_t result_address(Row row)
{
    return row_address(args.dst, args.dst_stride, row.query, row.head, row.batch);
}

uint64_t partial_address(uint64_t partials, Row row, uint split)
{
    const uint index = (row.batch * head_count() + row.head) * args.n + row.query;
    return partials + uint64_t(index * split_count() + split) * (4 * (DV + PARTIAL_TAIL));
}

void store_channels(uint64_t row, uint channel, vec4 values)
{
    if ((ALIGNED & ALIGNED_DST) != 0)
        OutWords4(row).at[channel / 4] = floatBitsToUint(values);
    else
        EACH(i, 4) OutWords(row).at[channel + i] = floatBitsToUint(values[i]);
}
