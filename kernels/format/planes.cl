/* Reads packed weights. A row is a string of 32-bit words, in three planes:
 *
 *     [ codes: the whole words of each unit's record ][ tails: the rest of each record ][ halves ]
 *
 * A record is a string of bits: the unit's codes, then its signs, nudges, scales and minima. The
 * halves are d and dmin of each block. Floats and ternary codes lie in the first plane as they are.
 *
 * A band is 32 rows, transposed: word 0 of each, then word 1 of each, and so on. A texel of 16
 * bytes is thus the same word of four rows. A thread handles such a row group, so the components of
 * every uint4 and float4 here are rows. Neighbouring threads read neighbouring texels. */

#if WEIGHT_IMAGE
#define WEIGHTS read_only image1d_buffer_t
#define KERNEL_WEIGHTS WEIGHTS
#else
#define WEIGHTS global const uint4 *
#define KERNEL_WEIGHTS WEIGHTS restrict /* Oclgrind accepts restrict only on kernel arguments */
#endif

/* As in enum qmat_family. */
#define FLOAT 0
#define LINEAR 1
#define LOOKUP 2
#define GRID 3
#define TERNARY 4

/* A thread that decodes whole units keeps the record in registers. One that decodes a single quad
 * loads only the words that it needs. */
#define RECORD_IN_REGISTERS (!BY_QUADS && FAMILY != FLOAT && FAMILY != TERNARY)

typedef index_t rows_t; /* the texel of word 0 */

struct unit {
    rows_t rows;
    uint number;
#if RECORD_IN_REGISTERS
    uint4 codes[RECORD_WORDS];
#endif
    uint4 tail[2], halves; /* the raw words that contain them */
};

/* Rows out of bounds are clamped to the last group of four. */
INLINE void find_rows(const struct params *p, const struct tile *tile, uint row, rows_t *rows)
{
    row = min(row, p->m - 1);
    *rows = tile->matrix + row / BAND_ROWS * index_of(p->w.stride[0]) + row % BAND_ROWS / 4;
}

INLINE uint4 load_word(WEIGHTS w, rows_t rows, uint word)
{
    const index_t texel = rows + word * (BAND_ROWS / 4);
#if WEIGHT_IMAGE
    return read_imageui(w, (int) texel);
#else
    return w[texel];
#endif
}

/* Issues loads and decodes nothing, so that a kernel can use it to prefetch. */
INLINE void load_unit(const struct params *p, WEIGHTS w, rows_t rows, uint number,
                      struct unit *unit)
{
    unit->rows = rows;
    unit->number = number;
#if RECORD_IN_REGISTERS
    UNROLL for (uint i = 0; i < RECORD_WORDS; i++)
        unit->codes[i] = load_word(w, rows, number * RECORD_WORDS + i);
#endif
#if TAIL_BITS
    unit->tail[0] = load_word(w, rows, p->tails_at + number * TAIL_BITS / 32);
    const uint end = p->tails_at + ((number + 1) * TAIL_BITS - 1) / 32;
    unit->tail[1] = 32 % TAIL_BITS ? load_word(w, rows, end) : (uint4) 0;
#endif
#if HALVES
    unit->halves = load_word(w, rows, p->halves_at + number / BLOCK_UNITS * HALVES / 2);
#endif
}

INLINE uint4 record_word(WEIGHTS w, const struct unit *unit, uint word)
{
#if TAIL_BITS
    /* If the tail fits in one word, tail[1] only contributes bits above it, which are ignored. */
    const uint shift = unit->number * TAIL_BITS % 32;
    if (word >= RECORD_WORDS)
        return unit->tail[0] >> shift | unit->tail[1] << (32 - shift);
#endif
#if RECORD_IN_REGISTERS
    return unit->codes[word];
#else
    return load_word(w, unit->rows, unit->number * RECORD_WORDS + word);
#endif
}

/* The record from bit `at` on. Only the low `width` bits are sure to be valid. */
INLINE uint4 record_bits(WEIGHTS w, const struct unit *unit, uint at, uint width)
{
    uint4 bits = record_word(w, unit, at / 32) >> at % 32;
    if (at % 32 + width > 32)
        bits |= record_word(w, unit, at / 32 + 1) << (32 - at % 32);
    return bits;
}

/* Entry `index` of an array in the record, whose entries have `width` bits, fewer than 32. */
INLINE uint4 record_field(WEIGHTS w, const struct unit *unit, uint at, uint index, uint width)
{
    return record_bits(w, unit, at + index * width, width) & ((1U << width) - 1);
}
