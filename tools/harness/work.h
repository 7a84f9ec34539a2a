/* The ops that the options of qmat bench and qmat tune describe. */
#ifndef QMAT_TOOLS_WORK_H
#define QMAT_TOOLS_WORK_H

#include "problem.h"
#include "tools/cli/options.h"

#define WORK_OPTIONS                                                                              \
    (TAKES(TYPE) | TAKES(M) | TAKES(K) | TAKES(N) | TAKES(EXPERTS) | TAKES(USED) | TAKES(PLAIN) | \
     TAKES(BATCH) | TAKES(WEIGHT_BATCH))

struct work {
    enum qmat_op_kind op;
    uint64_t matrices; /* experts, or the weights' batch */
    uint64_t used, batch;
    struct list types, ms, ks, ns;
};

/* All but the shapes. The strings are what counts where no option was given. */
struct work work_read(const struct arguments *arguments, const char *types);
void work_read_shapes(const struct arguments *arguments, const char *ms, const char *ks,
                      const char *ns, struct work *work);

const char *work_op_name(const struct work *work);

/* `w` must outlive the problem. */
struct problem work_problem(const struct work *work, const struct matrices *w, uint64_t n);

#endif
