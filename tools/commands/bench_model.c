/* qmat bench MODEL.gguf: the model's products and attention, for each batch size. */
#include "bench_rows.h"
#include "tools/cli/model_workload.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Of the rows of one batch size, on one host at one precision. */
struct total {
    double us;    /* NaN if a row has no time */
    char *plugin; /* of the first row */
};

static void note_tuning(void *data, const struct qmat_tuning_entry *op)
{
    struct row_result *result = data;
    free(result->plugin);
    free(result->tuned);
    result->plugin = must_format("%s", op->plugin);
    result->tuned = must_format("%s", op->settings);
}

static void measure(const struct bench *bench, void *subject, enum qmat_precision precision,
                    struct row_result *result)
{
    (void) precision; /* the op was made for it */
    struct timed_op *op = subject;
    struct verdict verdict;
    result->plugin = must_format("%s", timed_op_costs(op)->plugin);
    qmat_device_watch_ops(bench->host->device, note_tuning, result);
    result->status = timed_op_time(op, bench->warmup, &result->us, &verdict);
    qmat_device_watch_ops(bench->host->device, NULL, NULL);
    result->error = verdict.error;
    result->note = verdict.failure;
}

static void time_op(struct bench *bench, const struct model_op *it, enum qmat_precision precision,
                    struct total *total)
{
    progress("preparing %s at n=%" PRIu64, it->layer, it->spec.size.n);
    qmat_device *device = bench->host->device;
    /* Uploading runs the known-answer checks, so first clear a sweep's last line. */
    (void) qmat_device_set(device, "");
    struct timed_op *op = NULL;
    const enum qmat_status status =
        timed_op_create(device, &it->spec, &(struct timed_op_params){.precision = precision}, &op);
    if (status) {
        bench_fail(bench, it->layer, status);
        total->us = NAN;
    } else {
        const struct timed_op_costs *costs = timed_op_costs(op);
        const struct bench_problem shared = {it->spec.op,  it->spec.size, costs->flops,
                                             costs->bytes, it->shape,     it->layer,
                                             it->count,    measure,       op};
        total->us += bench_time_rows(bench, &shared, precision) * (double) it->count;
        if (!total->plugin)
            total->plugin = must_format("%s", costs->plugin);
    }
    timed_op_free(op);
}

/* The plugins take turns on each op, so that their rows are close together. */
static void time_batch(struct bench *bench, const struct model_workload *workload,
                       const struct model_ops *batch)
{
    const struct list *precisions = &bench->precisions;
    const size_t count = bench->host_count * precisions->count;
    struct total *totals = must_alloc(count, sizeof *totals);
    for (size_t i = 0; i < batch->count * count && !bench->device_lost; i++) {
        bench->host = &bench->hosts[i % count / precisions->count];
        time_op(bench, &batch->at[i / count],
                (enum qmat_precision) precisions->at[i % precisions->count], &totals[i % count]);
    }
    const bool has_totals =
        bench->table.format == TABLE_TEXT && !workload->has_several_kv && !bench->device_lost;
    for (size_t i = 0; i < count; i++) {
        if (has_totals && totals[i].us > 0)
            say("Total at n=%" PRIu64 ", precision %s, on %s: %.2f us", batch->at->spec.size.n,
                precision_name((enum qmat_precision) precisions->at[i % precisions->count]),
                totals[i].plugin, totals[i].us);
        free(totals[i].plugin);
    }
    free(totals);
}

void bench_model(struct bench *bench, const struct arguments *arguments, const struct model *model)
{
    struct model_workload workload;
    bench->failed =
        !model_workload_read(arguments, model, bench->hosts, bench->host_count, &workload);
    if (!bench->failed)
        bench_start(bench);
    for (size_t i = 0; i < workload.count && !bench->device_lost; i++)
        time_batch(bench, &workload, &workload.batches[i]);
    model_workload_free(&workload);
}
