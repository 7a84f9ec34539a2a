// The scratch buffer that connects the passes of a mul_mat. Each token gets a scratch column, and
// TILE_N columns that use the same weight matrix form a tile. The main kernels therefore know
// nothing of batches, strides or experts: they get a matrix per tile and an output address per
// column. In order, the buffer holds:
//
//   a ColumnInfo per column
//   the address of each tile's matrix; for experts, 1 + its number, which holds for any weights
//   the split-k partial results, if SPLITS > 1
//   the converted activations
//   an exponent for each part of each column, if X_PARTS > 1
//
// The outputs of a fused product share that buffer, and each has its partial results elsewhere.
#include "mul_mat/fused/elements.glsl"

struct ColumnInfo {
    uint64_t y;   // where the result goes, or 0 for an unused column; fused experts: 1 + batch
    int exponent; // the result is scaled by 2 to this power, or is zero if it is ZERO_RESULT
    uint routed;  // route.comp's map: entry i holds the column of batch i; if fused, the token
};
const int ZERO_RESULT = 0x7fffffff;

VIEW(ColumnInfos, ColumnInfo, 16);
VIEW(Matrices, uint64_t, 8);
VIEW(Exponents, int, 4);

uint column_count() { return args.tiles * TILE_N; }
uint64_t aligned(uint64_t bytes) { return (bytes + 255) & ~255ul; }

ColumnInfos columns() { return ColumnInfos(args.scratch); }
uint64_t matrices_at() { return args.scratch + aligned(uint64_t(column_count()) * COLUMN_BYTES); }
uint64_t partials_at() { return matrices_at() + aligned(uint64_t(args.tiles) * 8); }
uint64_t activations_at()
{
    return partials_at() +
           (SPLITS > 1 && !IS_FUSED ? aligned(uint64_t(column_count()) * args.m * SPLITS * 4) : 0);
}

// The exponents of a column's X_PARTS parts. Only to_halves.comp makes parts, so the activations
// before them are halves.
Exponents part_exponents(uint column)
{
    return Exponents(activations_at() +
                     uint64_t(column_count()) * step_count() * (STEP_WEIGHTS * 2) +
                     uint64_t(column) * (X_PARTS * 4));
}

// Returns 0 for a tile that holds no tokens.
uint64_t matrix_of_tile(uint tile)
{
    if (BATCH == BATCH_NONE)
        return args.w;
    const uint64_t entry = Matrices(matrices_at()).at[tile];
    return BATCH == BATCH_EXPERTS && entry != 0 ? args.w + (uint(entry) - 1) * args.w_stride2 : entry;
}

uint64_t partial_address(uint column, uint split)
{
    return (IS_FUSED ? args.ARG_SUMS : partials_at()) +
           (uint64_t(column) * SPLITS + split) * args.m * 4;
}

// With split-k or a deferred epilogue, redirects `y` to this split's partial result.
ColumnInfo column_of_split(ColumnInfo info, uint column, uint split)
{
    const uint token = IS_FUSED && BATCH == BATCH_EXPERTS ? uint(info.y) - 1 : column;
    if ((SPLITS > 1 || IS_DEFERRED) && info.y != 0)
        info.y = partial_address(token, split);
    if (IS_FUSED && !IS_DEFERRED)
        info = ColumnInfo(result_address(token), info.exponent, token);
    return info;
}

// sum * 2^(exponent + the column's exponent). The power is applied as two factors, because it may
// overflow a float when the result does not.
float unscaled(ColumnInfo info, float sum, int exponent)
{
    const int total = exponent + info.exponent;
    precise const float result = sum * power_of_2(total >> 1) * power_of_2(total - (total >> 1));
    return BATCH == BATCH_EXPERTS && info.exponent == ZERO_RESULT ? 0 : result;
}

void store_result(ColumnInfo info, uint row, float sum, int exponent)
{
    const float result = unscaled(info, sum, exponent);
    if (IS_FUSED && !IS_DEFERRED)
        finish_element(info.y, info.routed, row, result);
    else if (info.y != 0 && row < args.m)
        OutFloats(info.y).at[row] = result;
}

// The output tile and k slice of one workgroup. Surplus workgroups get a first_row past the last.
struct TileCoord {
    uint tile, split, first_row;
};

// Rasterizes along m: workgroups that run together read the same activations.
TileCoord tile_coord_m_first()
{
    const uint row_groups = CEIL_DIV(tile_row_count(), TILE_M);
    const uint rest = workgroup_index() / row_groups, tile = rest / SPLITS;
    return TileCoord(tile, rest % SPLITS,
                     tile < args.tiles ? workgroup_index() % row_groups * TILE_M : tile_row_count());
}

// Rasterizes along n, so that workgroups that run together find the same weights in the cache.
// Tiles of different experts have no weights in common, so mul_mat_id goes along m instead.
TileCoord tile_coord()
{
    if (BATCH == BATCH_EXPERTS)
        return tile_coord_m_first();
    const uint rest = workgroup_index() / args.tiles;
    return TileCoord(workgroup_index() % args.tiles, rest % SPLITS, rest / SPLITS * TILE_M);
}
