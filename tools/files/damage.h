/* Finds weights that no plugin could multiply, so that a damaged file is not taken for a faulty
 * plugin. */
#ifndef QMAT_TOOLS_DAMAGE_H
#define QMAT_TOOLS_DAMAGE_H

#include "tools/harness/matrices.h"

/* Looks at the scales of every block, or at every value of a float type. Says where the first bad
 * one is, for the caller to free(); or NULL. `matrix` is the word for one of several: "expert". */
char *damage_find(const struct matrices *w, const char *matrix);

#endif
