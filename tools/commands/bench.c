/* qmat bench: one timed row for each type, shape, plugin, precision and line of settings. */
#include "core/common/names.h"
#include "tools/cli/host.h"
#include "tools/cli/table.h"
#include "tools/cli/text.h"
#include "tools/cli/workload.h"
#include "tools/files/sweep.h"
#include "tools/harness/profiler.h"
#include "tools/harness/util.h"
#include "tools/ops/fused/fused.h"
#include "tools/ops/nodes/node_profiler.h"
#include "tools/ops/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum column {
    OP,
    PLUGIN,
    PRECISION,
    TYPE,
    M,
    N,
    K,
    US,
    GBPS,
    TFLOPS,
    ERROR,
    SETTINGS,
    NOTE,
    SHAPE,
    COLUMNS
};

static const struct table_column columns[COLUMNS] = {
    {"op", false},   {"plugin", false},   {"precision", false}, {"type", false},  {"m", true},
    {"n", true},     {"k", true},         {"us", true},         {"GB/s", true},   {"TFLOP/s", true},
    {"error", true}, {"settings", false}, {"note", false},      {"shape", false},
};

struct bench {
    struct host *hosts; /* one for each name in --plugin */
    size_t host_count;
    const struct host *host; /* the one that is being timed */
    struct table table;
    struct workload workload;
    struct list precisions;
    double warmup;
    bool has_nodes;     /* or fused products; their rows have the column SHAPE */
    struct sweep sweep; /* empty without --sweep */
    bool failed, device_lost;
};

/* What the rows of one type, shape and batch size share. */
struct bench_problem {
    struct problem_size size;
    double flops, bytes;
    const char *shape;
    /* Of a product: */
    const struct profiler *profiler;
    const struct problem *problem;
    const struct reference *reference;
    /* Of a node: */
    struct node_profiler *node_profiler;
    const struct node_problem *node_problem;
    /* Of a fused product: */
    struct fused_device *fused;
};

struct row_result {
    enum qmat_status status;
    double us, error;
    char *plugin; /* or NULL */
    char *note;   /* why the row has no time, or NULL */
};

static void print_row(const struct bench *bench, const char *const cell[COLUMNS])
{
    char *shape = bench->has_nodes ? must_format("  %s", cell[SHAPE]) : NULL;
    char *sweep = bench->sweep.count ? must_format("  %s  %s", cell[SETTINGS], cell[NOTE]) : NULL;
    say("%-13s %-22s %-9s %-7s %6s %5s %6s %10s %7s %8s %8s%s%s", cell[OP], cell[PLUGIN],
        cell[PRECISION], cell[TYPE], cell[M], cell[N], cell[K], cell[US], cell[GBPS], cell[TFLOPS],
        cell[ERROR], shape ? shape : "", sweep ? sweep : "");
    free(sweep);
    free(shape);
}

static void print_result(const struct bench *bench, const struct bench_problem *shared,
                         enum qmat_precision precision, const char *settings,
                         const struct row_result *result)
{
    char numbers[COLUMNS][32] = {0};
    const size_t size = sizeof numbers[0];
    snprintf(numbers[M], size, "%" PRIu64, shared->size.m);
    snprintf(numbers[N], size, "%" PRIu64, shared->size.n);
    snprintf(numbers[K], size, "%" PRIu64, shared->size.k);
    if (!result->status)
        snprintf(numbers[ERROR], size, "%.1e", result->error);
    if (!result->note) {
        snprintf(numbers[US], size, "%.2f", result->us);
        snprintf(numbers[GBPS], size, "%.1f", shared->bytes / result->us / 1e3);
        snprintf(numbers[TFLOPS], size, "%.4g", shared->flops / result->us / 1e6);
    }

    const char *cell[COLUMNS];
    for (int column = 0; column < COLUMNS; column++)
        cell[column] = numbers[column];
    cell[OP] = bench->workload.op->name;
    cell[PLUGIN] = result->plugin ? result->plugin : "none";
    cell[PRECISION] = precision_name(precision);
    cell[TYPE] = qmat_type_get(shared->size.type)->name;
    cell[SETTINGS] = settings;
    cell[NOTE] = result->note ? result->note : "";
    cell[SHAPE] = shared->shape ? shared->shape : "";
    if (bench->table.format == TABLE_TEXT)
        print_row(bench, cell);
    else
        table_add(&bench->table, cell, bench->host->info);
}

static void time_product(const struct bench *bench, const struct bench_problem *shared,
                         enum qmat_precision precision, struct row_result *result)
{
    struct measurement measurement;
    result->status = profiler_time(shared->profiler, shared->problem, shared->reference, precision,
                                   bench->warmup, &measurement);
    result->us = measurement.us;
    result->error = measurement.deviation.error;
    if (!result->status && !measurement.correct)
        result->note = measurement_failure(&measurement);
}

static void time_node(const struct bench *bench, const struct bench_problem *shared,
                      enum qmat_precision precision, struct row_result *result)
{
    struct verdict verdict;
    result->plugin = node_serving_plugin(bench->host->device, shared->node_problem, precision);
    result->status =
        node_profiler_time(shared->node_profiler, precision, bench->warmup, &result->us, &verdict);
    result->error = verdict.error;
    result->note = verdict.failure;
}

static void time_fused(const struct bench *bench, const struct bench_problem *shared,
                       enum qmat_precision precision, struct row_result *result)
{
    struct fused_verdict verdict;
    result->plugin = must_format("%s", fused_device_plugin(shared->fused));
    result->status =
        fused_device_time(shared->fused, precision, bench->warmup, &result->us, &verdict);
    result->error = verdict.error;
    result->note = verdict.failure;
}

static void time_row(struct bench *bench, const struct bench_problem *shared,
                     enum qmat_precision precision, const char *settings)
{
    const char *type = qmat_type_get(shared->size.type)->name;
    progress("timing %s at n=%" PRIu64 " %s", type, shared->size.n, settings);
    struct row_result result = {.status = qmat_device_set(bench->host->device, settings)};
    if (shared->profiler)
        result.plugin = must_format("%s", profiler_plugin(shared->profiler));
    if (!result.status && shared->fused)
        time_fused(bench, shared, precision, &result);
    else if (!result.status)
        (shared->profiler ? time_product : time_node)(bench, shared, precision, &result);
    if (result.status)
        result.note = must_format("%s", qmat_last_error());
    print_result(bench, shared, precision, settings, &result);

    /* A sweep is expected to try some settings that a device cannot take. */
    if (result.note && !(bench->sweep.count && result.status == QMAT_UNSUPPORTED)) {
        complain("%s at n=%" PRIu64 ", precision %s: %s", type, shared->size.n,
                 precision_name(precision), result.note);
        bench->failed = true;
    }
    bench->device_lost = result.status == QMAT_DEVICE_LOST;
    free(result.note);
    free(result.plugin);
}

static void time_rows(struct bench *bench, const struct bench_problem *shared)
{
    for (size_t i = 0; i < bench->precisions.count; i++) {
        enum qmat_precision precision = (enum qmat_precision) bench->precisions.at[i];
        for (size_t line = 0; line < MAX(bench->sweep.count, 1) && !bench->device_lost; line++)
            time_row(bench, shared, precision, bench->sweep.count ? bench->sweep.lines[line] : "");
    }
}

static void fail_to_prepare(struct bench *bench, enum qmat_type type, enum qmat_status status)
{
    complain("%s: %s", qmat_type_get(type)->name, qmat_last_error());
    bench->failed = true;
    bench->device_lost = status == QMAT_DEVICE_LOST;
}

static void time_batch_size(struct bench *bench, const struct profiler *profiler,
                            const struct matrices *w, struct problem_size size)
{
    const struct op *op = bench->workload.op;
    struct problem problem = op->make_problem(w, &size);
    struct reference *reference = op->reference(&problem, REFERENCE_DEFAULT);
    const struct bench_problem shared = {
        .size = size,
        .flops = op->flops(&problem),
        .bytes = (double) op->bytes(&problem),
        .profiler = profiler,
        .problem = &problem,
        .reference = reference,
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
    struct bench_problem shared = {
        .size = {.type = type, .m = problem.size.kv, .k = problem.size.d, .n = n},
        .flops = node_flops(&problem),
        .bytes = (double) node_bytes(&problem),
        .shape = text,
        .node_problem = &problem,
    };
    enum qmat_status status =
        node_profiler_create(bench->host->device, &reference, &shared.node_profiler);
    if (status)
        fail_to_prepare(bench, type, status);
    else
        time_rows(bench, &shared);
    node_profiler_free(shared.node_profiler);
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
    struct bench_problem shared = {.size = {.type = type, .m = shape.m, .k = shape.k, .n = n}};
    const struct fused_case spec = fused_workload_case(shape, &shared.shape);
    struct fused_problem problem = fused_problem_make(&spec, type, n);
    struct fused_reference reference = fused_reference_make(&problem, REFERENCE_DEFAULT);
    shared.flops = fused_flops(&problem);
    shared.bytes = (double) fused_weight_bytes(&problem);
    const size_t copies = timing_copies(bench->host->info, fused_weight_bytes(&problem));
    (void) qmat_device_set(bench->host->device, ""); /* as in time_shape() */
    const enum qmat_status status = fused_device_create(bench->host->device, &reference,
                                                        strictest_of(bench), copies, &shared.fused);
    if (status)
        fail_to_prepare(bench, type, status);
    else
        time_rows(bench, &shared);
    fused_device_free(shared.fused);
    fused_reference_free(&reference);
    fused_problem_free(&problem);
}

/* For nodes and fused products, whose operands are made anew for each batch size. */
static void time_each_size(struct bench *bench, enum qmat_type type, struct workload_shape shape)
{
    for (size_t i = 0; i < bench->workload.ns.count && !bench->device_lost; i++)
        (bench->workload.op->node ? time_node_size : time_fused_size)(
            bench, type, shape, (uint64_t) bench->workload.ns.at[i]);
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
        fail_to_prepare(bench, type, status);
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

static void print_heading(struct bench *bench)
{
    struct table *table = &bench->table;
    table->not_in_csv |= bench->sweep.count ? 0 : 1U << SETTINGS | 1U << NOTE;
    table->not_in_csv |= bench->has_nodes ? 0 : 1U << SHAPE;
    table_start(table);
    if (table->format != TABLE_TEXT)
        return;
    for (const struct host *host = bench->hosts; host < bench->hosts + bench->host_count; host++) {
        if (host == bench->hosts || strcmp(host->info->id, host[-1].info->id) != 0)
            say("%s: %s, driver %s", host->info->id, host->info->name, host->info->driver);
    }
    const char *names[COLUMNS];
    for (int column = 0; column < COLUMNS; column++)
        names[column] = columns[column].name;
    print_row(bench, names);
}

static void time_all(struct bench *bench, const struct arguments *arguments)
{
    const struct list ops = workload_ops(arguments, FOR_BENCH);
    for (size_t i = 0; i < ops.count; i++)
        bench->has_nodes |= !op_registry[ops.at[i]]->kind;
    print_heading(bench);
    /* The default sizes suit the slowest device. */
    enum qmat_device_kind kind = QMAT_DEVICE_DISCRETE;
    for (size_t i = 0; i < bench->host_count; i++)
        kind = MIN(kind, bench->hosts[i].info->kind);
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
        .table = {table_format(arguments), columns, .count = COLUMNS},
        .precisions = option_precisions(arguments, "default"),
        .warmup = option_warmup(arguments),
    };
    workload_check_usage(arguments, FOR_BENCH);
    const char *sweep = arguments->value[OPTION_SWEEP];
    bench.failed = !open_hosts(&bench, *arguments) ||
                   (sweep && !sweep_read(sweep, bench.hosts->device, &bench.sweep));
    if (!bench.failed)
        time_all(&bench, arguments);
    table_finish(&bench.table);
    sweep_free(&bench.sweep);
    for (size_t i = 0; i < bench.host_count; i++)
        host_close(&bench.hosts[i]);
    free(bench.hosts);
    return bench.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "",
    .summary = "Time the kernels, by type and shape",
    .options =
        TAKES(CSV) | TAKES(JSON) | PROBLEM_OPTIONS | NODE_OPTIONS | TAKES(WARMUP) | TAKES(SWEEP),
    .run = bench,
};
