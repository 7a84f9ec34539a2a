/* Seeded random weights, activations and expert ids. A seed always gives the same data. */
#ifndef QMAT_TOOLS_GENERATE_H
#define QMAT_TOOLS_GENERATE_H

#include <qmat.h>

#define GENERATE_DEFAULT_RMS 0.02 /* of the weights of a language model */

/* The next 64 random bits. Any value is a good first `state`. */
uint64_t random_next(uint64_t *state);

/* In [low, high). */
double random_between(uint64_t *state, double low, double high);

/* `count` weights as valid GGUF blocks: random codes, a mean near zero, and finite scales that
 * differ between blocks. An `rms` beyond the type's range gives its largest or smallest scales. */
void generate_blocks(enum qmat_type type, uint64_t count, double rms, uint64_t seed, void *blocks);

/* Bell-shaped, with mean 0 and variance 1. */
void generate_activations(uint64_t count, uint64_t seed, float *x);

/* For each of `tokens`, `used` different experts. */
void generate_ids(uint64_t experts, uint64_t used, uint64_t tokens, uint64_t seed, int32_t *ids);

#endif
