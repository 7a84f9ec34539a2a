/* Converts one unit of a quantized row between its format's fields and the words of a record. */
#ifndef QMAT_KERNELS_UNIT_H
#define QMAT_KERNELS_UNIT_H

#include "tiling.h"

struct unit {
    uint32_t words[8]; /* no code is over a byte */
    uint32_t extra;
};

/* `index` counts the units of `fields`. */
void unit_from_fields(const struct tiling *tiling, const struct qmat_fields *fields, size_t index,
                      struct unit *unit);
void unit_to_fields(const struct tiling *tiling, const struct unit *unit, size_t index,
                    struct qmat_fields *fields);

/* Four bytes of consecutive weights, to or from the order of a quad. */
static inline uint32_t swap_middle_bytes(uint32_t word)
{
    return (word & 0xff0000ff) | (word >> 8 & 0xff00) | (word & 0xff00) << 8;
}

#endif
