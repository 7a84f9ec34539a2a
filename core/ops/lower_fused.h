/* Splits a fused op into what a plugin fuses, and plain ops for the rest. */
#ifndef QMAT_LOWER_FUSED_H
#define QMAT_LOWER_FUSED_H

#include "core/list/experts.h"
#include "core/list/fused.h"

#pragma GCC visibility push(hidden)

/* With a NULL `list`, it only finds out whether every part would be taken. With
 * `moves_x`, the products read a copy of x in f32. */
enum qmat_status qmat_lower_fused(qmat_list *list, const struct fused *fused, bool moves_x);
enum qmat_status qmat_lower_experts(qmat_list *list, const struct experts *experts);

#pragma GCC visibility pop

#endif
