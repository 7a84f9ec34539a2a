#include "check.h"

#include "core/common/names.h"
#include "tools/harness/util.h"

#include <stdlib.h>
#include <string.h>

/* A result with no offset of its own has this many elements of guard before it. */
#define FRONT_GUARD 64

void check_fail(struct check *check, const char *format, ...)
{
    check->failures =
        (char **) must_grow((void *) check->failures, check->failure_count, sizeof(char *));
    va_list arguments;
    va_start(arguments, format);
    check->failures[check->failure_count++] = must_vformat(format, arguments);
    va_end(arguments);
}

bool check_ok(struct check *check, enum qmat_status status)
{
    if (status)
        check_fail(check, "%s", qmat_last_error());
    check->device_lost |= status == QMAT_DEVICE_LOST;
    return !status;
}

void check_decline(struct check *check, const char *label)
{
    /* Failing a known answer takes an implementation out of service, and is no mere decline. */
    if (check->strict || strstr(qmat_last_error(), "known-answer"))
        check_fail(check, "%s: %s", label, qmat_last_error());
    if (!check->declined++)
        check->first_decline = must_format("%s: %s", label, qmat_last_error());
}

bool check_run(struct check *check, qmat_list *list)
{
    check_note_plugin(check, qmat_list_get_plugin(list));
    return check_ok(check, qmat_list_submit(list)) &&
           check_ok(check, qmat_list_wait(list, QMAT_FOREVER));
}

void check_note_plugin(struct check *check, const char *plugin)
{
    if (!plugin)
        return;
    check->reached_partial_plugin |=
        check->partial_plugin && name_is(check->partial_plugin, plugin);
    char *before = check->plugins;
    if (before && strstr(before, plugin))
        return;
    check->plugins = before ? must_format("%s, %s", before, plugin) : must_format("%s", plugin);
    free(before);
}

void check_note_selected_plugin(struct check *check, enum qmat_op_kind op)
{
    char *plugin = serving_plugin(check->device, check->type, op);
    check_note_plugin(check, plugin);
    free(plugin);
}

qmat_weights *check_upload(struct check *check, const struct matrices *w, enum qmat_op_kind op,
                           enum qmat_precision strictest)
{
    qmat_weights *weights = NULL;
    if (!check_ok(check, matrices_upload(check->device, w, op, strictest, &weights)))
        return NULL;
    check_note_plugin(check, qmat_weights_get_info(weights)->plugin);
    return weights;
}

void check_result(struct check *check, const struct op *op, const struct reference *reference,
                  enum qmat_precision precision, const float *y, const char *label)
{
    struct deviation deviation = reference_compare(reference, y);
    if (deviation.error <= op->error_bound(check->type, precision))
        return;
    char *text = deviation_text(&deviation);
    check_fail(check, "%s: %s", label, text);
    free(text);
}

/* A problem on the device, with the list that computes it. */
struct device_problem {
    const struct check_problem_params *params;
    struct device_weights weights;
    struct operands operands;
    qmat_list *list;
};

static bool upload(struct check *check, struct device_problem *run)
{
    const struct check_problem_params *params = run->params;
    const struct upload_params weights = {params->precision, params->w_at};
    if (!check_ok(check, device_weights_create(check->device, params->op, params->problem->w,
                                               &weights, &run->weights)))
        return false;
    if (run->weights.packed)
        check_note_plugin(check, qmat_weights_get_info(run->weights.packed)->plugin);
    else
        check_note_selected_plugin(check, params->op->kind);

    struct operand_placements at = params->at;
    at.dst.offset = at.dst.offset ? at.dst.offset : FRONT_GUARD;
    return check_ok(check, operands_create(check->device, params->problem, &at, &run->operands));
}

/* Records one op, on `count` tokens from `first`. */
static enum qmat_status record_op(const struct device_problem *run, uint64_t first, uint64_t count)
{
    const struct problem *problem = run->params->problem;
    struct op_args args = {
        .weights = &run->weights,
        .dst = guarded_slice(&run->operands.dst, problem->dst_token_dim, first, count),
        .precision = run->params->precision,
    };
    for (size_t i = 0; i < problem_source_count(problem); i++)
        args.src[i] = guarded_slice(&run->operands.src[i], problem->src[i].token_dim, first, count);
    return run->params->op->record(run->list, &args);
}

static enum qmat_status record_ops(struct check *check, struct device_problem *run)
{
    const struct problem *problem = run->params->problem;
    uint64_t tokens = problem->dst_shape[problem->dst_token_dim];
    uint64_t n = run->params->n;
    enum qmat_status status = qmat_list_create(check->device, &run->list);
    for (uint64_t first = 0; !status && first < tokens; first += n) {
        status = record_op(run, first, MIN(n, tokens - first));
        check_note_plugin(check, qmat_list_get_plugin(run->list));
    }
    return status;
}

static bool run_and_read(struct check *check, const struct device_problem *run, float *y)
{
    bool intact = false;
    bool ran = check_run(check, run->list) &&
               check_ok(check, guarded_read(&run->operands.dst, y, &intact));
    if (ran && !intact)
        check_fail(check, "%s: wrote outside the result", run->params->label);
    return ran;
}

static void run_again(struct check *check, const struct device_problem *run, const float *y)
{
    size_t bytes = shape_elements(run->params->problem->dst_shape) * sizeof *y;
    void *again = must_alloc(bytes, 1);
    if (check_ok(check, guarded_write(&run->operands.dst, NULL)) &&
        run_and_read(check, run, again) && memcmp(again, y, bytes) != 0)
        check_fail(check, "%s: a second run gave other bits", run->params->label);
    free(again);
}

bool check_problem(struct check *check, const struct check_problem_params *params, float *y)
{
    struct device_problem run = {.params = params};
    bool ran = upload(check, &run) && check_ok(check, record_ops(check, &run)) &&
               run_and_read(check, &run, y);
    if (ran)
        check_result(check, params->op, params->reference, params->precision, y, params->label);
    else
        check_fail(check, "%s: did not run", params->label);
    if (ran && params->twice)
        run_again(check, &run, y);
    qmat_list_destroy(run.list);
    device_weights_free(&run.weights);
    operands_free(&run.operands);
    return ran;
}
