/* The helpers with which formats.c says where a block keeps its fields. Each moves bits in
 * either direction, so one description both splits a block and joins it again.
 *
 * Splitting, a move with `shift` 0 sets a field and any other adds higher bits to it, so the low
 * bits come first. Joining, the block starts as zeros.
 */
#ifndef QMAT_BLOCK_H
#define QMAT_BLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Inlined, the lengths are constants and the loops become vector code. */
#define BLOCK_INLINE static inline __attribute__((always_inline))

/* One block, and its place in each array of qmat_fields. */
struct block {
    bool joining;
    uint8_t *bytes;
    uint8_t *code, *code_high, *sign, *nudge, *scale, *min, *d, *dmin;
};

BLOCK_INLINE void whole_bytes(const struct block *b, uint8_t *field, size_t count, size_t at)
{
    if (b->joining)
        memcpy(b->bytes + at, field, count);
    else
        memcpy(field, b->bytes + at, count);
}

BLOCK_INLINE void half(const struct block *b, uint8_t *field, size_t at)
{
    whole_bytes(b, field, 2, at);
}

BLOCK_INLINE void flip_top_bits(uint8_t *restrict to, const uint8_t *restrict from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = from[i] ^ 0x80;
}

/* Two's complement bytes, whose fields hold 128 more. */
BLOCK_INLINE void signed_bytes(const struct block *b, uint8_t *field, size_t count, size_t at)
{
    if (b->joining)
        flip_top_bits(b->bytes + at, field, count);
    else
        flip_top_bits(field, b->bytes + at, count);
}

BLOCK_INLINE void move_run(uint8_t *restrict to, unsigned to_bit, const uint8_t *restrict from,
                           unsigned from_bit, unsigned width, size_t run, bool add)
{
    const unsigned mask = (1U << width) - 1;
    for (size_t i = 0; i < run; i++)
        to[i] = (uint8_t) ((add ? to[i] : 0) | (from[i] >> from_bit & mask) << to_bit);
}

/* The usual arrangement of 1, 2 or 4 bits a field: `run` fields fill the lowest bits of `run`
 * bytes, the next `run` fields the bits above, and so on until those bytes are full. */
BLOCK_INLINE void plane(const struct block *b, uint8_t *field, size_t count, size_t at,
                        unsigned width, size_t run, unsigned shift)
{
    const unsigned layers = 8 / width;
    for (size_t first = 0; first < count; first += run * layers) {
        uint8_t *bytes = b->bytes + at + first / layers;
#pragma GCC unroll 8
        for (unsigned layer = 0; layer < layers; layer++) {
            uint8_t *fields = field + first + layer * run;
            if (b->joining)
                move_run(bytes, layer * width, fields, shift, width, run, true);
            else
                move_run(fields, shift, bytes, layer * width, width, run, shift != 0);
        }
    }
}

/* Fields of up to 8 bits, `step` bits apart, from bit `bit` of byte `at` on. */
BLOCK_INLINE void spaced(const struct block *b, uint8_t *field, size_t count, size_t at, size_t bit,
                         size_t step, unsigned width, unsigned shift)
{
    const unsigned mask = (1U << width) - 1;
    for (size_t i = 0; i < count; i++) {
        uint8_t *byte = b->bytes + at + (bit + i * step) / 8;
        const unsigned low = (bit + i * step) % 8;
        const bool straddles = low + width > 8;
        if (b->joining) {
            const unsigned bits = (field[i] >> shift & mask) << low;
            byte[0] |= (uint8_t) bits;
            if (straddles)
                byte[1] |= (uint8_t) (bits >> 8);
        } else {
            const unsigned bits = byte[0] | (straddles ? (unsigned) byte[1] << 8 : 0);
            field[i] = (uint8_t) ((shift ? field[i] : 0) | (bits >> low & mask) << shift);
        }
    }
}

#endif
