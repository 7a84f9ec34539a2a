// Which rows and which steps of k each warp of mat_vec.comp takes.
//
// WARPS_K warps work on the same warp tile and interleave its steps. An SM deals warps out to its
// schedulers in turn, and the one with the most work sets the time. So that each gets the same, the
// last TAIL_TILES warp tiles may have a warp on every scheduler instead.
const uint WARPS_M = AT_LEAST_1(TILE_M / WARP_TILE_M - TAIL_TILES);
const uint GRID_WARPS = WARPS - SCHEDULERS * TAIL_TILES, GRID_ROWS = WARPS_M * WARP_TILE_M;
const uint WARPS_K = AT_LEAST_1(GRID_WARPS / WARPS_M);
const uint TERM_WARPS = AT_LEAST_1(WARPS_K / TERM_COUNT); // along the k of one matrix

shared float reduction[WARPS_K][TILE_N][AT_LEAST_1(GRID_ROWS)];
shared float tail_reduction[TAIL_TILES != 0 ? SCHEDULERS : 1][TILE_N][AT_LEAST_1(TAIL_TILES * WARP_TILE_M)];

uint warp;

bool is_tail() { return TAIL_TILES != 0 && warp >= GRID_WARPS; }
uint warp_m() { return is_tail() ? WARPS_M + (warp - GRID_WARPS) / SCHEDULERS : warp % WARPS_M; }
uint warp_k() { return is_tail() ? warp % SCHEDULERS : warp / WARPS_M; }
uint step_stride() { return is_tail() ? SCHEDULERS : TERM_WARPS; }
uint step_of(uint iter) { return warp_k() / TERM_COUNT + iter * step_stride(); }

// `row` is in the warp tile.
void store_sum(uint token, uint row, float sum)
{
    if (is_tail())
        tail_reduction[warp_k()][token][(warp_m() - WARPS_M) * WARP_TILE_M + row] = sum;
    else
        reduction[warp_k()][token][warp_m() * WARP_TILE_M + row] = sum;
}

// One of the WARPS_K partial sums of a row of the workgroup tile.
float load_sum(uint part, uint token, uint row)
{
    if (TAIL_TILES == 0 || row < GRID_ROWS)
        return reduction[part][token][row];
    precise float sum = 0;
    EACH(i, SCHEDULERS / WARPS_K) sum += tail_reduction[i * WARPS_K + part][token][row - GRID_ROWS];
    return sum;
}
