#include "bench_rows.h"

#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <math.h>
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
    COUNT, /* this and the rest are for models */
    LAYER,
    TUNED,
    COLUMNS
};

static const struct table_column columns[COLUMNS] = {
    {"op", false},    {"plugin", false}, {"precision", false}, {"type", false},
    {"m", true},      {"n", true},       {"k", true},          {"us", true},
    {"GB/s", true},   {"TFLOP/s", true}, {"error", true},      {"settings", false},
    {"note", false},  {"shape", false},  {"count", true},      {"layer", false},
    {"tuned", false},
};

static void print_row(const struct bench *bench, const char *const cell[COLUMNS])
{
    char *shape = NULL;
    if (bench->has_model)
        shape = must_format(" %5s  %-28s %s%s%s", cell[COUNT], cell[LAYER], cell[SHAPE],
                            *cell[TUNED] ? "  " : "", cell[TUNED]);
    else if (bench->has_nodes)
        shape = must_format("  %s", cell[SHAPE]);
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
    snprintf(numbers[COUNT], size, "%zu", shared->count);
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
    cell[OP] = shared->op->name;
    cell[PLUGIN] = result->plugin ? result->plugin : "none";
    cell[PRECISION] = precision_name(precision);
    cell[TYPE] = qmat_type_get(shared->size.type)->name;
    cell[SETTINGS] = settings;
    cell[NOTE] = result->note ? result->note : "";
    cell[SHAPE] = shared->shape ? shared->shape : "";
    cell[LAYER] = shared->layer ? shared->layer : "";
    cell[TUNED] = result->tuned ? result->tuned : "";
    if (bench->table.format == TABLE_TEXT)
        print_row(bench, cell);
    else
        table_add(&bench->table, cell, bench->host->info);
}

static double time_row(struct bench *bench, const struct bench_problem *shared,
                       enum qmat_precision precision, const char *settings)
{
    const char *subject = shared->layer ? shared->layer : qmat_type_get(shared->size.type)->name;
    progress("timing %s at n=%" PRIu64 " %s", subject, shared->size.n, settings);
    struct row_result result = {.status = qmat_device_set(bench->host->device, settings)};
    if (!result.status)
        shared->measure(bench, shared->subject, precision, &result);
    if (result.status)
        result.note = must_format("%s", qmat_last_error());
    print_result(bench, shared, precision, settings, &result);

    /* A sweep is expected to try some settings that a device cannot take. */
    if (result.note && !(bench->sweep.count && result.status == QMAT_UNSUPPORTED)) {
        complain("%s at n=%" PRIu64 ", precision %s: %s", subject, shared->size.n,
                 precision_name(precision), result.note);
        bench->failed = true;
    }
    bench->device_lost = result.status == QMAT_DEVICE_LOST;
    const double us = result.note ? NAN : result.us;
    free(result.note);
    free(result.plugin);
    free(result.tuned);
    return us;
}

double bench_time_rows(struct bench *bench, const struct bench_problem *shared,
                       enum qmat_precision precision)
{
    if (!bench->sweep.count && !bench->device_lost)
        return time_row(bench, shared, precision, "");
    for (size_t line = 0; line < bench->sweep.count && !bench->device_lost; line++)
        time_row(bench, shared, precision, bench->sweep.lines[line]);
    return NAN;
}

void bench_fail(struct bench *bench, const char *subject, enum qmat_status status)
{
    complain("%s: %s", subject, qmat_last_error());
    bench->failed = true;
    bench->device_lost = status == QMAT_DEVICE_LOST;
}

enum qmat_device_kind bench_slowest_kind(const struct bench *bench)
{
    enum qmat_device_kind kind = QMAT_DEVICE_DISCRETE;
    for (size_t i = 0; i < bench->host_count; i++)
        kind = MIN(kind, bench->hosts[i].info->kind);
    return kind;
}

void bench_start(struct bench *bench)
{
    struct table *table = &bench->table;
    table->columns = columns;
    table->count = bench->has_model ? COLUMNS : COUNT;
    table->not_in_csv |= bench->sweep.count ? 0 : 1U << SETTINGS | 1U << NOTE;
    table->not_in_csv |= bench->has_nodes || bench->has_model ? 0 : 1U << SHAPE;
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
