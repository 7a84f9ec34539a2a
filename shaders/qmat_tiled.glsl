// Dequantizes weights in the packing QMAT_VK_TILED, of any type, for kernels outside this tree.
// Include it right after #version, and compile with -I for pkg-config's `shaderdir` of qmat-vulkan.
//
// The specialisation constants with ids below 32 are this file's, and so is id 1000. On the host,
// qmat_vk_describe_weights() gives them, and the address of the codebook.
//
// The tiled_ functions at the end are the interface. They stay for as long as the packing keeps its
// name. All else that the includes declare may change with any release.
#include "common/prelude.glsl"
#include "common/power_of_2.glsl"
#include "mul_mat/interface.h"

// The format's part of FOR_EACH_CONSTANT.
DECLARE(5, FAMILY)
DECLARE(6, IS_BF16)
DECLARE(7, CODE_BITS)
DECLARE(8, ZERO)
DECLARE(9, GRID_WIDTH)
DECLARE(10, SIGN_BITS)
DECLARE(11, NUDGE_WEIGHTS)
DECLARE(12, GROUP_WEIGHTS)
DECLARE(13, SCALE_KIND)
DECLARE(14, SCALE_BITS)
DECLARE(15, SCALE_STEP)
DECLARE(16, SCALE_BASE)
DECLARE(17, HALVES)
DECLARE(18, MIN_BITS)
DECLARE(19, LOW_BITS)
DECLARE(20, ROW_WORDS)
DECLARE(21, EXTRA_BYTES)
DECLARE(22, NUDGES_AT)
DECLARE(23, SCALES_AT)
DECLARE(24, MINS_AT)
DECLARE(25, BLOCK_UNITS)
DECLARE(26, BLOCK_ENTRY_BYTES)
DECLARE(27, CODEBOOK_ENTRIES)

const uint STORED = STORED_TILED;
const uint CODEBOOK_COPIES = 0;

// What qmat's own kernels have in their push constants.
struct TiledShape {
    uint m, k, w_stride1;
    uint64_t codebook;
} tiled_shape;

uint unit_count() { return CEIL_DIV(tiled_shape.k, UNIT_WEIGHTS); }
uint step_count() { return CEIL_DIV(tiled_shape.k, STEP_WEIGHTS); }

// How many records a thread can hold at once, as for prefetching. Define it before the include.
#ifndef TILED_SLOTS
#define TILED_SLOTS 1
#endif

#define REG_RECORDS TILED_SLOTS
#define THREADS 1
#define args tiled_shape
#include "format/decode.glsl"
#undef args
#undef THREADS

// Call this first. `band_bytes` is stride[1] of the weights.
void tiled_begin(uint m, uint k, uint band_bytes, uint64_t codebook)
{
    tiled_shape = TiledShape(m, k, band_bytes, codebook);
}

// Loads a record into the registers of `slot`, a constant: weights 32 * unit to 32 * unit + 31 of
// rows 2 * pair and 2 * pair + 1. Rows past m and units past k read valid memory, with no meaning.
// In a last unit that k cuts short, the weights past k are 0.
//
// Loads are coalesced if lane l of 32 takes pair 8 * a + l / 4 and unit 4 * b + l % 4.
void tiled_load(uint slot, uint64_t matrix, uint pair, uint unit)
{
    const Rows rows = rows_at(matrix, 2 * pair / PANEL_ROWS * PANEL_ROWS, 2 * pair % PANEL_ROWS);
    fetch_record(slot, rows, unit / 4, unit % 4, true);
}

// Weights 4 * quad to 4 * quad + 3 of a record's row 0 or 1. All three arguments must be constants
// once loops are unrolled.
vec4 tiled_weights(uint slot, uint row, uint quad)
{
    return quad_weights(slot, row, quad, group_of(slot, row, quad / 4, block_halves(slot, row)));
}
