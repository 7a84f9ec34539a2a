// Turns a block of keys and values into B fragments, as pieces of one uvec4 per lane. The work
// comes in tasks of TASK_PIECES octets per lane, which give as many pieces.
//
// Keys. Four lanes read 32 channels (a chunk) of one key, an octet each, which is a piece as it is.
// The queries' A fragments have their channels in the same order.
//
// Values. Their fragments run along the keys. A lane reads one octet from each key that it holds in
// an MMA, and transposes those in its registers. In a chunk of 64 channels, MMA e then computes
// channel 8 * c + e in its column c.
//
// A cache that is not f16 may not fit in halves. Its largest magnitudes are tracked on the way, and
// a workgroup that finds them out of range runs once more, scaled by powers of 2.

const uint TASK_PIECES = 2 * LINE_PAIRS;
const uint K_CHUNKS = AT_LEAST_1(CEIL_DIV(DK, 32)), V_CHUNKS = AT_LEAST_1(TILE_DV / 64);
const uint KEY_STEPS = AT_LEAST_1(BLOCK_KV / MMA_K);
const uint K_PIECES = AT_LEAST_1(BLOCK_KV / LINES) * K_CHUNKS;
const uint K_TASKS = CEIL_DIV(K_PIECES, TASK_PIECES), V_TASKS = KEY_STEPS * V_CHUNKS * B_LINES;
const uint TASKS = K_TASKS + V_TASKS;

const uint KEYS = 0, VALUES = 1;
const bool MAY_RESCALE = (K_TYPE == TYPE_F16 ? V_TYPE : K_TYPE) != TYPE_F16;

// Halves are the cache's numbers over 2^exponent. Floats start scaled up, to spare small ones the
// subnormal range. A quantized block's scale is a half already, so it cannot underflow.
int first_exponent(uint type) { return type == TYPE_F32 || type == TYPE_BF16 ? -4 : 0; }
ivec2 exponents = ivec2(first_exponent(K_TYPE), first_exponent(V_TYPE));
vec2 largest = vec2(0); // of this lane's halves, before they are rounded
shared uint workgroup_largest[2];

// Where a channel lies among an octet's halves. Codes are cheapest to take from every other byte.
uint half_of_channel(uint type, uint channel)
{
    return is_quantized(type) ? channel & 4 | channel >> 1 & 1 | (channel & 1) << 1 : channel;
}

uint pack_pair(float a, float b) { return packFloat2x16(f16vec2(a, b)); }

float largest_of(Octet octet)
{
    const vec4 four = max(abs(octet.low), abs(octet.high));
    return max(max(four.x, four.y), max(four.z, four.w));
}

// In the order of a cache of `type`.
uvec4 pack_octet(uint type, Octet octet, float scale)
{
    const vec4 low = (is_quantized(type) ? octet.low.xzyw : octet.low) * scale;
    const vec4 high = (is_quantized(type) ? octet.high.xzyw : octet.high) * scale;
    return uvec4(pack_pair(low.x, low.y), pack_pair(low.z, low.w), pack_pair(high.x, high.y),
                 pack_pair(high.z, high.w));
}

uvec4 halves_of(uint operand, RawOctet raw)
{
    const uint type = operand == KEYS ? K_TYPE : V_TYPE;
    if (type == TYPE_F16)
        return raw.words;
    const float scale = power_of_2(-exponents[operand]);
    if (!is_quantized(type)) {
        const Octet octet = decode_octet(type, raw);
        largest[operand] = max(largest[operand], largest_of(octet));
        return pack_octet(type, octet, scale);
    }
    const vec2 block = vec2(unpack_halves(raw.words.w).x, unpack_halves(raw.more.x).x);
    const float bound = has_offset(type) ? fma(abs(block.x), 32, abs(block.y))
                                         : abs(block.x) * zero_point(type);
    largest[operand] = max(largest[operand], bound);
    const f16vec2 scaled = f16vec2(block * scale);
    // A code in the mantissa of 1024 is a half without a conversion.
    const uvec4 codes = codes_of(type, raw).xxyy >> uvec4(0, 8, 0, 8) & 0x00ff00ff | 0x64006400;
    uvec4 pairs;
    EACH(i, 4) {
        precise const f16vec2 two = unpackFloat2x16(codes[i]) - float16_t(1024 + zero_point(type));
        pairs[i] =
            packFloat2x16(has_offset(type) ? fma(two, scaled.xx, scaled.yy) : two * scaled.xx);
    }
    return pairs;
}

// Returns true if the halves were out of range, and then has chosen better exponents.
bool choose_exponents()
{
    EACH(operand, 2) {
        const uint bits = subgroupMax(floatBitsToUint(largest[operand]));
        if (lane == 0)
            atomicMax(workgroup_largest[operand], bits);
    }
    barrier();
    bool changed = false;
    EACH(operand, 2) {
        const uint type = operand == KEYS ? K_TYPE : V_TYPE, bits = workgroup_largest[operand];
        const int exponent = int(bits >> 23) - 127, as_half = exponent - exponents[operand];
        const bool underflows = !is_quantized(type) && bits != 0 && as_half < -6;
        if (type != TYPE_F16 && exponent < 128 && (as_half > 14 || underflows)) {
            exponents[operand] = max(exponent - 14, -126);
            changed = true;
        }
    }
    return changed;
}

// Registers for the tasks that a warp has in flight, and for the results of one.
RawOctet fetched[STAGED ? CEIL_DIV(TASKS, SUBGROUPS) : TASKS][TASK_PIECES];
uvec4 decoded[TASK_PIECES];

uint key_piece(uint task, uint i)
{
    const uint piece = task * TASK_PIECES + i;
    return K_PIECES % TASK_PIECES == 0 ? piece : min(piece, K_PIECES - 1);
}

// The lane whose fragment of the values this one fetches, as its line and its place in the quad.
// When staging, neighbours fetch neighbouring octets, which makes a quarter as many requests.
uint value_line() { return STAGED ? lane % LINES : lane / 4; }
uint value_quad_lane() { return STAGED ? lane / LINES : lane % 4; }

// Where that fragment goes. The swizzle keeps both the stores and the loads free of bank conflicts.
uint value_slot(uint line, uint quad_lane)
{
    return quad_lane * LINES + (line ^ 2 * quad_lane) % LINES;
}

// Within the block.
uint key_of_piece(uint piece) { return piece / K_CHUNKS * LINES + lane / 4; }
uint key_of_value(uint task, uint i)
{
    return task / (V_CHUNKS * B_LINES) * MMA_K + i / 2 * 8 + value_quad_lane() * 2 + i % 2;
}

// The arguments of fetch_cached().
struct Place {
    uint key, blocks, octet;
};

Place key_place(uint task, uint i)
{
    const uint piece = key_piece(task, i), chunk = piece % K_CHUNKS;
    return Place(key_of_piece(piece), chunk,
                 clamped_octet(4 * chunk + lane % 4, DK, 32) - 4 * chunk);
}

Place value_place(uint task, uint i)
{
    const uint chunk = task / B_LINES % V_CHUNKS;
    const uint octet = tile.first_channel / 8 + task % B_LINES * LINES + value_line();
    if (DV % TILE_DV == 0)
        return Place(key_of_value(task, i), 2 * chunk, octet);
    return Place(key_of_value(task, i), 0, min(8 * chunk + octet, DV / 8 - 1));
}

void fetch_keys(uint slot, uint task, uint first_key)
{
    EACH(i, TASK_PIECES) {
        const Place at = key_place(task, i);
        fetched[slot][i] = fetch_key(first_key + at.key, at.blocks, at.octet);
    }
}

void fetch_values(uint slot, uint task, uint first_key)
{
    EACH(i, TASK_PIECES) {
        const Place at = value_place(task, i);
        fetched[slot][i] = fetch_value(first_key + at.key, at.blocks, at.octet);
    }
}

// Fetches a task of either kind without a branch, if keys and values are of one type.
void fetch_either(uint slot, uint task, uint first_key, uint first_value)
{
    const bool is_key = task < K_TASKS;
    EACH(i, TASK_PIECES) {
        const Place k = key_place(task, i), v = value_place(task - K_TASKS, i);
        fetched[slot][i] = fetch_cached(
            K_TYPE, (ALIGNED & (ALIGNED_K | ALIGNED_V)) == (ALIGNED_K | ALIGNED_V),
            is_key ? tile.keys : tile.values, is_key ? args.k_stride[0] : args.v_stride[0],
            (is_key ? first_key : first_value) + mix(v.key, k.key, is_key), 0,
            mix(4 * v.blocks + v.octet, 4 * k.blocks + k.octet, is_key));
    }
}

// A key that no row sees may hold anything. Its logits are replaced later, but it must not count as
// the largest.
void decode_keys(uint slot, uint task, Block block)
{
    if (K_TYPE != TYPE_F16 && block.uses_mask != 0) EACH(i, TASK_PIECES)
        fetched[slot][i] = kept_if(is_seen(block, key_place(task, i).key), fetched[slot][i]);
    EACH(i, TASK_PIECES) decoded[i] = halves_of(KEYS, fetched[slot][i]);
}

// The value of such a key is replaced by zeros, since 0 * NaN is NaN.
void decode_values(uint slot, uint task, Block block)
{
    if (block.uses_mask != 0) EACH(i, TASK_PIECES)
        fetched[slot][i] = kept_if(is_seen(block, key_of_value(task, i)), fetched[slot][i]);
    EACH(pair, LINE_PAIRS) {
        const uvec4 even = halves_of(VALUES, fetched[slot][2 * pair]);
        const uvec4 odd = halves_of(VALUES, fetched[slot][2 * pair + 1]);
        EACH(e, 8) {
            const uint from = half_of_channel(V_TYPE, e), to = e * LINE_PAIRS + pair;
            decoded[to / 4][to % 4] =
                packFloat2x16(f16vec2(unpackFloat2x16(even[from / 2])[from % 2],
                                      unpackFloat2x16(odd[from / 2])[from % 2]));
        }
    }
}
