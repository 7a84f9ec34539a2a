// Sums up the tile's mask for a window of blocks, ahead of the mainloop. That can then skip what no
// row sees without waiting for a load, and needs the mask itself only where it is not all zeros.

struct Block {
    uint seen;      // a bit for each key that some row sees
    uint uses_mask; // 0 if every row sees every key, and has nothing to add
};
// The window's tiles to visit. The list ends with three times the window's length, where `blocks`
// has a masked entry, so that a mainloop can look ahead.
shared Block blocks[SCAN_WINDOW + 1];
shared uint visits[SCAN_WINDOW / WARPS_KV + 3];

bool is_seen(Block block, uint key) { return (block.seen >> key & 1) != 0; }

// Lanes lie along a block's keys by octets, then along the queries, and then along the blocks.
const uint BLOCK_OCTETS = AT_LEAST_1(BLOCK_KV / 8);
const uint TILE_QUERIES = CEIL_DIV(TILE_Q + (TILE_Q % PACKED_HEADS != 0 ? PACKED_HEADS - 1 : 0),
                                   PACKED_HEADS);
const uint QUERY_LANES = TILE_QUERIES > 1 ? (SUBGROUP > 8 ? 4 : 2) : 1;
const uint BLOCK_LANES = BLOCK_OCTETS * QUERY_LANES;
const uint LANE_QUERIES = AT_LEAST_1(CEIL_DIV(TILE_QUERIES, QUERY_LANES));
const uint SCAN_QUERIES = LANE_QUERIES < 8 ? LANE_QUERIES : 8; // loads in flight
const bool SCANS_WORDS = (MASK_TYPE == TYPE_F16 ? ALIGNED & ALIGNED_MASK : 0) != 0;

// For each of an octet's keys a half, which is 0 if the key is masked; and whether any is not 0.
struct Scanned {
    uvec4 unmasked;
    uint nonzero;
};

// Where this thread's loads are: for block i of the split, and for its query j.
uint scan_thread() { return warp * SUBGROUP + lane; }
uint scan_key(uint i) { return first_key_of(i) + scan_thread() % BLOCK_OCTETS * 8; }
uint scan_query(uint j)
{
    return min(tile_row(0).query + scan_thread() / BLOCK_OCTETS % QUERY_LANES + j * QUERY_LANES,
               tile_row(TILE_Q - 1).query);
}

void scan_octet(inout Scanned found, uint query, uint first_key)
{
    if (SCANS_WORDS) {
        const uvec4 masks = Words4(mask_row(query)).at[min(first_key, args.kv - 1) / 8];
        found.unmasked |= masks ^ 0xfc00fc00;
        found.nonzero |= masks.x | masks.y | masks.z | masks.w;
        return;
    }
    EACH(i, 8) {
        const float mask = mask_at(query, first_key + i);
        found.unmasked[i / 2] |= uint(!is_masked(mask)) << i % 2 * 16;
        found.nonzero |= floatBitsToUint(mask);
    }
}

Block sum_up(Scanned found, uint first_key)
{
    uint seen = 0;
    EACH(i, 8) seen |= uint((found.unmasked[i / 2] & 0xffffu << i % 2 * 16) != 0) << i;
    Block block = first_key < args.kv ? Block(seen << first_key % BLOCK_KV, found.nonzero)
                                      : Block(0, 1);
    EACH(bit, 5) if (1 << bit < BLOCK_LANES) {
        block.seen |= subgroupShuffleXor(block.seen, 1 << bit);
        block.uses_mask |= subgroupShuffleXor(block.uses_mask, 1 << bit);
    }
    return block;
}

// The window has `count` blocks, and starts at the split's tile `first_tile`.
void scan_blocks(uint first_tile, uint count)
{
    const uint thread = scan_thread(), at_once = SCANS_WORDS ? SCAN_QUERIES : 1;
    uint first = 0;
    [[dont_unroll]] do {
        const uint i = first + thread / BLOCK_LANES;
        const uint first_key = scan_key(first_tile * WARPS_KV + i);
        Scanned found = Scanned(uvec4(0), 0);
        [[dont_unroll]] for (uint j = 0; j < (HAS_MASK ? LANE_QUERIES : 1); j += at_once)
            EACH(k, at_once)
                scan_octet(found, scan_query(j + k), first_key);
        const Block block = sum_up(found, first_key);
        if (thread % BLOCK_LANES == 0 && i < count)
            blocks[i] = block;
        first += THREADS / BLOCK_LANES;
    } while (first < count);
}

// One warp lists the tiles. Read back from shared memory, the list is uniform for the compiler too.
// In a mainloop that depends on a vote instead, NVIDIA's guards each subgroup operation.
void list_visits(uint tiles)
{
    uint count = 0;
    [[dont_unroll]] for (uint first = STAGED ? 0 : 1; first < tiles; first += SUBGROUP) {
        uint seen = 0;
        EACH(w, WARPS_KV) seen |= blocks[min(first + lane, tiles - 1) * WARPS_KV + w].seen;
        const bool visited = seen != 0 && first + lane < tiles;
        const uint votes = subgroupBallot(visited).x;
        if (visited)
            visits[count + bitCount(votes & (1u << lane) - 1)] = first + lane;
        count += bitCount(votes);
    }
    if (lane < 3)
        visits[count + lane] = tiles;
    if (STAGED && lane == 0)
        blocks[tiles] = Block(0, 1);
}

void scan_mask(uint first_tile, uint tiles)
{
    scan_blocks(first_tile, tiles * WARPS_KV);
    barrier();
    if (warp == 0)
        list_visits(tiles);
    barrier();
}
