// A workgroup's part of the problem. The PACKED_HEADS heads that share keys, values and a mask are
// one matrix of n * PACKED_HEADS rows, in which the head runs fastest. A workgroup takes TILE_Q of
// those rows, TILE_DV channels of the values, and one split of the keys.
//
// Splits interleave their tiles of keys. That keeps them level where a mask leaves only a window,
// or one sequence's part of a shared cache.
#include "attention/common/octets.glsl"
#include "attention/common/softmax.glsl"

const bool HAS_MASK = MASK_TYPE != NO_MASK;

struct Tile {
    uint first_row, first_head, first_channel, batch, split;
    uint64_t keys, values, mask;
} tile;

uint row_count() { return args.n * PACKED_HEADS; }

uint take_digit(inout uint index, uint base)
{
    const uint quotient = index / base, digit = index - quotient * base;
    index = quotient;
    return digit;
}

// Returns false for a surplus workgroup. Heads run fastest, as they are neighbours in ggml's cache.
// The last queries come first, because a causal mask leaves them the most work.
bool find_tile()
{
    const uint row_tiles = CEIL_DIV(row_count(), TILE_Q);
    uint index = workgroup_index();
    tile.first_channel = take_digit(index, CEIL_DIV(DV, TILE_DV)) * TILE_DV;
    tile.first_head = take_digit(index, head_count() / PACKED_HEADS) * PACKED_HEADS;
    tile.split = take_digit(index, split_count());
    tile.first_row = (row_tiles - 1 - take_digit(index, row_tiles)) * TILE_Q;
    tile.batch = index;

    const uint head = tile.first_head / HEAD_GROUP, batch = tile.batch / BATCH_GROUP;
    tile.keys = row_address(args.k, args.k_stride, 0, head, batch);
    tile.values = row_address(args.v, args.v_stride, 0, head, batch);
    tile.mask = row_address(args.mask, args.mask_stride, 0,
                            MASK_HEADS == 0 ? tile.first_head
                                            : tile.first_head % AT_LEAST_1(MASK_HEADS),
                            MASK_BATCHES == 0 ? tile.batch : tile.batch % AT_LEAST_1(MASK_BATCHES));
    return tile.batch < args.batches;
}

// Rows past the end repeat the last, and so do keys and channels. No load then needs a branch.
Row tile_row(uint i)
{
    const uint row = min(tile.first_row + i, row_count() - 1);
    return Row(row / PACKED_HEADS, tile.first_head + row % PACKED_HEADS, tile.batch);
}

uint clamped_octet(uint octet, uint channels, uint granule)
{
    return channels % granule == 0 ? octet : min(octet, channels / 8 - 1);
}

RawOctet fetch_query(Row row, uint octet)
{
    return fetch_octet(Q_TYPE, (ALIGNED & ALIGNED_Q) != 0,
                       row_address(args.q, args.q_stride, row.query, row.head, row.batch), octet,
                       0);
}

// A constant part of the octet should come as `blocks` of 32 channels. It then ends up in the
// load's immediate offset, where it costs no arithmetic.
RawOctet fetch_cached(uint type, bool aligned, uint64_t matrix, uint stride, uint key, uint blocks,
                      uint octet)
{
    const uint bytes = is_quantized(type) ? block_bytes(type) : 32 * element_bytes(type);
    return fetch_octet(type, aligned, matrix + uint64_t(min(key, args.kv - 1)) * stride, octet,
                       blocks * bytes);
}

RawOctet fetch_key(uint key, uint blocks, uint octet)
{
    return fetch_cached(K_TYPE, (ALIGNED & ALIGNED_K) != 0, tile.keys, args.k_stride[0], key,
                        blocks, octet);
}

RawOctet fetch_value(uint key, uint blocks, uint octet)
{
    return fetch_cached(V_TYPE, (ALIGNED & ALIGNED_V) != 0, tile.values, args.v_stride[0], key,
                        blocks, octet);
}

uint64_t mask_row(uint query) { return tile.mask + uint64_t(query) * args.mask_stride[0]; }

// Keys past the end are masked.
float mask_at(uint query, uint key)
{
    const uint64_t address = mask_row(query) + min(key, args.kv - 1) * element_bytes(MASK_TYPE);
    const float mask = HAS_MASK ? to_float(MASK_TYPE, load_bits(MASK_TYPE, address)) : 0;
    return key < args.kv ? mask : MINUS_INFINITY;
}

// Where a row's sums go, and what they are multiplied by on the way.
struct Output {
    uint64_t address;
    float factor;
};

bool row_exists(uint i) { return tile.first_row + i < row_count(); }

// For a row that exists. Of the threads that call this for one row, one is the `leader`.
Output begin_output(uint i, float maximum, float sum, bool leader)
{
    const Row row = tile_row(i);
    if (split_count() == 1)
        return Output(result_address(row), normalizer(row, maximum, sum));
    const uint64_t partial = partial_address(args.dst, row, tile.split);
    if (leader && tile.first_channel == 0)
        store_channels(partial, DV, vec4(maximum, sum, 0, 0));
    return Output(partial, 1);
}

// `channel` counts from the tile's first.
void store_output(Output to, uint channel, vec4 sums)
{
    if (DV % TILE_DV == 0 || tile.first_channel + channel < DV)
        store_channels(to.address, tile.first_channel + channel, sums * to.factor);
}
