/* For the checks of shapes, and their messages. */
#ifndef QMAT_SHAPES_H
#define QMAT_SHAPES_H

#include "core/common/status.h"

#define SHAPE "[%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 "]"
#define LENGTHS(shape) (shape)[0], (shape)[1], (shape)[2], (shape)[3]

static inline bool divides(uint64_t part, uint64_t whole)
{
    return whole == 0 || (part != 0 && whole % part == 0);
}

#endif
