/* The arithmetic: a few rows of weights times a batch of tokens, on one thread. */
#ifndef CPU_KERNEL_H
#define CPU_KERNEL_H

#include <qmat_plugin.h>

enum {
    CPU_LANES = 8,
    CPU_MAX_ROWS = 32,    /* a slice of them, decoded, stays in the second-level cache */
    CPU_MAX_TOKENS = 256, /* enough that decoding is a small part of the work */
};

/* A column of x, and the column of y that it gives. */
struct cpu_token {
    const float *x; /* aligned to CPU_LANES floats, and padded to them with zeros */
    double scale;   /* restores the magnitude of x */
    float *y;
};

struct cpu_rows {
    enum qmat_type type;
    size_t k;
    const char *matrix; /* GGUF bytes */
    size_t stride;      /* between rows, in bytes */
    size_t first, count;
};

/* Writes y[first] to y[first + count - 1] of each token. */
void cpu_multiply(const struct cpu_rows *rows, const struct cpu_token *tokens, size_t count);

#endif
