/* Packing only moves bits, and inverts some. This table says how, for pack.comp. Both languages
 * include this file.
 *
 * A span of a row's GGUF bytes gives each of its 8 units some words, called slots: the words of the
 * row in a record, and then those below. A slot is a constant, XORed with terms; a term is a word
 * of the span, rotated left and masked. The table is uvec2[slot][1 + MAX_TERMS][unit]. The first
 * entry has the constant and the number of terms, which is the same for all units. Each further one
 * has the mask, and the rotation plus 32 times the index of the word.
 */
#ifndef QMAT_SHADERS_BIT_MAP_H
#define QMAT_SHADERS_BIT_MAP_H

#define SPAN_UNITS 8
#define MAX_TERMS 32

/* Slots, counted from the end of the row's words. */
#define SLOT_EXTRA 0
#define SLOT_HALVES 1  /* d and dmin of the unit's block, where that has several units */
#define SLOT_TERNARY 2 /* the first of TERNARY_WORDS */

#endif
