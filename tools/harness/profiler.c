#include "profiler.h"

#include "util.h"

#include <stdlib.h>

struct profiler {
    qmat_device *device;
    const struct op *op;
    char *plugin;
    size_t count;
    struct device_weights *copies;
};

enum qmat_status profiler_create(qmat_device *device, const struct matrices *w,
                                 const struct profiler_params *params, struct profiler **profiler)
{
    struct profiler *made = must_alloc(1, sizeof *made);
    made->device = device;
    made->op = params->op;
    made->count = params->copies ? params->copies
                                 : timing_copies(qmat_device_get_info(device), matrices_bytes(w));
    made->copies = must_alloc(made->count, sizeof *made->copies);

    const struct upload_params upload = {params->strictest, {.interleaved = true}};
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; !status && i < made->count; i++)
        status = device_weights_create(device, made->op, w, &upload, &made->copies[i]);
    if (status) {
        profiler_free(made);
        *profiler = NULL;
        return status;
    }
    const qmat_weights *packed = made->copies[0].packed;
    made->plugin = packed ? must_format("%s", qmat_weights_get_info(packed)->plugin)
                          : serving_plugin(device, w->type, made->op->kind);
    *profiler = made;
    return QMAT_OK;
}

void profiler_free(struct profiler *profiler)
{
    if (!profiler)
        return;
    for (size_t i = 0; i < profiler->count; i++)
        device_weights_free(&profiler->copies[i]);
    free(profiler->copies);
    free(profiler->plugin);
    free(profiler);
}

const char *profiler_plugin(const struct profiler *profiler)
{
    return profiler->plugin ? profiler->plugin : "none";
}

size_t profiler_copies(const struct profiler *profiler)
{
    return profiler->count;
}

/* All ops write the same result, so that each waits for the one before. */
struct timed_list {
    const struct profiler *profiler;
    const struct problem *problem;
    enum qmat_precision precision;
    struct operands operands;
    qmat_list *list;
    size_t ops;
};

enum qmat_status timed_list_create(const struct profiler *profiler, const struct problem *problem,
                                   enum qmat_precision precision, struct timed_list **made)
{
    struct timed_list *timed = *made = must_alloc(1, sizeof *timed);
    *timed = (struct timed_list){.profiler = profiler, .problem = problem, .precision = precision};
    qmat_device *device = profiler->device;
    enum qmat_status status =
        operands_create(device, problem, &(struct operand_placements){0}, &timed->operands);
    return status ? status : qmat_list_create(device, &timed->list);
}

void timed_list_free(struct timed_list *timed)
{
    if (!timed)
        return;
    qmat_list_destroy(timed->list);
    operands_free(&timed->operands);
    free(timed);
}

/* Replaces a source that has `vary` with one version for each op, stacked along dimension 3. */
static enum qmat_status upload_varied(struct timed_list *timed, size_t index)
{
    const struct source *source = &timed->problem->src[index];
    const uint64_t shape[] = {source->shape[0], source->shape[1], source->shape[2], timed->ops};
    int32_t *data = must_alloc(shape_elements(shape), sizeof *data);
    for (size_t op = 0; op < timed->ops; op++)
        problem_vary_source(timed->problem, index, op, timed->ops,
                            data + op * shape_elements(source->shape));
    struct guarded_tensor *tensor = &timed->operands.src[index];
    guarded_free(tensor);
    enum qmat_status status = guarded_create(timed->profiler->device, source->type, shape,
                                             (struct placement){0}, data, tensor);
    free(data);
    return status;
}

static enum qmat_status record_op(const struct timed_list *timed, size_t op)
{
    const struct profiler *profiler = timed->profiler;
    struct op_args args = {
        .weights = &profiler->copies[op % profiler->count],
        .dst = timed->operands.dst.tensor,
        .precision = timed->precision,
    };
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        const struct guarded_tensor *source = &timed->operands.src[i];
        args.src[i] =
            timed->problem->src[i].vary ? guarded_slice(source, 3, op, 1) : source->tensor;
    }
    return profiler->op->record(timed->list, &args);
}

enum qmat_status timed_list_record(struct timed_list *timed, size_t ops)
{
    timed->ops = ops;
    enum qmat_status status = qmat_list_reset(timed->list);
    for (size_t i = 0; !status && i < MAX_SOURCES; i++) {
        if (timed->problem->src[i].vary)
            status = upload_varied(timed, i);
    }
    for (size_t op = 0; !status && op < ops; op++)
        status = record_op(timed, op);
    return status;
}

enum qmat_status timed_list_run(struct timed_list *timed, double *op_us)
{
    uint64_t ns = 0;
    enum qmat_status status = qmat_list_submit(timed->list);
    if (!status)
        status = qmat_list_elapsed(timed->list, &ns);
    *op_us = (double) ns / 1e3 / (double) timed->ops;
    return status;
}

/* The op runs twice, because some drivers compile a kernel only when it first runs. */
static enum qmat_status calibrate(struct timed_list *timed, size_t *ops)
{
    double us = 0;
    enum qmat_status status = timed_list_run(timed, &us);
    if (!status)
        status = timed_list_run(timed, &us);
    *ops = timing_batch_ops(timed->profiler->count, us);
    return status;
}

static enum qmat_status compare_result(const struct timed_list *timed,
                                       const struct reference *reference,
                                       struct measurement *measurement)
{
    const struct problem *problem = timed->problem;
    float *y = must_alloc(shape_elements(problem->dst_shape), sizeof *y);
    enum qmat_status status = guarded_read(&timed->operands.dst, y, &measurement->intact);
    measurement->plugin = qmat_list_get_plugin(timed->list);
    measurement->deviation = reference_compare(reference, y);
    measurement->correct = !status && measurement->intact &&
                           measurement->deviation.error <=
                               timed->profiler->op->error_bound(problem->w->type, timed->precision);
    free(y);
    return status;
}

char *measurement_failure(const struct measurement *measurement)
{
    if (!measurement->intact)
        return must_format("wrote outside the result");
    return deviation_text(&measurement->deviation);
}

enum qmat_status timed_list_verify(struct timed_list *timed, const struct reference *reference,
                                   struct measurement *measurement)
{
    double us = 0;
    *measurement = (struct measurement){0};
    enum qmat_status status = guarded_write(&timed->operands.dst, NULL);
    if (!status)
        status = timed_list_run(timed, &us);
    return status ? status : compare_result(timed, reference, measurement);
}

static enum qmat_status run_for_median(void *timed, double *op_us)
{
    return timed_list_run(timed, op_us);
}

static enum qmat_status measure(struct timed_list *timed, double warmup, double *op_us)
{
    size_t ops = 0;
    enum qmat_status status = timed_list_record(timed, 1);
    if (!status)
        status = calibrate(timed, &ops);
    if (!status)
        status = timed_list_record(timed, ops);
    if (!status)
        status = guarded_write(&timed->operands.dst, NULL);
    return status ? status : timing_median(run_for_median, timed, warmup, op_us);
}

enum qmat_status profiler_time(const struct profiler *profiler, const struct problem *problem,
                               const struct reference *reference, enum qmat_precision precision,
                               double warmup, struct measurement *measurement)
{
    struct timed_list *timed = NULL;
    *measurement = (struct measurement){0};
    enum qmat_status status = timed_list_create(profiler, problem, precision, &timed);
    if (!status)
        status = measure(timed, warmup, &measurement->us);
    if (!status)
        status = compare_result(timed, reference, measurement);
    timed_list_free(timed);
    return status;
}

enum qmat_status profiler_verify(const struct profiler *profiler, const struct problem *problem,
                                 const struct reference *reference, enum qmat_precision precision,
                                 struct measurement *measurement)
{
    struct timed_list *timed = NULL;
    *measurement = (struct measurement){0};
    enum qmat_status status = timed_list_create(profiler, problem, precision, &timed);
    if (!status)
        status = timed_list_record(timed, 1);
    if (!status)
        status = timed_list_verify(timed, reference, measurement);
    timed_list_free(timed);
    return status;
}
