#include "run_report.h"

#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum column {
    TENSOR,
    TENSORS,
    FAILED,
    TYPE,
    MATRICES,
    M,
    K,
    N,
    SINGLE_US,
    GBPS,
    BATCH_US,
    TFLOPS,
    ERROR,
    PLUGIN,
    PRECISION,
    NOTE,
    COLUMNS
};

static const struct table_column columns[COLUMNS] = {
    {"tensor", false},   {"count", true},   {"failed", true},     {"type", false},
    {"matrices", true},  {"m", true},       {"k", true},          {"n", true},
    {"single_us", true}, {"GB/s", true},    {"batch_us", true},   {"TFLOP/s", true},
    {"error", true},     {"plugin", false}, {"precision", false}, {"note", false},
};

static const char looked_up[] = "looked up, so not timed";

static double gbps(const struct run_costs *costs)
{
    return costs->bytes / costs->us[SINGLE] / 1e3;
}

static double tflops(const struct run_costs *costs)
{
    return costs->flops / costs->us[BATCH] / 1e6;
}

void run_report_start(struct run_report *report, const char *path, const struct model *model)
{
    report->table.columns = columns;
    report->table.count = COLUMNS;
    table_start(&report->table);
    if (report->table.format == TABLE_JSON)
        json_add_text(report->table.report, "model", path);
    if (report->table.format != TABLE_TEXT)
        return;
    say("Device: %s, %s, driver %s", report->device->id, report->device->name,
        report->device->driver);
    if (path)
        say("Model:  %s, %zu tensors", path, model->tensor_count);
    else
        say("Model:  generated, %d layers of width %" PRIu64
            "; for a real one: qmat run MODEL.gguf",
            MODEL_GENERATED_LAYERS, model->tensors->matrices.shape[0]);
    char *batch = must_format("us, n=%" PRIu64, report->batch);
    putchar('\n');
    say("%5s %-7s %-17s %9s %7s %10s %8s %8s  %-22s %s", "count", "type", "m x k", "us, n=1",
        "GB/s", batch, "TFLOP/s", "error", "plugin", "first tensor");
    free(batch);
}

/* A row with a note has no times, and one with no shape stands for tensors of any kind. */
static void add_to_table(const struct run_report *report, const struct run_row *row,
                         const char *note)
{
    char numbers[COLUMNS][32] = {0};
    const size_t size = sizeof numbers[0];
    snprintf(numbers[TENSORS], size, "%zu", row->count);
    snprintf(numbers[FAILED], size, "%zu", row->failed);
    if (row->shape) {
        snprintf(numbers[MATRICES], size, "%" PRIu64, row->shape[2] * row->shape[3]);
        snprintf(numbers[M], size, "%" PRIu64, row->shape[1]);
        snprintf(numbers[K], size, "%" PRIu64, row->shape[0]);
        snprintf(numbers[N], size, "%" PRIu64, report->batch);
    }
    if (row->plugin)
        snprintf(numbers[ERROR], size, "%.1e", row->error);
    if (!*note) {
        snprintf(numbers[SINGLE_US], size, "%.2f", row->costs.us[SINGLE]);
        snprintf(numbers[GBPS], size, "%.1f", gbps(&row->costs));
        snprintf(numbers[BATCH_US], size, "%.2f", row->costs.us[BATCH]);
        snprintf(numbers[TFLOPS], size, "%.4g", tflops(&row->costs));
    }
    const char *cell[COLUMNS];
    for (int column = 0; column < COLUMNS; column++)
        cell[column] = numbers[column];
    cell[TENSOR] = row->first->name;
    cell[TYPE] = row->shape ? row->first->type_name : "";
    cell[PLUGIN] = row->plugin ? row->plugin : "none";
    cell[PRECISION] = precision_name(report->precision);
    cell[NOTE] = note;
    table_add(&report->table, cell, report->device);
}

static void print_row(const struct run_row *row, const char *note)
{
    const uint64_t *shape = row->shape;
    uint64_t matrices = shape[2] * shape[3];
    char *sizes = matrices > 1 ? must_format("%" PRIu64 " x %" PRIu64 " x %" PRIu64, matrices,
                                             shape[1], shape[0])
                               : must_format("%" PRIu64 " x %" PRIu64, shape[1], shape[0]);
    const struct run_costs *costs = &row->costs;
    char *times = must_format("%9.1f %7.1f %10.1f %8.3g", costs->us[SINGLE], gbps(costs),
                              costs->us[BATCH], tflops(costs));
    say("%5zu %-7s %-17s %37s %8.1e  %-22s %s", row->count, row->first->type_name, sizes,
        *note ? note : times, row->error, row->plugin ? row->plugin : "none", row->first->name);
    free(times);
    free(sizes);
}

void run_report_row(struct run_report *report, const struct run_row *row)
{
    char *note = row->failed ? must_format("%zu FAILED", row->failed)
                             : must_format("%s", row->looked_up ? looked_up : "");
    if (report->table.format == TABLE_TEXT)
        print_row(row, note);
    else
        add_to_table(report, row, note);
    free(note);

    const double count = (double) row->count;
    report->failed += row->failed;
    report->costs.bytes += count * row->costs.bytes;
    report->costs.flops += count * row->costs.flops;
    for (int size = 0; size < SIZES; size++)
        report->costs.us[size] += count * row->costs.us[size];
}

void run_report_left_out(const struct run_report *report, const struct run_row *row,
                         const char *why, const char *names)
{
    char *note = must_format("left out, %s", why);
    if (report->table.format == TABLE_TEXT)
        say("%5zu %s: %s", row->count, note, names);
    else
        add_to_table(report, row, note);
    free(note);
}

static void add_sums(const struct run_report *report)
{
    cJSON *json = report->table.report;
    cJSON_AddNumberToObject(json, "tensors", (double) report->matrices);
    cJSON_AddNumberToObject(json, "failed", (double) report->failed);
    cJSON_AddNumberToObject(json, "damaged", (double) report->damaged);
    if (report->failed || report->costs.bytes == 0) {
        cJSON_AddNullToObject(json, "us_per_token");
        return;
    }
    cJSON *times = cJSON_AddObjectToObject(json, "us_per_token");
    cJSON_AddNumberToObject(times, "single", report->costs.us[SINGLE]);
    cJSON_AddNumberToObject(times, "batch", report->costs.us[BATCH] / (double) report->batch);
}

static void print_sums(const struct run_report *report)
{
    putchar('\n');
    if (report->failed || !report->matrices)
        return;
    say("All %zu weight tensors are within the contract at precision %s.", report->matrices,
        precision_name(report->precision));
    if (report->costs.bytes == 0)
        return;
    double single = report->costs.us[SINGLE];
    double each = report->costs.us[BATCH] / (double) report->batch;
    say("Per token, matrix products alone:");
    say("  n=%-6d %10.1f us %10.1f tokens/s %9.1f GB/s", 1, single, 1e6 / single,
        gbps(&report->costs));
    say("  n=%-6" PRIu64 " %10.1f us %10.1f tokens/s %9.3g TFLOP/s", report->batch, each,
        1e6 / each, tflops(&report->costs));
}

int run_report_finish(struct run_report *report)
{
    if (report->table.format == TABLE_TEXT)
        print_sums(report);
    else if (report->table.format == TABLE_JSON)
        add_sums(report);
    table_finish(&report->table);
    if (report->damaged)
        return complain("%zu of %zu weight tensors failed, %zu of them because the file is "
                        "damaged; download or convert it again",
                        report->failed, report->matrices, report->damaged);
    if (report->failed)
        return complain("%zu of %zu weight tensors failed", report->failed, report->matrices);
    return report->matrices ? EXIT_SUCCESS : complain("the model has no weight matrices");
}
