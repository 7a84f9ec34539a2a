/* Builds the pipelines of one op side by side, so that a first call takes as long as its slowest.
 */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>

struct errand {
    qmat_vk *vk;
    const struct qmat_vk_kernel *kernel;
    const qmat_vk_pipeline **pipeline;
    pthread_t thread;
    bool started;
    enum qmat_status status;
    char message[MESSAGE_BYTES];
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->status = qmat_vk_prepare(errand->vk, errand->kernel, errand->pipeline);
    (void) snprintf(errand->message, sizeof errand->message, "%s", qmat_last_error());
    return NULL;
}

/* The calling thread takes the first, and any that got no thread. */
static enum qmat_status run_errands(struct errand *errands, size_t count)
{
    for (size_t i = 1; i < count; i++)
        errands[i].started = pthread_create(&errands[i].thread, NULL, run_errand, &errands[i]) == 0;
    for (size_t i = 0; i < count; i++) {
        if (errands[i].started)
            pthread_join(errands[i].thread, NULL);
        else
            run_errand(&errands[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (errands[i].status != QMAT_OK)
            return FAIL(errands[i].status, "%s", errands[i].message);
    return QMAT_OK;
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

    struct errand *errands = calloc(missing, sizeof *errands), *next = errands;
    if (!errands)
        return NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        if (!pipelines[i])
            *next++ = (struct errand){.vk = vk, .kernel = kernels[i], .pipeline = &pipelines[i]};
    const enum qmat_status status = run_errands(errands, missing);
    free(errands);
    return status;
}
