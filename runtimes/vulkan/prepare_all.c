/* Builds the pipelines of one op side by side, so that a first call takes as long as its slowest.
 */
#include "runtime.h"

#include "core/common/parallel.h"

#include <stdlib.h>

struct wish {
    qmat_vk *vk;
    const struct qmat_vk_kernel *kernel;
    const qmat_vk_pipeline **pipeline;
};

static enum qmat_status prepare(void *data)
{
    const struct wish *wish = data;
    return qmat_vk_prepare(wish->vk, wish->kernel, wish->pipeline);
}

enum qmat_status qmat_vk_prepare_all(qmat_vk *vk, const struct qmat_vk_kernel *const *kernels,
                                     size_t count, const qmat_vk_pipeline **pipelines)
{
    size_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(vk_find_pipeline(vk, kernels[i], &pipelines[i]));
        missing += !pipelines[i];
    }
    if (missing == 0)
        return QMAT_OK;

    struct wish *wishes = calloc(missing, sizeof *wishes);
    struct errand *errands = calloc(missing, sizeof *errands);
    size_t filled = 0;
    for (size_t i = 0; wishes && errands && i < count; i++) {
        if (pipelines[i])
            continue;
        wishes[filled] = (struct wish){vk, kernels[i], &pipelines[i]};
        errands[filled] = (struct errand){.run = prepare, .data = &wishes[filled]};
        filled++;
    }
    const enum qmat_status status = wishes && errands ? run_errands(errands, filled) : NO_MEMORY();
    free(errands);
    free(wishes);
    return status;
}
