/* Edge cases of weights, which random data never reaches. Each function is a `make_weights` of a
 * product_case, so `blocks` holds random weights when it is called. */
#ifndef QMAT_TOOLS_MUL_MAT_BLOCKS_H
#define QMAT_TOOLS_MUL_MAT_BLOCKS_H

#include <qmat.h>

/* In any 256 blocks from a multiple of 256, every byte takes every value. Scales may be NaN. */
void blocks_every_byte(enum qmat_type type, uint64_t count, void *blocks);

/* The same with finite scales, and with every index of a codebook. */
void blocks_every_code(enum qmat_type type, uint64_t count, void *blocks);

/* All 1, or as near to that as the type has. */
void blocks_ones(enum qmat_type type, uint64_t count, void *blocks);

/* Most codes of a block are at one end of their range: the lowest, if there is a minimum, which is
 * then near zero. A kernel that centres the codes must cancel two large sums. */
void blocks_one_sided(enum qmat_type type, uint64_t count, void *blocks);

/* Near 1e15 and 1e-15, or the ends of the type's range. */
void blocks_huge(enum qmat_type type, uint64_t count, void *blocks);
void blocks_tiny(enum qmat_type type, uint64_t count, void *blocks);

/* Of sizes that put a K-quant's d between 1e-6 and 1e-4, where an f16 is subnormal. */
void blocks_small_and_varied(enum qmat_type type, uint64_t count, void *blocks);

#endif
