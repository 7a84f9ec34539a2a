/* qmat bench: one timed row for each type, shape, precision and line of settings. */
#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/harness/timing.h"
#include "tools/harness/util.h"
#include "tools/harness/work.h"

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
    struct work work;
    struct list precisions;
    double warmup;
    bool csv;
    char **sweep; /* NULL without --sweep */
    size_t sweep_count;
    bool failed, device_lost;
};

/* What the rows of one n share. */
struct workload {
    const struct rotation *rotation;
    uint64_t n;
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
static void print_result(const struct bench *bench, const struct workload *workload,
                         enum qmat_precision precision, const char *settings,
                         const struct measurement *measurement, const char *note)
{
    const struct problem *problem = &workload->problem;
    char numbers[COLUMNS][32] = {0};
    const size_t size = sizeof numbers[0];
    snprintf(numbers[M], size, "%" PRIu64, problem->w->shape[1]);
    snprintf(numbers[N], size, "%" PRIu64, workload->n);
    snprintf(numbers[K], size, "%" PRIu64, problem->w->shape[0]);
    if (measurement)
        snprintf(numbers[ERROR], size, "%.1e", measurement->deviation.error);
    if (measurement && measurement->right) {
        double us = measurement->us;
        snprintf(numbers[US], size, "%.2f", us);
        snprintf(numbers[GBPS], size, "%.1f", (double) problem_weight_bytes(problem) / us / 1e3);
        snprintf(numbers[TFLOPS], size, "%.4g", problem_flops(problem) / us / 1e6);
    }

    const char *cell[COLUMNS];
    for (int column = 0; column < COLUMNS; column++)
        cell[column] = numbers[column];
    cell[OP] = work_op_name(&bench->work);
    cell[PLUGIN] = rotation_plugin(workload->rotation);
    cell[PRECISION] = precision_name(precision);
    cell[TYPE] = qmat_type_get(problem->w->type)->name;
    cell[SETTINGS] = settings;
    cell[NOTE] = note ? note : "";
    print_row(bench, cell);
}

static void time_row(struct bench *bench, const struct workload *workload,
                     enum qmat_precision precision, const char *settings)
{
    const char *type = qmat_type_get(workload->problem.w->type)->name;
    progress("timing %s at n=%" PRIu64 " %s", type, workload->n, settings);
    struct measurement measurement = {0};
    enum qmat_status status = qmat_device_set(bench->host.device, settings);
    if (!status)
        status = rotation_time(workload->rotation, &workload->problem, workload->reference,
                               precision, bench->warmup, &measurement);
    char *note = NULL;
    if (status)
        note = must_format("%s", qmat_last_error());
    else if (!measurement.right)
        note = measurement_fault(&measurement);
    print_result(bench, workload, precision, settings, status ? NULL : &measurement, note);

    /* A sweep is expected to try some settings that a device cannot take. */
    if (note && !(bench->sweep && status == QMAT_UNSUPPORTED)) {
        complain("%s at n=%" PRIu64 ", precision %s: %s", type, workload->n,
                 precision_name(precision), note);
        bench->failed = true;
    }
    bench->device_lost = status == QMAT_DEVICE_LOST;
    free(note);
}

static void time_batch_size(struct bench *bench, const struct rotation *rotation,
                            const struct matrices *w, uint64_t n)
{
    struct workload workload = {
        .rotation = rotation,
        .n = n,
        .problem = work_problem(&bench->work, w, n),
    };
    workload.reference = reference_create(&workload.problem, REFERENCE_USUAL);
    for (size_t i = 0; i < bench->precisions.count; i++) {
        enum qmat_precision precision = (enum qmat_precision) bench->precisions.at[i];
        for (size_t line = 0; line < MAX(bench->sweep_count, 1) && !bench->device_lost; line++)
            time_row(bench, &workload, precision, bench->sweep ? bench->sweep[line] : "");
    }
    reference_free(workload.reference);
    problem_free(&workload.problem);
}

static void time_layer(struct bench *bench, enum qmat_type type, int64_t k, int64_t m)
{
    const char *name = qmat_type_get(type)->name;
    progress("preparing %s, %" PRId64 " x %" PRId64, name, m, k);
    struct matrices w = {type, {(uint64_t) k, (uint64_t) m, bench->work.matrices, 1}, NULL};
    void *blocks = matrices_generate(&w, type);
    struct rotation_params params = {.op = bench->work.op, .strictest = QMAT_PRECISION_FAST};
    for (size_t i = 0; i < bench->precisions.count; i++)
        params.strictest = MAX(params.strictest, (enum qmat_precision) bench->precisions.at[i]);

    /* Known-answer checks run now, and a sweep's last line must not steer them. */
    struct rotation *rotation = NULL;
    enum qmat_status status = qmat_device_set(bench->host.device, "");
    if (!status)
        status = rotation_create(bench->host.device, &w, &params, &rotation);
    if (status) {
        complain("%s: %s", name, qmat_last_error());
        bench->failed = true;
        bench->device_lost = status == QMAT_DEVICE_LOST;
    }
    for (size_t i = 0; rotation && i < bench->work.ns.count && !bench->device_lost; i++)
        time_batch_size(bench, rotation, &w, (uint64_t) bench->work.ns.at[i]);
    rotation_free(rotation);
    free(blocks);
}

static void time_all(struct bench *bench)
{
    if (!bench->csv)
        say("%s: %s, driver %s", bench->host.info->id, bench->host.info->name,
            bench->host.info->driver);
    print_row(bench, headings);
    for (size_t type = 0; type < bench->work.types.count; type++) {
        for (size_t k = 0; k < bench->work.ks.count; k++) {
            for (size_t m = 0; m < bench->work.ms.count && !bench->device_lost; m++)
                time_layer(bench, (enum qmat_type) bench->work.types.at[type], bench->work.ks.at[k],
                           bench->work.ms.at[m]);
        }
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

/* The defaults are a layer of an 8B model or one expert of a 30B one, and less on a processor. */
static void read_shapes(const struct arguments *arguments, bool slow, struct bench *bench)
{
    bool many = bench->work.matrices > 1 || bench->work.batch > 1;
    const char *m = slow ? "1024" : "4096";
    const char *k = slow || many ? "2048" : "14336";
    work_read_shapes(arguments, many ? "768" : m, k, slow ? "1,16,64" : "1,16,512", &bench->work);
}

static int bench(const struct arguments *arguments)
{
    struct bench bench = {
        .precisions = option_precisions(arguments, "default"),
        .warmup = option_warmup(arguments),
        .csv = arguments->value[OPTION_CSV],
        .work = work_read(arguments, "q4_0,q8_0,q4_K,q6_K"),
    };
    read_shapes(arguments, false, &bench); /* wrong usage is refused before a driver is touched */
    if (!host_open(arguments, &bench.host))
        return EXIT_FAILURE;
    read_shapes(arguments, host_is_slow(&bench.host), &bench);

    const char *sweep = arguments->value[OPTION_SWEEP];
    int status = sweep ? read_sweep(&bench, sweep) : EXIT_SUCCESS;
    if (!status)
        time_all(&bench);
    for (size_t line = 0; line < bench.sweep_count; line++)
        free(bench.sweep[line]);
    free((void *) bench.sweep);
    host_close(&bench.host);
    return bench.failed ? EXIT_FAILURE : status;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "",
    .summary = "Time the kernels, by type and shape",
    .options = TAKES(CSV) | WORK_OPTIONS | TAKES(WARMUP) | TAKES(SWEEP),
    .run = bench,
};
