/* Compiles the pipelines of one op in parallel, so that its first call waits only for the slowest.
 */
#include "runtime.h"

#include "core/common/parallel.h"

struct pipeline_set {
    qmat_vk *vk;
    const struct qmat_vk_kernel *const *kernels;
    const qmat_vk_pipeline **pipelines;
};

static enum qmat_status prepare_if_missing(void *data, size_t i)
{
    const struct pipeline_set *set = data;
    return set->pipelines[i] ? QMAT_OK
                             : qmat_vk_prepare(set->vk, set->kernels[i], &set->pipelines[i]);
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
    return parallel_for(count, missing, prepare_if_missing,
                        &(struct pipeline_set){vk, kernels, pipelines});
}
