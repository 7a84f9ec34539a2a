/* qmat bench: one timed row for each type, shape, plugin, precision and line of settings. */
#include "bench_rows.h"
#include "core/common/names.h"
#include "tools/cli/model_workload.h"
#include "tools/cli/text.h"
#include "tools/cli/workload.h"
#include "tools/harness/profiler.h"
#include "tools/harness/util.h"
#include "tools/ops/experts/experts.h"
#include "tools/ops/nodes/node_profiler.h"
#include "tools/ops/registry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct product_subject {
    const struct profiler *profiler;
    const struct problem *problem;
    const struct reference *reference;
};

struct node_subject {
    struct node_profiler *profiler;
    const struct node_problem *problem;
};

static void time_product(const struct bench *bench, void *subject, enum qmat_precision precision,
                         struct row_result *result)
{
    const struct product_subject *product = subject;
    struct measurement measurement;
    result->status = profiler_time(product->profiler, product->problem, product->reference,
                                   precision, bench->warmup, &measurement);
    result->plugin = must_format("%s", measurement.plugin ? measurement.plugin
                                                          : profiler_plugin(product->profiler));
    result->us = measurement.us;
    result->error = measurement.deviation.error;
    if (!result->status && !measurement.correct)
        result->note = measurement_failure(&measurement);
}

static void time_node(const struct bench *bench, void *subject, enum qmat_precision precision,
                      struct row_result *result)
{
    const struct node_subject *node = subject;
    struct verdict verdict;
    result->plugin = node_serving_plugin(bench->host->device, node->problem, precision);
    result->status =
        node_profiler_time(node->profiler, precision, bench->warmup, &result->us, &verdict);
    result->error = verdict.error;
    result->note = verdict.failure;
}

static void time_fused(const struct bench *bench, void *fused, enum qmat_precision precision,
                       struct row_result *result)
{
    struct fused_verdict verdict;
    result->status = fused_device_time(fused, precision, bench->warmup, &result->us, &verdict);
    result->plugin = must_format("%s", fused_device_plugin(fused));
    result->error = verdict.error;
    result->note = verdict.failure;
}

static void time_experts(const struct bench *bench, void *experts, enum qmat_precision precision,
                         struct row_result *result)
{
    struct fused_verdict verdict;
    result->status = experts_device_time(experts, precision, bench->warmup, &result->us, &verdict);
    result->plugin = must_format("%s", experts_device_plugin(experts));
    result->error = verdict.error;
    result->note = verdict.failure;
}

static void time_rows(struct bench *bench, const struct bench_problem *shared)
{
    for (size_t i = 0; i < bench->precisions.count; i++)
        bench_time_rows(bench, shared, (enum qmat_precision) bench->precisions.at[i]);
}

static void time_batch_size(struct bench *bench, const struct profiler *profiler,
                            const struct matrices *w, struct problem_size size)
{
    const struct op *op = bench->workload.op;
    struct problem problem = op->make_problem(w, &size);
    struct reference *reference = op->reference(&problem, REFERENCE_DEFAULT);
    const struct bench_problem shared = {
        .op = op,
        .size = size,
        .flops = op->flops(&problem),
        .bytes = (double) op->bytes(&problem),
        .measure = time_product,
        .subject = &(struct product_subject){profiler, &problem, reference},
    };
    time_rows(bench, &shared);
    reference_free(reference);
    problem_free(&problem);
}

static void time_node_size(struct bench *bench, enum qmat_type type, struct workload_shape shape,
                           uint64_t n)
{
    const struct workload *workload = &bench->workload;
    progress("preparing %s at n=%" PRIu64, workload->op->name, n);
    const struct node_case spec = node_workload_case(workload, shape);
    const struct node_size size = {type, .d = shape.k, .n = n, .kv = shape.m, .heads = shape.heads};
    struct node_problem problem = node_problem_make(workload->op->node, &spec, size);
    struct node_reference reference = node_reference_make(&problem, REFERENCE_DEFAULT);
    char *text = node_workload_text(workload, shape);
    struct node_subject node = {.problem = &problem};
    const struct bench_problem shared = {
        .op = workload->op,
        .size = {.type = type, .m = problem.size.kv, .k = problem.size.d, .n = n},
        .flops = node_flops(&problem),
        .bytes = (double) node_bytes(&problem),
        .shape = text,
        .measure = time_node,
        .subject = &node,
    };
    enum qmat_status status =
        node_profiler_create(bench->host->device, &reference, 0, &node.profiler);
    if (status)
        bench_fail(bench, qmat_type_get(type)->name, status);
    else
        time_rows(bench, &shared);
    node_profiler_free(node.profiler);
    free(text);
    node_reference_free(&reference);
    node_problem_free(&problem);
}

static enum qmat_precision strictest_of(const struct bench *bench)
{
    enum qmat_precision strictest = QMAT_PRECISION_FAST;
    for (size_t i = 0; i < bench->precisions.count; i++)
        strictest = MAX(strictest, (enum qmat_precision) bench->precisions.at[i]);
    return strictest;
}

static void time_fused_size(struct bench *bench, enum qmat_type type, struct workload_shape shape,
                            uint64_t n)
{
    progress("preparing %s at n=%" PRIu64, bench->workload.op->name, n);
    struct bench_problem shared = {.op = bench->workload.op,
                                   .size = {.type = type, .m = shape.m, .k = shape.k, .n = n},
                                   .measure = time_fused};
    const struct fused_case spec = fused_workload_case(shape, &shared.shape);
    struct fused_problem problem = fused_problem_make(&spec, type, n);
    struct fused_reference reference = fused_reference_make(&problem, REFERENCE_DEFAULT);
    shared.flops = fused_flops(&problem);
    shared.bytes = (double) fused_weight_bytes(&problem);
    const size_t copies = timing_copies(bench->host->info, fused_weight_bytes(&problem));
    (void) qmat_device_set(bench->host->device, ""); /* as in time_shape() */
    struct fused_device *fused = NULL;
    const enum qmat_status status =
        fused_device_create(bench->host->device, &reference, strictest_of(bench), copies, &fused);
    shared.subject = fused;
    if (status)
        bench_fail(bench, qmat_type_get(type)->name, status);
    else
        time_rows(bench, &shared);
    fused_device_free(fused);
    fused_reference_free(&reference);
    fused_problem_free(&problem);
}

static void time_experts_size(struct bench *bench, enum qmat_type type, struct workload_shape shape,
                              uint64_t n)
{
    progress("preparing %s at n=%" PRIu64, bench->workload.op->name, n);
    const struct experts_case spec = experts_workload_case(&bench->workload, shape);
    struct experts_problem problem = experts_problem_make(&spec, type, n, REFERENCE_DEFAULT);
    char *text = must_format("%" PRIu64 " of %" PRIu64 " experts", spec.used, spec.experts);
    const uint64_t bytes = experts_weight_bytes(&problem);
    (void) qmat_device_set(bench->host->device, ""); /* as in time_shape() */
    struct experts_device *experts = NULL;
    const enum qmat_status status =
        experts_device_create(bench->host->device, &problem, strictest_of(bench),
                              timing_copies(bench->host->info, bytes), &experts);
    const struct bench_problem shared = {.op = bench->workload.op,
                                         .size = {.type = type, .m = shape.m, .k = shape.k, .n = n},
                                         .flops = experts_flops(&problem),
                                         .bytes = (double) bytes,
                                         .shape = text,
                                         .measure = time_experts,
                                         .subject = experts};
    if (status)
        bench_fail(bench, qmat_type_get(type)->name, status);
    else
        time_rows(bench, &shared);
    experts_device_free(experts);
    experts_problem_free(&problem);
    free(text);
}

/* For nodes and fused ops, whose operands are made anew for each batch size. */
static void time_each_size(struct bench *bench, enum qmat_type type, struct workload_shape shape)
{
    const struct op *op = bench->workload.op;
    for (size_t i = 0; i < bench->workload.ns.count && !bench->device_lost; i++)
        (op->node ? time_node_size
         : op == &experts_op
             ? time_experts_size
             : time_fused_size)(bench, type, shape, (uint64_t) bench->workload.ns.at[i]);
}

static void time_shape(struct bench *bench, enum qmat_type type, struct workload_shape shape)
{
    const struct workload *workload = &bench->workload;
    const char *name = qmat_type_get(type)->name;
    progress("preparing %s, %" PRIu64 " x %" PRIu64, name, shape.m, shape.k);
    struct problem_size size = workload_size(workload, type, shape);
    struct matrices w = weights_generate(workload->op, &size, type);
    struct profiler_params params = {.op = workload->op, .strictest = strictest_of(bench)};

    /* Uploading runs the known-answer checks, so first clear the settings of a sweep's last line.
     */
    struct profiler *profiler = NULL;
    enum qmat_status status = qmat_device_set(bench->host->device, "");
    if (!status)
        status = profiler_create(bench->host->device, &w, &params, &profiler);
    if (status)
        bench_fail(bench, qmat_type_get(type)->name, status);
    for (size_t i = 0; profiler && i < workload->ns.count && !bench->device_lost; i++) {
        size.n = (uint64_t) workload->ns.at[i];
        time_batch_size(bench, profiler, &w, size);
    }
    profiler_free(profiler);
    free((void *) w.blocks);
}

/* The plugins take turns on each shape, so that their rows are close together. */
static void time_on_each_host(struct bench *bench, enum qmat_type type, struct workload_shape shape)
{
    for (size_t i = 0; i < bench->host_count && !bench->device_lost; i++) {
        bench->host = &bench->hosts[i];
        (bench->workload.op->kind ? time_shape : time_each_size)(bench, type, shape);
    }
}

static void time_workload(struct bench *bench)
{
    const struct workload *workload = &bench->workload;
    for (size_t type = 0; type < workload->types.count; type++) {
        for (size_t i = 0; i < workload->shape_count; i++)
            time_on_each_host(bench, (enum qmat_type) workload->types.at[type],
                              workload->shapes[i]);
    }
}

static void time_all(struct bench *bench, const struct arguments *arguments)
{
    const struct list ops = workload_ops(arguments, FOR_BENCH);
    for (size_t i = 0; i < ops.count; i++)
        bench->has_nodes |= !op_registry[ops.at[i]]->kind;
    bench_start(bench);
    const enum qmat_device_kind kind = bench_slowest_kind(bench);
    for (size_t i = 0; i < ops.count; i++) {
        bench->workload = workload_read_op(arguments, op_registry[ops.at[i]], FOR_BENCH, kind);
        time_workload(bench);
        workload_free(&bench->workload);
    }
}

static bool open_hosts(struct bench *bench, struct arguments arguments)
{
    const char *given = arguments.value[OPTION_PLUGIN];
    char *names = given ? must_format("%s", given) : NULL;
    char *rest = names;
    bool opened = true;
    do {
        const char *name = arguments.value[OPTION_PLUGIN] = strsep(&rest, ",");
        if (given && strchr(given, ',') && is_blank(name))
            usage_error("--plugin has an empty name in '%s'", given);
        bench->hosts = must_grow(bench->hosts, bench->host_count, sizeof *bench->hosts);
        opened = host_open(&arguments, &bench->hosts[bench->host_count]);
        bench->host_count += opened;
    } while (opened && rest);
    free(names);
    return opened;
}

static int bench(const struct arguments *arguments)
{
    struct bench bench = {
        .table.format = table_format(arguments),
        .has_model = arguments->operand_count > 0,
        .precisions = option_precisions(arguments, "default"),
        .warmup = option_warmup(arguments),
    };
    if (bench.has_model)
        model_workload_check_usage(arguments);
    else
        workload_check_usage(arguments, FOR_BENCH);
    struct model model = {0};
    const char *sweep = arguments->value[OPTION_SWEEP];
    bench.failed = (bench.has_model && !model_open(arguments->operands[0], &model)) ||
                   !open_hosts(&bench, *arguments) ||
                   (sweep && !sweep_read(sweep, bench.hosts->device, &bench.sweep));
    if (!bench.failed && bench.has_model)
        bench_model(&bench, arguments, &model);
    else if (!bench.failed)
        time_all(&bench, arguments);
    table_finish(&bench.table);
    sweep_free(&bench.sweep);
    for (size_t i = 0; i < bench.host_count; i++)
        host_close(&bench.hosts[i]);
    free(bench.hosts);
    model_free(&model);
    return bench.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "[MODEL.gguf]",
    .summary = "Time the kernels, by type and shape, or on a model's own",
    .most_operands = 1,
    .options = TAKES(CSV) | TAKES(JSON) | PROBLEM_OPTIONS | NODE_OPTIONS | TAKES(CACHE_TYPE) |
               TAKES(WARMUP) | TAKES(SWEEP),
    .run = bench,
};
