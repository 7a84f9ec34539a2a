/* The operands of one op, dense and in host memory. Shapes are those of qmat.h, with 1 for every
 * dimension that is not used. */
#ifndef QMAT_TOOLS_PROBLEM_H
#define QMAT_TOOLS_PROBLEM_H

#include <qmat.h>

struct matrices {
    enum qmat_type type;
    uint64_t shape[QMAT_MAX_DIMS]; /* k, m, then batch dimensions or experts */
    const void *blocks;            /* as in a GGUF file */
};

struct problem {
    const struct matrices *w;
    uint64_t x_shape[QMAT_MAX_DIMS];
    uint64_t y_shape[QMAT_MAX_DIMS];
    float *x;
    int32_t *ids; /* NULL for mul_mat */
};

/* The product of all lengths but the first. */
uint64_t shape_rows(const uint64_t shape[QMAT_MAX_DIMS]);

uint64_t matrices_bytes(const struct matrices *w);

/* Sets `w->blocks` to usual random weights, and returns that memory for the caller to free(). */
void *matrices_generate(struct matrices *w, uint64_t seed);

/* Packs `w` on a device, for `ops` (a set of qmat_op_kind). `w->blocks` may be NULL. */
enum qmat_status matrices_upload(qmat_device *device, const struct matrices *w, uint64_t ops,
                                 enum qmat_precision strictest, qmat_weights **weights);

/* The plugin that serves one kind of op on a type, for the caller to free(). NULL if none does. */
char *serving_plugin(qmat_device *device, enum qmat_type type, enum qmat_op_kind op);

/* Random activations [k, n, b, c]. `w` must outlive the problem. */
struct problem problem_mul_mat(const struct matrices *w, uint64_t n, uint64_t b, uint64_t c,
                               uint64_t seed);

/* Random activations [k, x_used, n] and ids [used, n]. Likewise. */
struct problem problem_mul_mat_id(const struct matrices *w, uint64_t n, uint64_t used,
                                  uint64_t x_used, uint64_t seed);

void problem_free(struct problem *problem);

/* The matrix that result vector number `vector` comes from, or -1 for an id out of range. */
int64_t problem_matrix_of(const struct problem *problem, uint64_t vector);

/* The activations that it comes from. */
const float *problem_x_of(const struct problem *problem, uint64_t vector);

/* Two for each term of each sum. */
double problem_flops(const struct problem *problem);

/* The GGUF bytes of the matrices that the op uses. */
uint64_t problem_weight_bytes(const struct problem *problem);

#endif
