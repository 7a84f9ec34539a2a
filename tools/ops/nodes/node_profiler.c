#include "node_profiler.h"

#include "tools/harness/timing.h"
#include "tools/harness/util.h"

#include <stdlib.h>

/* All ops of the list write the same result, so that each waits for the one before. */
struct node_profiler {
    const struct node_reference *reference;
    struct device_node *copies; /* the first owns the operands that they share */
    size_t count;
    qmat_list *list;
    enum qmat_precision precision; /* of the list */
};

static uint64_t bytes_of(const struct node_problem *problem, unsigned operands)
{
    uint64_t bytes = 0;
    for (unsigned i = 0; i < OPERANDS; i++)
        bytes += operands & OPERAND(i) ? host_tensor_bytes(&problem->operands[i]) : 0;
    return bytes;
}

double node_flops(const struct node_problem *problem)
{
    if (problem->op->flops)
        return problem->op->flops(problem);
    return (double) shape_elements(problem->operands[problem->op->scatters ? 0 : DST].shape);
}

uint64_t node_bytes(const struct node_problem *problem)
{
    return problem->op->bytes ? problem->op->bytes(problem) : bytes_of(problem, EVERY_OPERAND);
}

uint64_t node_resident_bytes(const struct node_problem *problem)
{
    return bytes_of(problem, problem->op->resident);
}

enum qmat_status node_profiler_create(qmat_device *device, const struct node_reference *reference,
                                      size_t copies, struct node_profiler **made)
{
    const struct node_problem *problem = reference->problem;
    const unsigned resident = problem->op->resident;
    const size_t usual =
        resident ? timing_copies(qmat_device_get_info(device), node_resident_bytes(problem)) : 1;
    const size_t count = copies ? copies : usual;
    struct node_profiler *profiler = *made = must_alloc(1, sizeof *profiler);
    profiler->reference = reference;
    profiler->copies = must_alloc(count, sizeof *profiler->copies);
    enum qmat_status status = device_node_create(device, problem, &profiler->copies[0]);
    for (profiler->count = 1; !status && profiler->count < count; profiler->count++) {
        struct device_node *copy = &profiler->copies[profiler->count];
        copy->problem = problem;
        for (unsigned i = 0; !status && i < OPERANDS; i++) {
            if (resident & OPERAND(i))
                status = device_node_upload(device, problem, i, &copy->operands[i]);
            else
                copy->operands[i] = profiler->copies[0].operands[i];
        }
    }
    return status ? status : qmat_list_create(device, &profiler->list);
}

void node_profiler_free(struct node_profiler *profiler)
{
    qmat_list_destroy(profiler->list);
    for (size_t copy = 1; copy < profiler->count; copy++) {
        for (unsigned i = 0; i < OPERANDS; i++) {
            if (profiler->reference->problem->op->resident & OPERAND(i))
                guarded_free(&profiler->copies[copy].operands[i]);
        }
    }
    device_node_free(&profiler->copies[0]);
    free(profiler->copies);
    free(profiler);
}

enum qmat_status node_profiler_record(struct node_profiler *profiler, qmat_list *list,
                                      enum qmat_precision precision, size_t ops)
{
    enum qmat_status status = qmat_list_reset(list);
    for (size_t op = 0, copy = 0; !status && op < ops; op++) {
        profiler->copies[copy].precision = precision;
        status =
            device_node_record(&profiler->copies[copy], list, profiler->reference->problem->size.n);
        copy = copy + 1 < profiler->count ? copy + 1 : 0;
    }
    return status;
}

enum qmat_status node_profiler_reset(const struct node_profiler *profiler)
{
    return device_node_reset(&profiler->copies[0]);
}

enum qmat_status node_profiler_judge(const struct node_profiler *profiler, struct verdict *verdict)
{
    struct node_results results = {0};
    const enum qmat_status status =
        device_node_verify(&profiler->copies[0], profiler->reference, &results, verdict);
    node_results_free(&results);
    return status;
}

static enum qmat_status record_timed(void *data, size_t ops)
{
    struct node_profiler *profiler = data;
    return node_profiler_record(profiler, profiler->list, profiler->precision, ops);
}

static enum qmat_status reset_timed(void *profiler)
{
    return node_profiler_reset(profiler);
}

enum qmat_status node_profiler_time(struct node_profiler *profiler, enum qmat_precision precision,
                                    double warmup, double *us, struct verdict *verdict)
{
    *verdict = (struct verdict){0};
    profiler->precision = precision;
    const struct batch_recorder recorder = {profiler->list, profiler->count, profiler, record_timed,
                                            reset_timed};
    const enum qmat_status status = timing_op(&recorder, warmup, us);
    return status ? status : node_profiler_judge(profiler, verdict);
}
