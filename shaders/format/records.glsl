// Loads packed weights into registers. docs/formats.md draws the tiled packing; in short:
//
//   unit    32 consecutive weights of a row
//   step    4 units: the 128 weights along k that a warp loads at once
//   panel   16 rows
//   record  one unit of two adjacent rows: their words interleaved, then each row's extra bytes
//   tile    the 32 records of a panel by a step, cut into pieces of 16, 8, 4 and 2 bytes. The same
//           piece of all 32 is contiguous, so that a warp's load is coalesced.
//   band    the tiles of 64 rows, then the blocks' d and dmin, then an exponent for each row
//
// The including kernel defines REG_RECORDS, the number of records that a thread holds in registers.
// `record` arguments index those.

const uint FAMILY_FLOAT = 0, FAMILY_LINEAR = 1, FAMILY_LOOKUP = 2, FAMILY_GRID = 3;
const uint FAMILY_TERNARY = 4;

const bool PLAIN = STORED >= STORED_PLAIN;
const uint RECORD_BYTES = FAMILY == FAMILY_TERNARY ? 0 : 8 * ROW_WORDS + 2 * EXTRA_BYTES;
const uint TILE_BYTES = 32 * RECORD_BYTES;
const uint WHOLE_PIECES = RECORD_BYTES / 16;
const uint PIECES = WHOLE_PIECES + 1; // the last covers all pieces under 16 bytes

// In registers, a record's words are followed by its block's d and dmin, for both rows each.
const uint BLOCK_WORD = 2 * ROW_WORDS + (EXTRA_BYTES + 1) / 2;
const uint RECORD_REGS = BLOCK_WORD + 2;
uint record_regs[REG_RECORDS * RECORD_REGS];
#define WORD(record, i) record_regs[(record) * RECORD_REGS + (i)]

uint row_word(uint record, uint row, uint i) { return WORD(record, 2 * i + row); }

void copy_record(uint to, uint from) { EACH(i, RECORD_REGS) WORD(to, i) = WORD(from, i); }

// The pair of rows that a thread loads. Rows past m read valid memory, and their results are
// dropped.
struct Rows {
    uint64_t band; // for a plain tensor, the matrix
    uint first;    // the even row of the two, counted from `band`
};

#ifndef MATRIX_ROWS
#define MATRIX_ROWS args.m
#endif

// `base` is a multiple of PANEL_ROWS, and `base + offset` lies in the same band.
Rows rows_at(uint64_t matrix, uint base, uint offset)
{
    if (PLAIN)
        return Rows(matrix, base + offset);
    const uint band = min(base, MATRIX_ROWS - 1) / BAND_ROWS;
    return Rows(matrix + uint64_t(band) * args.w_stride1, base % BAND_ROWS + offset);
}

uint64_t block_entries(uint64_t band) { return band + unit_count() * TILE_BYTES; }

// Every magnitude in the band's row is below 2 to this power.
int band_row_exponent(uint64_t band, uint row)
{
    const uint exponents = Words(band + args.w_stride1 - BAND_ROWS).at[row / 4];
    return bitfieldExtract(int(exponents), int(row % 4 * 8), 8);
}

int row_exponent(uint64_t matrix, uint row)
{
    return band_row_exponent(rows_at(matrix, row / BAND_ROWS * BAND_ROWS, 0).band, row % BAND_ROWS);
}

// A record's position in its band. Units are numbered continuously across panels, so that rows need
// no padding to a whole step.
struct RecordPos {
    uint tile, pair, unit; // the pair of rows and the unit are within the tile
};

// `step_unit` is 0 to 3. Loads past k are clamped to the end of the row; the activations are zero
// there.
RecordPos record_pos(Rows rows, uint step, uint step_unit)
{
    const uint panel = rows.first / PANEL_ROWS;
    const uint pair = rows.first % PANEL_ROWS / 2;
    if (STORED == STORED_WHOLE_STEPS)
        return RecordPos(panel * step_count() + min(step, step_count() - 1), pair, step_unit);
    const uint unit = panel * unit_count() + min(4 * step + step_unit, unit_count() - 1);
    return RecordPos(unit / 4, pair, unit % 4);
}

uint64_t block_entry(Rows rows, RecordPos pos)
{
    const uint block = BLOCK_UNITS >= 4 ? pos.tile / AT_LEAST_1(BLOCK_UNITS / 4)
                                        : (4 * pos.tile + pos.unit) / BLOCK_UNITS;
    return block_entries(rows.band) + pos.pair * BLOCK_ENTRY_BYTES +
           uint64_t(block) * (8 * BLOCK_ENTRY_BYTES);
}

void fetch_block_halves(uint record, Rows rows, RecordPos pos)
{
    if (BLOCK_ENTRY_BYTES == 0)
        return;
    if (HALVES == 2) {
        const uvec2 both = Words2(block_entry(rows, pos)).at[0];
        WORD(record, BLOCK_WORD) = both.x;
        WORD(record, BLOCK_WORD + 1) = both.y;
    } else {
        WORD(record, BLOCK_WORD) = Words(block_entry(rows, pos)).at[0];
    }
}

// Base-3 digits cannot be split by unit, so they are stored with their block, and converted to
// 2-bit codes here. The runs of bytes are those of ternary_values() in core/formats/decode.c.
void fetch_ternary(uint record, Rows rows, RecordPos pos)
{
    Words entry = Words(block_entry(rows, pos));
    const uint unit = pos.tile % 2 * 4 + pos.unit;
    EACH(i, 4) WORD(record, i) = 0;
    EACH(quad, 8) {
        const bool last_run = unit == 7 && quad >= 4;
        const uint word = unit < 5 ? quad : last_run ? 12 : 8 + quad % 4;
        const uint digit = unit < 5 ? unit : last_run ? quad % 4 : 2 * (unit - 5) + quad / 4;
        const uint power = digit == 4 ? 81 : 0x1b090301u >> 8 * (digit % 4) & 0xff;
        EACH(row, 2) {
            const uint bytes = entry.at[1 + row * TERNARY_WORDS + word];
            const uvec2 shifted = (uvec2(bytes, bytes >> 8) & 0x00ff00ffu) * power & 0x00ff00ffu;
            const uvec2 digits = shifted * 3 & 0x03000300u;
            WORD(record, quad / 4 * 2 + row) |= (digits.x >> 8 | digits.y) << quad % 4 * 2;
        }
    }
}

uint64_t piece_address(Rows rows, RecordPos pos, uint bytes)
{
    return rows.band + (4 * pos.pair + pos.unit) * bytes + uint64_t(pos.tile) * TILE_BYTES;
}

void fetch_whole_piece(uint record, uint piece, uint64_t first_piece)
{
    const uvec4 words = Words4(first_piece).at[32 * piece];
    EACH(i, 4) WORD(record, 4 * piece + i) = words[i];
}

void fetch_small_pieces(uint record, Rows rows, RecordPos pos)
{
    const uint at8 = RECORD_BYTES & ~15u, at4 = RECORD_BYTES & ~7u, at2 = RECORD_BYTES & ~3u;
    if (at4 != at8) {
        const uvec2 words = Words2(piece_address(rows, pos, 8)).at[32 * at8 / 8];
        EACH(i, 2) WORD(record, at8 / 4 + i) = words[i];
    }
    if (at2 != at4)
        WORD(record, at4 / 4) = Words(piece_address(rows, pos, 4)).at[32 * at4 / 4];
    if (RECORD_BYTES != at2)
        WORD(record, at2 / 4) = uint(Shorts(piece_address(rows, pos, 2)).at[32 * at2 / 2]);
    if (FAMILY == FAMILY_TERNARY)
        fetch_ternary(record, rows, pos);
}

void fetch_piece(uint record, uint piece, Rows rows, RecordPos pos)
{
    if (piece < WHOLE_PIECES) {
        fetch_whole_piece(record, piece, piece_address(rows, pos, 16));
    } else {
        fetch_small_pieces(record, rows, pos);
        fetch_block_halves(record, rows, pos);
    }
}

// Four words of a plain row, from element `first` on. Loads past k are clamped.
uvec4 plain_words(uint64_t row, uint first)
{
    const uint per_word = CODE_BITS == 32 ? 1 : 2;
    if (STORED == STORED_PLAIN_ALIGNED)
        return Words4(row).at[min(first, args.k - 1) / (4 * per_word)];
    uvec4 words;
    EACH(i, 4) {
        const uvec2 at = min(first + i * per_word + uvec2(0, 1), args.k - 1);
        if (per_word == 1)
            words[i] = Words(row).at[at.x];
        else
            words[i] = uint(Shorts(row).at[at.x]) | uint(Shorts(row).at[at.y]) << 16;
    }
    return words;
}

// Loads one of `parts` equal parts of a unit of floats, always into the registers of part 0.
void fetch_floats(uint record, Rows rows, uint step, uint step_unit, uint part, uint parts)
{
    if (!PLAIN) {
        const uint64_t at = piece_address(rows, record_pos(rows, step, step_unit), 16);
        EACH(piece, WHOLE_PIECES / parts)
            fetch_whole_piece(record, piece, at + part * (TILE_BYTES / parts));
        return;
    }
    const uint first = (4 * step + step_unit) * UNIT_WEIGHTS + part * (UNIT_WEIGHTS / parts);
    EACH(row, 2) {
        const uint64_t at =
            rows.band + uint64_t(min(rows.first + row, args.m - 1)) * args.w_stride1;
        EACH(i, ROW_WORDS / 4 / parts) {
            const uvec4 words = plain_words(at, first + i * (128 / CODE_BITS));
            EACH(j, 4) WORD(record, 2 * (4 * i + j) + row) = words[j];
        }
    }
}

void fetch_record(uint record, Rows rows, uint step, uint step_unit, bool with_block_halves)
{
    if (FAMILY == FAMILY_FLOAT) {
        fetch_floats(record, rows, step, step_unit, 0, 1);
        return;
    }
    const RecordPos pos = record_pos(rows, step, step_unit);
    EACH(piece, WHOLE_PIECES) fetch_whole_piece(record, piece, piece_address(rows, pos, 16));
    fetch_small_pieces(record, rows, pos);
    if (with_block_halves)
        fetch_block_halves(record, rows, pos);
}
