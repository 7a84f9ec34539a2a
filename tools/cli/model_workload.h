/* What qmat bench and qmat tune take from a model: its ops at each batch size of the options. */
#ifndef QMAT_TOOLS_MODEL_WORKLOAD_H
#define QMAT_TOOLS_MODEL_WORKLOAD_H

#include "host.h"
#include "tools/files/model_ops.h"

struct model_workload {
    /* One for each batch size, and none is empty. The ops have all their sizes, and their shares of
     * that batch's time, by which they are sorted. */
    struct model_ops *batches;
    size_t count;
    bool has_several_kv;     /* so a batch has the same attention more than once */
    struct model_ops *found; /* for each n that was asked for; they own the strings */
    size_t found_count;
};

/* Exits on wrong usage. */
void model_workload_check_usage(const struct arguments *arguments);

/* The ops are such that all the hosts run them: products are fused only if all fuse them at that
 * batch size. Complains if that leaves none. Call model_workload_free() either way. */
bool model_workload_read(const struct arguments *arguments, const struct model *model,
                         const struct host *hosts, size_t host_count,
                         struct model_workload *workload);
void model_workload_free(struct model_workload *workload);

/* For qsort(): the largest share first. */
int model_op_by_share(const void *a, const void *b);

#endif
