/* Outlier channels, as language models have them: a few activations that are far larger than the
 * rest, in the same places for every token, where the weights are small. A kernel that rounds
 * several activations to one scale loses their neighbours. On weights of the usual size the
 * outliers would dominate the result, and hide that loss. */
#ifndef QMAT_TOOLS_OUTLIERS_H
#define QMAT_TOOLS_OUTLIERS_H

#include "problem.h"

/* Sets a few columns of generated weights to zero, or as near to it as the type's codes allow. */
void outliers_clear_columns(const struct matrices *w, void *blocks);

/* Puts outliers into a product's activations, on the columns of its weights that are smallest.
 * Those of the first token are as large as `precision` promises to hold, unless they would then
 * dominate the result. Later tokens cycle through smaller ones. */
void outliers_add(struct problem *problem, enum qmat_precision precision);

/* The tokens in that cycle. */
#define OUTLIER_TOKENS 8

#endif
