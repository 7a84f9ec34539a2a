// The prologue of a fused product: RMS norm, in the kernel that converts the activations. A
// workgroup first reads all of its tokens and sums their squares. From then on it scales each quad
// that it loads. The including kernel defines NORM_TOKENS.

// The threads that can add by shuffles. Every device has them among 4.
const uint NORM_LANES = SUBGROUP >= 32 ? 32 : SUBGROUP >= 4 ? SUBGROUP : 4;
const uint NORM_GROUPS = AT_LEAST_1(THREADS / NORM_LANES);
const uint NORM_LOADS = AT_LEAST_1(4 / NORM_TOKENS); // in flight, for each token
shared float norm_sums[NORM != NORM_NONE ? NORM_TOKENS * NORM_GROUPS : 1];

// Two factors, whose product may be out of range. The first is a power of 2.
vec2 norm_factors[NORM_TOKENS];

float sum_of_lanes(float term)
{
    precise float sum = term;
    EACH(bit, 5) if (1 << bit < NORM_LANES) sum += subgroupShuffleXor(sum, 1 << bit);
    return sum;
}

// The order of the additions depends on THREADS alone, and every thread gets the same bits.
void sum_squares(uint thread, uint64_t tokens[NORM_TOKENS], out float sums[NORM_TOKENS])
{
    precise vec4 squares[NORM_TOKENS];
    EACH(n, NORM_TOKENS) squares[n] = vec4(0);
    [[dont_unroll]] for (uint first = 0; 4 * first < args.k; first += NORM_LOADS * THREADS) {
        uvec4 bits[NORM_LOADS][NORM_TOKENS];
        EACH(i, NORM_LOADS) EACH(n, NORM_TOKENS)
            bits[i][n] = load_quad(tokens[n], first + i * THREADS + thread);
        EACH(i, NORM_LOADS) EACH(n, NORM_TOKENS) {
            precise const vec4 x =
                read_quad(bits[i][n], first + i * THREADS + thread) * norm_factors[n].x;
            squares[n] = fma(x, x, squares[n]);
        }
    }
    EACH(n, NORM_TOKENS) {
        precise const float mine = (squares[n].x + squares[n].y) + (squares[n].z + squares[n].w);
        const float sum = sum_of_lanes(mine);
        if (thread % NORM_LANES == 0)
            norm_sums[n * NORM_GROUPS + thread / NORM_LANES] = sum;
    }
    barrier();
    EACH(n, NORM_TOKENS) {
        precise float sum = 0;
        [[dont_unroll]] for (uint i = thread % NORM_LANES; i < NORM_GROUPS; i += NORM_LANES)
            sum += norm_sums[n * NORM_GROUPS + i];
        sums[n] = sum_of_lanes(sum);
    }
}

// Every thread must call this, with its number_threads(). Squares seldom overflow or underflow, so
// where norm/norm.comp sums at three scales at once, this takes a second pass.
void begin_norm(uint thread, uint64_t tokens[NORM_TOKENS])
{
    const float epsilon = fused.epsilon;
    EACH(n, NORM_TOKENS) norm_factors[n].x = 1;
    [[dont_unroll]] for (uint pass = 0; pass < 2; pass++) {
        float sums[NORM_TOKENS];
        sum_squares(thread, tokens, sums);
        bool again = false;
        EACH(n, NORM_TOKENS) {
            const float scale = norm_factors[n].x;
            precise const float total = sums[n] / float(args.k) + epsilon * scale * scale;
            norm_factors[n].y = total == 0 ? 0 : inversesqrt(total);
            const bool is_huge = floatBitsToUint(sums[n]) > floatBitsToUint(power_of_2(100));
            if (pass == 0 && (is_huge || total < power_of_2(-90))) {
                norm_factors[n].x = power_of_2(is_huge ? -80 : 90);
                again = true;
            }
        }
        if (!again)
            break;
        barrier();
    }
}

// As load_quad(). The launcher sees to it that the weight is aligned.
uvec4 load_norm_weight(uint quad)
{
    return NORM == NORM_WEIGHTED ? Words4(args.ARG_NORM_WEIGHT).at[min(quad, args.k / 4 - 1)]
                                 : uvec4(0);
}

vec4 normed(vec4 x, vec2 factors, uvec4 weight)
{
    if (NORM == NORM_NONE)
        return x;
    precise vec4 y = x * factors.x * factors.y;
    if (NORM == NORM_WEIGHTED)
        y *= uintBitsToFloat(weight);
    return y;
}
