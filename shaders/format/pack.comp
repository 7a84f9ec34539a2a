// Packs GGUF blocks into bands, with the same bytes as band.c.
//
// A workgroup packs one panel. It copies a few spans (256 weights) of its 16 rows to shared memory at
// a time. Each thread gathers one record from there, by the table of bit_map.h, and a warp stores a
// tile. The rows' exponents come last.
//
// args.x has the blocks of args.n matrices, x_stride[0] the bytes of a span and x_stride[1] of a row.
// args.codebook is the table. TILE_N is the pitch of a span in shared memory, in words.
#version 450
#include "mul_mat/common/prelude.glsl"
#define REG_RECORDS 1
#include "format/bit_map.h"
#include "format/decode.glsl"

writeonly VIEW(OutWords2, uvec2, 8);
layout(buffer_reference, buffer_reference_align = 2)
writeonly restrict buffer OutShorts { uint16_t at[]; };

const uint SPAN_THREADS = SPAN_UNITS * PANEL_ROWS / 2;
const uint SPANS = AT_LEAST_1(THREADS / SPAN_THREADS);
const uint PANELS = BAND_ROWS / PANEL_ROWS;
const uint INFINITY_BITS = 0x7f800000;

shared uint staged[SPANS * PANEL_ROWS * TILE_N];

// Up to 4 bytes at any address, with zeros above them. It reads no word that holds none of them.
uint load_bytes(uint64_t address, uint count)
{
    const uint skip = uint(address) % 4;
    Words words = Words(address - skip);
    uint word = words.at[0] >> 8 * skip;
    if (skip + count > 4)
        word |= words.at[1] << 32 - 8 * skip;
    return count < 4 ? word & (1u << 8 * count) - 1 : word;
}

void stage(uint64_t blocks, uint row_count, uint first_span)
{
    const uint span_bytes = args.x_stride[0], row_bytes = args.x_stride[1];
    for (uint i = gl_LocalInvocationID.x; i < SPANS * PANEL_ROWS * TILE_N; i += THREADS) {
        const uint row = i / TILE_N % PANEL_ROWS, span = first_span + i / TILE_N / PANEL_ROWS;
        const uint at = span * span_bytes + 4 * (i % TILE_N);
        staged[i] = row < row_count && at < row_bytes
                        ? load_bytes(blocks + uint64_t(row) * row_bytes + at, min(row_bytes - at, 4))
                        : 0;
    }
}

// One slot of a unit, for the two rows that are staged from word `first` on.
uvec2 gather(uint first, uint unit, uint slot)
{
    if (FAMILY == FAMILY_FLOAT) {
        const uint at = first + unit * ROW_WORDS + slot;
        return uvec2(staged[at], staged[at + TILE_N]);
    }
    Words2 entries = Words2(args.codebook + 8 * (slot * (1 + MAX_TERMS) * SPAN_UNITS + unit));
    const uvec2 head = entries.at[0];
    uvec2 words = head.xx;
    for (uint i = 1; i <= head.y; i++) {
        const uvec2 term = entries.at[i * SPAN_UNITS];
        const uint at = first + term.y / 32, rotation = term.y % 32;
        const uvec2 source = uvec2(staged[at], staged[at + TILE_N]);
        words ^= (source << rotation | source >> (32 - rotation) % 32) & term.x;
    }
    return words;
}

// `keep` is zero for a row past m.
void gather_record(uint first, uint unit, uvec2 keep)
{
    EACH(i, RECORD_REGS) WORD(0, i) = 0;
    EACH(i, RECORD_BYTES == 0 ? 0 : ROW_WORDS) {
        const uvec2 words = gather(first, unit, i) & keep;
        EACH(row, 2) WORD(0, 2 * i + row) = words[row];
    }
    if (EXTRA_BYTES != 0) {
        const uvec2 extra = gather(first, unit, ROW_WORDS + SLOT_EXTRA) & keep;
        const uint64_t both = extra.x | uint64_t(extra.y) << 8 * EXTRA_BYTES;
        EACH(i, (EXTRA_BYTES + 1) / 2) WORD(0, 2 * ROW_WORDS + i) = uint(both >> 32 * i);
    }
    if (BLOCK_ENTRY_BYTES != 0) {
        const uvec2 halves = gather(first, unit, ROW_WORDS + SLOT_HALVES) & keep;
        WORD(0, BLOCK_WORD) = halves.x & 0xffff | halves.y << 16;
        WORD(0, BLOCK_WORD + 1) = halves.x >> 16 | halves.y & 0xffff0000u;
    }
}

void store_record(Rows rows, RecordPos pos)
{
    EACH(piece, WHOLE_PIECES) {
        uvec4 words;
        EACH(i, 4) words[i] = WORD(0, 4 * piece + i);
        OutWords4(piece_address(rows, pos, 16)).at[32 * piece] = words;
    }
    const uint at8 = RECORD_BYTES & ~15u, at4 = RECORD_BYTES & ~7u, at2 = RECORD_BYTES & ~3u;
    if (at4 != at8)
        OutWords2(piece_address(rows, pos, 8)).at[32 * at8 / 8] =
            uvec2(WORD(0, at8 / 4), WORD(0, at8 / 4 + 1));
    if (at2 != at4)
        OutWords(piece_address(rows, pos, 4)).at[32 * at4 / 4] = WORD(0, at4 / 4);
    if (RECORD_BYTES != at2)
        OutShorts(piece_address(rows, pos, 2)).at[32 * at2 / 2] = uint16_t(WORD(0, at2 / 4));
}

void store_block_entry(OutWords entry, uint first, uvec2 keep)
{
    EACH(i, HALVES) entry.at[i] = WORD(0, BLOCK_WORD + i);
    for (uint i = 0; FAMILY == FAMILY_TERNARY && i < TERNARY_WORDS; i++) {
        const uvec2 words = gather(first, 0, ROW_WORDS + SLOT_TERNARY + i) & keep;
        EACH(row, 2) entry.at[1 + row * TERNARY_WORDS + i] = words[row];
    }
}

// Magnitudes are compared as bits, which no device flushes. Infinity and NaN count as 0.
uvec2 finite_bits(vec2 values)
{
    const uvec2 bits = floatBitsToUint(values) & 0x7fffffffu;
    return mix(bits, uvec2(0), greaterThanEqual(bits, uvec2(INFINITY_BITS)));
}

// The largest scale and offset in one row of the record; of floats, the largest two.
uvec2 record_amax(uint row)
{
    uvec2 amax = uvec2(0);
    if (FAMILY == FAMILY_FLOAT) {
        EACH(pair, UNIT_WEIGHTS / 2) amax = max(amax, finite_bits(float_pair(0, row, pair)));
        return amax;
    }
    EACH(i, 2) {
        const Group group = group_of(0, row, i, block_halves(0, row));
        amax = max(amax, finite_bits(vec2(group.scale, group.offset)));
    }
    return amax;
}

// As exponent_above() in band.c.
int exponent_above(uvec2 amax)
{
    uint bound = max(amax.x, amax.y);
    if (FAMILY != FAMILY_FLOAT) {
        const uint largest = FAMILY == FAMILY_TERNARY  ? 1
                             : FAMILY == FAMILY_LINEAR ? max(ZERO, (1u << CODE_BITS) - 1 - ZERO)
                                                       : 127;
        const vec2 magnitudes = uintBitsToFloat(amax);
        precise const float sum = magnitudes.x * float(largest) + magnitudes.y;
        bound = floatBitsToUint(sum);
    }
    // A power-of-two scale is never 0, but may have been flushed.
    if (bound == 0 && SCALE_KIND != SCALE_E8M0)
        return HALF_HEADROOM;
    return clamp(int(bound >> 23) - 126, HALF_HEADROOM - 126, 127);
}

// Threads 0 to 3 store four rows' exponents each, from the maxima that are in shared memory.
void store_exponents(uint64_t band, uint panel, uint row_count)
{
    const uint thread = gl_LocalInvocationID.x;
    uint exponents = 0;
    for (uint row = 4 * thread; row < min(4 * thread + 4, row_count); row++) {
        const int exponent = exponent_above(uvec2(staged[2 * row], staged[2 * row + 1]));
        exponents |= (uint(exponent) & 0xff) << row % 4 * 8;
    }
    const uint64_t end = band + args.w_stride1;
    const uint entry_bytes = unit_count() / BLOCK_UNITS * BLOCK_ENTRY_BYTES * (BAND_ROWS / 2);
    if (block_entries(band) + entry_bytes < end - BAND_ROWS)
        OutWords(end - 2 * BAND_ROWS).at[4 * panel + thread] = 0;
    OutWords(end - BAND_ROWS).at[4 * panel + thread] = exponents;
}

void main()
{
    const uint bands = CEIL_DIV(args.m, BAND_ROWS);
    const uint panel = workgroup_index() % PANELS, band = workgroup_index() / PANELS;
    if (band >= bands * args.n)
        return;
    const uint first_row = band % bands * BAND_ROWS + panel * PANEL_ROWS;
    const uint row_count = min(args.m - min(first_row, args.m), PANEL_ROWS);
    const uint64_t blocks = args.x + uint64_t(band / bands * args.m + first_row) * args.x_stride[1];

    const uint thread = gl_LocalInvocationID.x;
    const uint pair = thread / 4 % 8, unit = thread / 32 % 2 * 4 + thread % 4;
    const uint first = (thread / SPAN_THREADS * PANEL_ROWS + 2 * pair) * TILE_N;
    const Rows rows = Rows(args.w + uint64_t(band) * args.w_stride1, panel * PANEL_ROWS + 2 * pair);
    const uvec2 keep = mix(uvec2(0), uvec2(~0u), lessThan(2 * pair + uvec2(0, 1), uvec2(row_count)));

    uvec2 amax[2] = {uvec2(0), uvec2(0)};
    for (uint span = 0; span * SPAN_UNITS < unit_count(); span += SPANS) {
        stage(blocks, row_count, span);
        barrier();
        const uint row_unit = (span + thread / SPAN_THREADS) * SPAN_UNITS + unit;
        if (row_unit < unit_count()) {
            const RecordPos pos = record_pos(rows, row_unit / 4, row_unit % 4);
            gather_record(first, unit, keep);
            store_record(rows, pos);
            if (BLOCK_ENTRY_BYTES != 0 && unit % BLOCK_UNITS == 0)
                store_block_entry(OutWords(block_entry(rows, pos)), first, keep);
            EACH(row, 2) amax[row] = max(amax[row], record_amax(row));
        }
        barrier();
    }

    if (thread < 2 * PANEL_ROWS)
        staged[thread] = 0;
    barrier();
    EACH(row, 2) EACH(i, 2) atomicMax(staged[2 * (2 * pair + row) + i], amax[row][i]);
    barrier();
    if (thread < PANEL_ROWS / 4)
        store_exponents(rows.band, panel, row_count);
}
