/* Weights in host memory, in the layout of a GGUF file. Shapes are those of qmat.h, with 1 for
 * every dimension that is not used. */
#ifndef QMAT_TOOLS_MATRICES_H
#define QMAT_TOOLS_MATRICES_H

#include <qmat.h>

struct matrices {
    enum qmat_type type;
    uint64_t shape[QMAT_MAX_DIMS]; /* k, m, then batch dimensions or experts */
    const void *blocks;
};

/* The product of all lengths but the first, like ggml_nrows(). */
uint64_t shape_rows(const uint64_t shape[QMAT_MAX_DIMS]);

uint64_t shape_elements(const uint64_t shape[QMAT_MAX_DIMS]);

uint64_t matrices_bytes(const struct matrices *w);

/* Sets `w->blocks` to random weights of a typical magnitude, and returns that memory for the caller
 * to free(). */
void *matrices_generate(struct matrices *w, uint64_t seed);

/* Packs `w` on a device, for `ops` (a set of qmat_op_kind). `w->blocks` may be NULL. */
enum qmat_status matrices_upload(qmat_device *device, const struct matrices *w, uint64_t ops,
                                 enum qmat_precision strictest, qmat_weights **weights);

/* The plugin that serves one kind of op on a type, for the caller to free(). NULL if none does. */
char *serving_plugin(qmat_device *device, enum qmat_type type, enum qmat_op_kind op);

#endif
