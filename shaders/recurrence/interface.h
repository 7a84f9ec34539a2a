/* What recurrence.comp and its launcher agree on. */
#ifndef QMAT_RECURRENCE_INTERFACE_H
#define QMAT_RECURRENCE_INTERFACE_H

#define FOR_EACH_RECURRENCE_CONSTANT(X) \
    X(13, DK)                           \
    X(14, DV)                           \
    X(15, HEADS)                        \
    X(16, KEY_HEADS)                    \
    X(17, DECAYS) /* of a row: 1, or DK */

#define TOKEN_SOURCES 5 /* the sources before the states */

/* The tokens of all sequences are evenly spaced. */
struct TokenSource {
    uint64_t address;
    uint32_t head_stride, token_stride;
};

#ifdef __STDC__
typedef struct TokenSource TokenSource;
#endif

struct Params {
    TokenSource source[TOKEN_SOURCES];
    uint64_t states, ids, y, new_states; /* `ids` may be 0 */
    uint32_t tokens, rows, slots;        /* `rows` of the new states, in all sequences */
    float scale;                         /* of y */
};

#endif
