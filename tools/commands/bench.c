/* qmat bench: one timed row for each type, shape, precision and line of settings. */
#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/cli/workload.h"
#include "tools/harness/profiler.h"
#include "tools/harness/util.h"

#include <errno.h>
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
    COLUMNS
};

static const char *const headings[COLUMNS] = {
    "op", "plugin", "precision", "type",  "m",        "n",    "k",
    "us", "GB/s",   "TFLOP/s",   "error", "settings", "note",
};

struct bench {
    struct host host;
    struct workload workload;
    struct list precisions;
    double warmup;
    bool csv;
    char **sweep; /* NULL without --sweep */
    size_t sweep_count;
    bool failed, device_lost;
};

/* What the rows of one type, shape and batch size share. */
struct bench_problem {
    const struct profiler *profiler;
    struct problem_size size;
    struct problem problem;
    struct reference *reference;
};

static void print_row(const struct bench *bench, const char *const cell[COLUMNS])
{
    if (bench->csv) {
        say_csv(cell, bench->sweep ? COLUMNS : SETTINGS);
        return;
    }
    char *sweep = bench->sweep ? must_format("  %s  %s", cell[SETTINGS], cell[NOTE]) : NULL;
    say("%-13s %-22s %-9s %-7s %6s %5s %6s %10s %7s %8s %8s%s", cell[OP], cell[PLUGIN],
        cell[PRECISION], cell[TYPE], cell[M], cell[N], cell[K], cell[US], cell[GBPS], cell[TFLOPS],
        cell[ERROR], sweep ? sweep : "");
    free(sweep);
}

/* `measurement` is NULL if the op did not run. */
static void print_result(const struct bench *bench, const struct bench_problem *shared,
                         enum qmat_precision precision, const char *settings,
                         const struct measurement *measurement, const char *note)
{
    const struct op *op = bench->workload.op;
    const struct problem *problem = &shared->problem;
    char numbers[COLUMNS][32] = {0};
    const size_t size = sizeof numbers[0];
    snprintf(numbers[M], size, "%" PRIu64, shared->size.m);
    snprintf(numbers[N], size, "%" PRIu64, shared->size.n);
    snprintf(numbers[K], size, "%" PRIu64, shared->size.k);
    if (measurement)
        snprintf(numbers[ERROR], size, "%.1e", measurement->deviation.error);
    if (measurement && measurement->correct) {
        double us = measurement->us;
        snprintf(numbers[US], size, "%.2f", us);
        snprintf(numbers[GBPS], size, "%.1f", (double) op->bytes(problem) / us / 1e3);
        snprintf(numbers[TFLOPS], size, "%.4g", op->flops(problem) / us / 1e6);
    }

    const char *cell[COLUMNS];
    for (int column = 0; column < COLUMNS; column++)
        cell[column] = numbers[column];
    cell[OP] = op->name;
    cell[PLUGIN] = profiler_plugin(shared->profiler);
    cell[PRECISION] = precision_name(precision);
    cell[TYPE] = qmat_type_get(shared->size.type)->name;
    cell[SETTINGS] = settings;
    cell[NOTE] = note ? note : "";
    print_row(bench, cell);
}

static void time_row(struct bench *bench, const struct bench_problem *shared,
                     enum qmat_precision precision, const char *settings)
{
    const char *type = qmat_type_get(shared->size.type)->name;
    progress("timing %s at n=%" PRIu64 " %s", type, shared->size.n, settings);
    struct measurement measurement = {0};
    enum qmat_status status = qmat_device_set(bench->host.device, settings);
    if (!status)
        status = profiler_time(shared->profiler, &shared->problem, shared->reference, precision,
                               bench->warmup, &measurement);
    char *note = NULL;
    if (status)
        note = must_format("%s", qmat_last_error());
    else if (!measurement.correct)
        note = measurement_failure(&measurement);
    print_result(bench, shared, precision, settings, status ? NULL : &measurement, note);

    /* A sweep is expected to try some settings that a device cannot take. */
    if (note && !(bench->sweep && status == QMAT_UNSUPPORTED)) {
        complain("%s at n=%" PRIu64 ", precision %s: %s", type, shared->size.n,
                 precision_name(precision), note);
        bench->failed = true;
    }
    bench->device_lost = status == QMAT_DEVICE_LOST;
    free(note);
}

static void time_batch_size(struct bench *bench, const struct profiler *profiler,
                            const struct matrices *w, struct problem_size size)
{
    const struct op *op = bench->workload.op;
    struct bench_problem shared = {
        .profiler = profiler,
        .size = size,
        .problem = op->make_problem(w, &size),
    };
    shared.reference = op->reference(&shared.problem, REFERENCE_DEFAULT);
    for (size_t i = 0; i < bench->precisions.count; i++) {
        enum qmat_precision precision = (enum qmat_precision) bench->precisions.at[i];
        for (size_t line = 0; line < MAX(bench->sweep_count, 1) && !bench->device_lost; line++)
            time_row(bench, &shared, precision, bench->sweep ? bench->sweep[line] : "");
    }
    reference_free(shared.reference);
    problem_free(&shared.problem);
}

static void time_shape(struct bench *bench, enum qmat_type type, struct workload_shape shape)
{
    const struct workload *workload = &bench->workload;
    const char *name = qmat_type_get(type)->name;
    progress("preparing %s, %" PRIu64 " x %" PRIu64, name, shape.m, shape.k);
    struct problem_size size = workload_size(workload, type, shape);
    struct matrices w = weights_generate(workload->op, &size, type);
    struct profiler_params params = {.op = workload->op, .strictest = QMAT_PRECISION_FAST};
    for (size_t i = 0; i < bench->precisions.count; i++)
        params.strictest = MAX(params.strictest, (enum qmat_precision) bench->precisions.at[i]);

    /* Uploading runs the known-answer checks, so first clear the settings of a sweep's last line.
     */
    struct profiler *profiler = NULL;
    enum qmat_status status = qmat_device_set(bench->host.device, "");
    if (!status)
        status = profiler_create(bench->host.device, &w, &params, &profiler);
    if (status) {
        complain("%s: %s", name, qmat_last_error());
        bench->failed = true;
        bench->device_lost = status == QMAT_DEVICE_LOST;
    }
    for (size_t i = 0; profiler && i < workload->ns.count && !bench->device_lost; i++) {
        size.n = (uint64_t) workload->ns.at[i];
        time_batch_size(bench, profiler, &w, size);
    }
    profiler_free(profiler);
    free((void *) w.blocks);
}

static void time_all(struct bench *bench)
{
    if (!bench->csv)
        say("%s: %s, driver %s", bench->host.info->id, bench->host.info->name,
            bench->host.info->driver);
    print_row(bench, headings);
    const struct workload *workload = &bench->workload;
    for (size_t type = 0; type < workload->types.count; type++) {
        for (size_t i = 0; i < workload->shape_count && !bench->device_lost; i++)
            time_shape(bench, (enum qmat_type) workload->types.at[type], workload->shapes[i]);
    }
}

/* Each line is tried as it is read, so that a mistake shows before anything is timed. */
static bool add_sweep_line(struct bench *bench, const char *line)
{
    const char *settings = strcmp(line, "-") == 0 ? "" : line;
    if (qmat_device_set(bench->host.device, settings) == QMAT_INVALID)
        return false;
    bench->sweep = (char **) must_grow((void *) bench->sweep, bench->sweep_count, sizeof(char *));
    bench->sweep[bench->sweep_count++] = must_format("%s", settings);
    return true;
}

static int read_sweep(struct bench *bench, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return complain("%s: %s", path, strerror(errno));
    int status = EXIT_SUCCESS;
    char *line = NULL;
    size_t capacity = 0;
    for (size_t number = 1; !status && getline(&line, &capacity, file) >= 0; number++) {
        char *text = line + strspn(line, " \t");
        size_t length = strcspn(text, "#\r\n");
        while (length && strchr(" \t", text[length - 1]))
            length--;
        text[length] = '\0';
        if (length && !add_sweep_line(bench, text))
            status = complain("%s, line %zu: %s", path, number, qmat_last_error());
    }
    if (!status && ferror(file))
        status = complain("%s: %s", path, strerror(errno));
    if (!status && !bench->sweep)
        status = complain("%s holds no settings", path);
    free(line);
    fclose(file);
    return status;
}

static int bench(const struct arguments *arguments)
{
    struct bench bench = {
        .precisions = option_precisions(arguments, "default"),
        .warmup = option_warmup(arguments),
        .csv = arguments->value[OPTION_CSV],
    };
    workload_check_usage(arguments, FOR_BENCH);
    if (!host_open(arguments, &bench.host))
        return EXIT_FAILURE;
    bench.workload = workload_read(arguments, FOR_BENCH, bench.host.info->kind);

    const char *sweep = arguments->value[OPTION_SWEEP];
    int status = sweep ? read_sweep(&bench, sweep) : EXIT_SUCCESS;
    if (!status)
        time_all(&bench);
    for (size_t line = 0; line < bench.sweep_count; line++)
        free(bench.sweep[line]);
    free((void *) bench.sweep);
    workload_free(&bench.workload);
    host_close(&bench.host);
    return bench.failed ? EXIT_FAILURE : status;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "",
    .summary = "Time the kernels, by type and shape",
    .options = TAKES(CSV) | PROBLEM_OPTIONS | TAKES(WARMUP) | TAKES(SWEEP),
    .run = bench,
};
