/* The tables of the look-up and grid formats. */
#ifndef QMAT_CODEBOOKS_H
#define QMAT_CODEBOOKS_H

#include <stdint.h>

#pragma GCC visibility push(hidden)
extern const int8_t qmat_codebook_iq4[16];
extern const int8_t qmat_codebook_fp4[16];
extern const int8_t qmat_codebook_q1[256 * 8];
extern const int8_t qmat_codebook_iq1[2048 * 8];
extern const int8_t qmat_codebook_iq2_xxs[256 * 8];
extern const int8_t qmat_codebook_iq2_xs[512 * 8];
extern const int8_t qmat_codebook_iq2_s[1024 * 8];
extern const int8_t qmat_codebook_iq3_xxs[256 * 4];
extern const int8_t qmat_codebook_iq3_s[512 * 4];
#pragma GCC visibility pop

#endif
