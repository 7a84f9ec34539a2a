// The epilogue of mul_mat.comp. The warps store their accumulators in shared memory, EPILOGUE_MMAS
// columns of MMAs at a time. Each thread then adds the warps along k in a fixed order, scales the
// sums, and finishes them.
//
// A thread takes one item of a token at a time: a row, or a pair of rows where the epilogue combines
// two. With QUAD_STORES it is four adjacent rows, and those that they pair with.

const uint PADDED_M = WARP_TILE_M + 4; // both paddings avoid bank conflicts
const uint REDUCTION_N = EPILOGUE_MMAS * MMA_N;
const uint WARP_FLOATS = REDUCTION_N * PADDED_M + 8;
shared float reduction[SUBGROUPS * WARP_FLOATS];
shared float part_scales[X_PARTS > 1 ? X_PARTS * TILE_N : 1];
shared ColumnInfo tile_columns[TILE_N];
shared int tile_exponents[TILE_M];
shared int tile_positions[HAS_ROPE ? TILE_N : 1];
shared uint64_t tile_steps[HAS_ROPE ? TILE_PAIRS : 1];
shared float tile_magnitudes[HAS_ROPE ? TILE_PAIRS : 1];

const uint ITEM_PAIRS = QUAD_STORES == 0 ? 1 : RUN > 1 ? 4 : 2;
const uint ITEM_ROWS = QUAD_STORES != 0 || HAS_GATE || HAS_ROPE ? 2 * ITEM_PAIRS : 1;
const uint WARP_ITEMS = AT_LEAST_1(WARP_TILE_M / ITEM_ROWS); // of a token

// Caches what the epilogue needs of the tile's tokens in shared memory. A thread takes one part of
// one token, and finds its scale relative to that token's largest part. The loads are outside any
// branch, so that they overlap with those of the first weights.
void load_columns(TileCoord coord)
{
    const uint thread = gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID;
    const uint token = thread / X_PARTS % TILE_N, part = thread % X_PARTS;
    const uint column = coord.tile * TILE_N + token;
    const bool has_rope = HAS_ROPE && rotates();
    const int position = has_rope ? load_position(column) : 0;
    ColumnInfo info = column_of_split(columns().at[column], column, coord.split);
    if (X_PARTS > 1) {
        const int exponent = part_exponents(column).at[part];
        int max_exponent = exponent;
        EACH(bit, 7) if (1 << bit < X_PARTS)
            max_exponent = max(max_exponent, subgroupShuffleXor(max_exponent, 1 << bit));
        if (thread < TILE_N * X_PARTS)
            part_scales[part * TILE_N + token] = power_of_2(max(exponent - max_exponent, -127));
        info.exponent = info.exponent == ZERO_RESULT ? ZERO_RESULT : max_exponent;
    }
    if (thread < TILE_N * X_PARTS && part == 0) {
        tile_columns[token] = info;
        if (has_rope)
            tile_positions[token] = position;
    }
}

// The last threads do this, while the first have the tokens.
void load_angles(TileCoord coord)
{
    if (!HAS_ROPE || !rotates())
        return;
    [[dont_unroll]]
    for (uint i = THREADS - 1 - gl_LocalInvocationID.x; i < TILE_PAIRS; i += THREADS) {
        const PairAngle angle = load_pair_angle(coord.first_row / 2 + i);
        tile_steps[i] = angle.step;
        tile_magnitudes[i] = angle.magnitude;
    }
}

// A row's place in the reduction buffer, where the two rows of a record lie LINES apart. Over rows
// that have no bit in common this is additive, which keeps constant parts in immediate offsets.
uint slot_of_row(uint row)
{
    const uint pair = row % WARP_TILE_M / 2;
    return row / WARP_TILE_M * WARP_FLOATS + pair % LINES + LINES * (pair / LINES * 2 + row % 2);
}

// Sums an element of the reduction buffer over the warps along k.
float reduce(TileCoord coord, uint slot, uint token)
{
    if (WARPS_K == 1)
        return reduction[slot];
    float sum = 0;
    EACH(warp_k, WARPS_K) {
        const uint part = (step_count() * coord.split / SPLITS + warp_k) % X_PARTS;
        sum = fma(reduction[slot + warp_k * WARPS_N * WARPS_M * WARP_FLOATS],
                  X_PARTS > 1 ? part_scales[part * TILE_N + token] : 1, sum);
    }
    return sum;
}

// The threads form a grid of items by columns, so that a thread's rows are the same for all its
// tokens.
const uint ITEM_THREADS = AT_LEAST_1(WARPS_M * (WARP_ITEMS < SUBGROUP ? WARP_ITEMS : SUBGROUP));
const uint COLUMN_THREADS = AT_LEAST_1(THREADS / ITEM_THREADS);
const uint ROW_ITERS = CEIL_DIV(WARP_ITEMS, SUBGROUP);
const uint COLUMN_ITERS = CEIL_DIV(REDUCTION_N, COLUMN_THREADS);
const uint THREAD_ITEMS = WARPS_N * COLUMN_ITERS * ROW_ITERS;

struct Item {
    bool exists;
    uint index, token;
    uint column_slot; // the token's place in the reduction buffer
};

// This thread's item i, while the buffer holds the MMA columns from `n` on.
Item item_at(uint n, uint i)
{
    const uint thread = gl_LocalInvocationID.x % THREADS, warp_n = i / ROW_ITERS / COLUMN_ITERS;
    const uint column = i / ROW_ITERS % COLUMN_ITERS * COLUMN_THREADS + thread / ITEM_THREADS;
    return Item((REDUCTION_N % COLUMN_THREADS == 0 || column < REDUCTION_N) &&
                    (MMAS_N % EPILOGUE_MMAS == 0 || n * MMA_N + column < WARP_TILE_N),
                i % ROW_ITERS * ITEM_THREADS + thread % ITEM_THREADS,
                warp_n * WARP_TILE_N + n * MMA_N + column,
                warp_n * WARPS_M * WARP_FLOATS + column * PADDED_M);
}

// The result's rows for pair i of an item. A single row counts as paired with itself.
uvec2 rows_of_item(TileCoord coord, Item item, uint i)
{
    return ITEM_ROWS == 1 ? uvec2(coord.first_row + item.index)
                          : rows_of_pair(coord.first_row / 2 + ITEM_PAIRS * item.index + i);
}

// These are loaded a pass ahead, and before a barrier. The compiler would otherwise move each load
// down to its use, and wait for one after the other.
layout(buffer_reference, buffer_reference_align = 4) nonprivate buffer OrderedFloats { float at[]; };
vec2 residuals[THREAD_ITEMS * ITEM_PAIRS], next_residuals[THREAD_ITEMS * ITEM_PAIRS];

void load_residuals(TileCoord coord, uint n)
{
    EACH(i, THREAD_ITEMS) EACH(pair, ITEM_PAIRS) EACH(side, 2) {
        const Item item = item_at(n, i);
        const uint row = min(rows_of_item(coord, item, pair)[side], output_rows() - 1);
        next_residuals[i * ITEM_PAIRS + pair][side] =
            OrderedFloats(residual_address(coord.tile * TILE_N + item.token)).at[row];
    }
}

void finish_item(TileCoord coord, Item item, uint i)
{
    const ColumnInfo info = tile_columns[item.token];
    const uint first = ITEM_PAIRS * item.index;
    const uint tile_row = ITEM_ROWS == 1 ? item.index : first_row_of_pair(first);
    const uint slot = item.column_slot + slot_of_row(tile_row);
    vec4 sides[2];
    EACH(pair, ITEM_PAIRS) {
        vec4 operands = vec4(load_biases(info.routed, rows_of_item(coord, item, pair)), 0, 0);
        if (HAS_RESIDUAL)
            operands.zw = residuals[i * ITEM_PAIRS + pair];
        if (HAS_ROPE && rotates())
            operands.zw =
                rotation_at(tile_positions[item.token],
                            PairAngle(tile_steps[first + pair], tile_magnitudes[first + pair]));
        vec2 sums = vec2(0);
        EACH(side, ITEM_ROWS == 1 ? 1 : 2) {
            const uint offset = RUN > 1 ? pair + side * RUN : 2 * pair + side;
            sums[side] = unscaled(info, reduce(coord, slot + slot_of_row(offset), item.token),
                                  tile_exponents[tile_row + offset]);
        }
        const vec2 values = results_of_pair(sums, operands);
        EACH(side, 2) sides[side][pair] = values[side];
    }

    const uvec2 row = rows_of_item(coord, item, 0);
    if (QUAD_STORES != 0 && RUN == 1) {
        store_quad(info.y, row.x, vec4(sides[0].xy, sides[1].xy).xzyw);
        return;
    }
    EACH(side, HAS_GATE || ITEM_ROWS == 1 ? 1 : 2) {
        if (QUAD_STORES != 0)
            store_quad(info.y, row[side], sides[side]);
        else
            store_element(info.y, row[side], sides[side].x);
    }
}

// Unrolling the loop would double the compile time, so it selects its accumulators by branching.
// With min() in their index, NVIDIA's compiler would keep them all in local memory.
void epilogue(TileCoord coord)
{
    if (HAS_RESIDUAL)
        load_residuals(coord, 0);
    [[dont_unroll]] for (uint n = 0; n < MMAS_N; n += EPILOGUE_MMAS) {
        if (n > 0 && BATCH == BATCH_EXPERTS && tile_columns[n * MMA_N].y == 0)
            break;
        EACH(i, THREAD_ITEMS * ITEM_PAIRS) residuals[i] = next_residuals[i];
        if (HAS_RESIDUAL && n + EPILOGUE_MMAS < MMAS_N)
            load_residuals(coord, n + EPILOGUE_MMAS);
        if (n > 0)
            barrier();
        EACH(picked, MMAS_N) if (picked / EPILOGUE_MMAS * EPILOGUE_MMAS == n) EACH(m, MMAS_M)
            coopMatStore(acc[picked * MMAS_M + m], reduction,
                         gl_SubgroupID * WARP_FLOATS + picked % EPILOGUE_MMAS * MMA_N * PADDED_M +
                             m * MMA_M,
                         PADDED_M, gl_CooperativeMatrixLayoutColumnMajor);
        barrier();
        EACH(i, THREAD_ITEMS) if (item_at(n, i).exists)
            finish_item(coord, item_at(n, i), i);
    }
}
