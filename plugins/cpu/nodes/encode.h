/* From floats to the types that a node can write: the inverse of qmat_decode(). */
#ifndef CPU_ENCODE_H
#define CPU_ENCODE_H

#include <qmat_plugin.h>

bool cpu_can_encode(enum qmat_type type);

/* `count` is a whole number of blocks. */
void cpu_encode(enum qmat_type type, const float *values, size_t count, void *bytes);

#endif
