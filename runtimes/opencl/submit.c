/* Running a list, waiting for it, and timing it. */
#include "runtime.h"

#include "core/common/clock.h"

#include <time.h>

#define MIN_SLEEP_NS 10000
#define MAX_SLEEP_NS 1000000

static enum qmat_status enqueue_launch(const struct ocl *gpu, const struct ocl_launch *launch,
                                       cl_event *event)
{
    TRY(OCL_CALL(gpu->api, clSetKernelArg, launch->kernel, 0, launch->constant_bytes,
                 launch->constants));
    for (cl_uint i = 0; i < launch->memory_count; i++)
        TRY(OCL_CALL(gpu->api, clSetKernelArg, launch->kernel, i + 1, sizeof(cl_mem),
                     &launch->memories[i]));
    const size_t all_threads = launch->groups * launch->threads;
    return OCL_CALL(gpu->api, clEnqueueNDRangeKernel, gpu->queue, launch->kernel, 1, NULL,
                    &all_threads, &launch->threads, 0, NULL, event);
}

static enum qmat_status enqueue(const struct ocl *gpu, const struct command *command,
                                cl_event *event)
{
    switch (command->kind) {
    case COPY:
        return OCL_CALL(gpu->api, clEnqueueCopyBuffer, gpu->queue, command->from, command->to,
                        command->from_offset, command->to_offset, command->bytes, 0, NULL, event);
    case UPLOAD:
        return OCL_CALL(gpu->api, clEnqueueWriteBuffer, gpu->queue, command->to, CL_FALSE,
                        command->to_offset, command->bytes, command->data, 0, NULL, event);
    case DOWNLOAD:
        return OCL_CALL(gpu->api, clEnqueueReadBuffer, gpu->queue, command->from, CL_FALSE,
                        command->from_offset, command->bytes, command->data, 0, NULL, event);
    case LAUNCH:
        break;
    }
    return enqueue_launch(gpu, &command->launch, event);
}

static enum qmat_status enqueue_all(struct ocl_list *list)
{
    const struct ocl *gpu = list->gpu;
    for (size_t i = 0; i < list->count; i++) {
        const bool is_last = i == list->count - 1;
        cl_event *first = i == 0 ? &list->first : NULL;
        TRY(enqueue(gpu, &list->commands[i], is_last ? &list->last : first));
        if (is_last || list->commands[i].flush)
            TRY(OCL_CALL(gpu->api, clFlush, gpu->queue));
    }
    return QMAT_OK;
}

void ocl_release_events(struct ocl_list *list)
{
    if (list->first)
        list->gpu->api->clReleaseEvent(list->first);
    if (list->last)
        list->gpu->api->clReleaseEvent(list->last);
    list->first = list->last = NULL;
}

/* After a failure the host may free the memory that enqueued commands still use. */
static enum qmat_status drain_if_failed(const struct ocl *gpu, enum qmat_status status)
{
    if (status != QMAT_OK && status != QMAT_TIMEOUT)
        gpu->api->clFinish(gpu->queue);
    return status;
}

enum qmat_status ocl_list_submit(void *list)
{
    struct ocl_list *self = list;
    ocl_release_events(self);
    pthread_mutex_lock(&self->gpu->submit_lock);
    const enum qmat_status status = enqueue_all(self);
    pthread_mutex_unlock(&self->gpu->submit_lock);
    return drain_if_failed(self->gpu, status);
}

/* OpenCL has no wait with a timeout, so poll. Each sleep is an eighth of the time waited so far,
 * which bounds the added latency. */
static enum qmat_status poll_until_done(const struct ocl *gpu, cl_event event, uint64_t timeout_ns)
{
    for (const uint64_t start = now_ns();;) {
        cl_int state;
        TRY(OCL_CALL(gpu->api, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                     sizeof state, &state, NULL));
        if (state <= CL_COMPLETE)
            return QMAT_OK;
        const uint64_t waited = now_ns() - start;
        if (waited >= timeout_ns)
            return FAIL(QMAT_TIMEOUT, "the device is still working");
        const uint64_t sleep_ns = MIN(MAX(waited / 8, MIN_SLEEP_NS), MAX_SLEEP_NS);
        nanosleep(&(struct timespec){.tv_nsec = (long) MIN(sleep_ns, timeout_ns - waited)}, NULL);
    }
}

/* Only a wait makes results visible to the host, and tells whether the commands failed. */
static enum qmat_status await(const struct ocl *gpu, cl_event event, uint64_t timeout_ns)
{
    if (timeout_ns != QMAT_FOREVER)
        TRY(poll_until_done(gpu, event, timeout_ns));
    return OCL_CALL(gpu->api, clWaitForEvents, 1, &event);
}

enum qmat_status ocl_list_wait(void *list, uint64_t timeout_ns)
{
    const struct ocl_list *self = list;
    if (!self->last)
        return QMAT_OK;
    return drain_if_failed(self->gpu, await(self->gpu, self->last, timeout_ns));
}

enum qmat_status ocl_list_elapsed(void *list, uint64_t *ns)
{
    const struct ocl_list *self = list;
    cl_ulong start = 0;
    cl_ulong end = 0;
    if (self->last) {
        TRY(OCL_CALL(self->gpu->api, clGetEventProfilingInfo,
                     self->first ? self->first : self->last, CL_PROFILING_COMMAND_START,
                     sizeof start, &start, NULL));
        TRY(OCL_CALL(self->gpu->api, clGetEventProfilingInfo, self->last, CL_PROFILING_COMMAND_END,
                     sizeof end, &end, NULL));
    }
    *ns = end - start;
    return QMAT_OK;
}
