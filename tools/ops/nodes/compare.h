/* The float64 result of a node, and the verdict on a device's result, by the rules of qmat.h. */
#ifndef QMAT_TOOLS_COMPARE_H
#define QMAT_TOOLS_COMPARE_H

#include "node.h"

struct node_reference {
    const struct node_problem *problem;
    struct reference_row *rows;
    uint64_t count;
    double *memory;                /* of the rows' values and terms */
    struct node_reference *second; /* the same for dst2, or NULL */
};

/* All rows, or a sample that takes about `budget` multiply-adds and includes the first and the
 * last. The problem must outlive the reference. */
struct node_reference node_reference_make(const struct node_problem *problem, uint64_t budget);
void node_reference_free(struct node_reference *reference);

struct verdict {
    double error;  /* the largest of any row */
    char *failure; /* NULL if the result is right; the caller frees it */
};

/* Rows outside a sample need only be finite. */
struct verdict node_compare(const struct node_reference *reference, enum qmat_precision precision,
                            const struct host_tensor *result);

#endif
