/* What attention.c and attention_cases.c share. */
#ifndef QMAT_TOOLS_ATTENTION_H
#define QMAT_TOOLS_ATTENTION_H

#include "softmax.h"

enum {
    QUERIES,
    KEYS,
    VALUES,
    MASK,
    SINKS
};

/* As llama.cpp has them: in memory, the heads of one token are adjacent. */
#define GGML_LAYOUT                           \
    .at = {[QUERIES] = {.interleaved = true}, \
           [KEYS] = {.interleaved = true},    \
           [VALUES] = {.interleaved = true},  \
           [DST] = {.interleaved = true}}

extern const struct test_case attention_cases[];

/* The first row of the keys or values that a query reads. */
float *attention_cache_of(const struct node_problem *problem, unsigned operand,
                          struct row_place query);

#endif
