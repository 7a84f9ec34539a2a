/* qmat run: every weight matrix of a model, checked for one token and for a batch. Matrices of one
 * type and shape take the same time, so the first of each such group is timed for all. */
#include "run_report.h"
#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/harness/outliers.h"
#include "tools/harness/profiler.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/ops.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NAMES_SHOWN 3

/* Multiply-adds in the reference for one tensor. It is small, since a model has hundreds. */
#define REFERENCE_BUDGET ((uint64_t) 1 << 23)

struct entry {
    const struct model_tensor *tensor;
    struct matrices w; /* as it is multiplied */
    enum role role;
    size_t position;
};

struct group {
    const struct entry *entries;
    struct run_row row;
};

struct run {
    struct host host;
    const struct model *model;
    uint64_t n[SIZES];
    double warmup;
    size_t done;
    struct run_report report;
    bool device_lost;
};

static int compare_kinds(const struct entry *left, const struct entry *right)
{
    const struct matrices *a = &left->w;
    const struct matrices *b = &right->w;
    if (left->role != right->role)
        return left->role > right->role ? -1 : 1;
    if (left->role >= UNKNOWN_TYPE && a->type != b->type)
        return a->type < b->type ? -1 : 1;
    for (int dim = 0; left->role >= LOOKED_UP && dim < QMAT_MAX_DIMS; dim++) {
        if (a->shape[dim] != b->shape[dim])
            return a->shape[dim] < b->shape[dim] ? -1 : 1;
    }
    return 0;
}

static int by_kind_then_position(const void *a, const void *b)
{
    const struct entry *left = a;
    const struct entry *right = b;
    int order = compare_kinds(left, right);
    if (order)
        return order;
    return left->position < right->position ? -1 : 1;
}

static struct entry *sorted_entries(const struct model *model)
{
    bool has_output = model_find(model, "output.weight");
    size_t count = model->tensor_count;
    struct entry *entries = must_alloc(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        const struct model_tensor *tensor = &model->tensors[i];
        const enum role role = tensor_role(tensor, has_output);
        entries[i] = (struct entry){tensor, tensor_as_multiplied(tensor, role), role, i};
    }
    qsort(entries, count, sizeof *entries, by_kind_then_position);
    return entries;
}

static struct problem make_problem(const struct run *run, const struct entry *entry, uint64_t n)
{
    const struct matrices *w = &entry->w;
    if (entry->role != EXPERTS)
        return problem_mul_mat(w, n, w->shape[2], w->shape[3], entry->position);
    uint64_t used = model_experts_used(run->model, w);
    /* The down projection reads each expert's own activations. */
    return problem_mul_mat_id(w, n, used, tensor_is_named(entry->tensor, "*down*") ? used : 1,
                              entry->position);
}

/* One token and a batch may go to different plugins. */
static void note_plugin(struct group *group, const char *plugin)
{
    char *before = group->row.plugin;
    if (before && strstr(before, plugin))
        return;
    group->row.plugin = before ? must_format("%s+%s", before, plugin) : must_format("%s", plugin);
    free(before);
}

/* Returns what went wrong, in words, or NULL. */
static char *measure(struct run *run, struct group *group, const struct entry *entry,
                     const struct profiler *profiler, bool timed, int size, const char **plugin)
{
    struct problem problem = make_problem(run, entry, run->n[size]);
    outliers_add(&problem, run->report.precision);
    struct reference *reference = product_reference(&problem, REFERENCE_BUDGET);
    struct measurement measurement;
    enum qmat_status status =
        timed ? profiler_time(profiler, &problem, reference, run->report.precision, run->warmup,
                              &measurement)
              : profiler_verify(profiler, &problem, reference, run->report.precision, &measurement);
    run->device_lost = status == QMAT_DEVICE_LOST;
    *plugin = measurement.plugin ? measurement.plugin : profiler_plugin(profiler);
    group->row.error = MAX(group->row.error, measurement.deviation.error);
    if (timed) {
        group->row.costs.us[size] = measurement.us;
        if (size == SINGLE)
            group->row.costs.bytes = (double) product_weight_bytes(&problem);
        else
            group->row.costs.flops = product_flops(&problem);
    }
    reference_free(reference);
    problem_free(&problem);
    if (status)
        return must_format("%s", qmat_last_error());
    return measurement.correct ? NULL : measurement_failure(&measurement);
}

/* A sample of the results would meet a damaged block only by chance, and then blame the plugin. */
static bool is_damaged(struct run *run, const struct entry *entry)
{
    const struct qmat_gguf_tensor *stored = entry->tensor->stored;
    if (!stored || !qmat_gguf_verify(stored))
        return false;
    complain("%s", qmat_last_error());
    run->report.damaged++;
    return true;
}

static bool run_tensor(struct run *run, struct group *group, const struct entry *entry)
{
    const struct model_tensor *tensor = entry->tensor;
    progress("%zu of %zu: %s", ++run->done, run->report.matrices, tensor->name);
    if (is_damaged(run, entry))
        return false;
    bool timed = entry == group->entries && entry->role != LOOKED_UP;
    struct profiler_params params = {
        .op = entry->role == EXPERTS ? &mul_mat_id_op : &mul_mat_op,
        .strictest = run->report.precision,
        .copies = timed ? 0 : 1,
    };
    struct profiler *profiler = NULL;
    enum qmat_status status = profiler_create(run->host.device, &entry->w, &params, &profiler);
    if (status) {
        run->device_lost = status == QMAT_DEVICE_LOST;
        complain("tensor '%s': %s", tensor->name, qmat_last_error());
        return false;
    }
    bool correct = true;
    for (int size = 0; size < SIZES && correct; size++) {
        const char *plugin = NULL;
        char *failure = measure(run, group, entry, profiler, timed, size, &plugin);
        note_plugin(group, plugin);
        if (failure)
            complain("plugin %s failed on tensor '%s' at n=%" PRIu64 ": %s", plugin, tensor->name,
                     run->n[size], failure);
        correct = !failure;
        free(failure);
    }
    profiler_free(profiler);
    return correct;
}

static void run_group(struct run *run, struct group *group)
{
    struct run_row *row = &group->row;
    row->shape = group->entries->w.shape;
    row->looked_up = group->entries->role == LOOKED_UP;
    for (size_t i = 0; i < row->count; i++)
        row->failed += run->device_lost || !run_tensor(run, group, &group->entries[i]);
    run_report_row(&run->report, row);
    free(row->plugin);
}

static char *first_names(const struct group *group)
{
    char *names = must_format("%s", "");
    for (size_t i = 0; i < MIN(group->row.count, NAMES_SHOWN); i++) {
        const struct model_tensor *tensor = group->entries[i].tensor;
        const bool has_more = i + 1 == NAMES_SHOWN && group->row.count > NAMES_SHOWN;
        char *longer =
            must_format("%s%s%s (%s)%s", names, i ? ", " : "", tensor->name,
                        tensor->type_name ? tensor->type_name : "?", has_more ? ", ..." : "");
        free(names);
        names = longer;
    }
    return names;
}

static void leave_out(struct run *run, struct group *group)
{
    static const char *const reasons[LOOKED_UP] = {
        [NOT_A_MATRIX] = "not a matrix",
        [TOO_MANY_DIMS] = "more than 4 dimensions",
        [NOT_A_WEIGHT_TYPE] = "not a weight type",
        [UNKNOWN_TYPE] = "not a known type",
    };
    struct run_row *row = &group->row;
    if (group->entries->role == UNKNOWN_TYPE && qmat_gguf_verify(row->first->stored)) {
        complain("%s (tensors of that type: %zu)", qmat_last_error(), row->count);
        row->failed = row->count;
    }
    /* Floats that are not weights may well hold infinities, as a mask does. */
    for (size_t i = 0; i < row->count; i++) {
        const struct qmat_type_info *type = qmat_type_get(group->entries[i].w.type);
        row->failed += type && type->block_weights > 1 && is_damaged(run, &group->entries[i]);
    }
    run->report.matrices += row->failed;
    run->report.failed += row->failed;
    char *names = first_names(group);
    run_report_left_out(&run->report, row, reasons[group->entries->role], names);
    free(names);
}

static void run_model(struct run *run)
{
    size_t count = run->model->tensor_count;
    struct entry *entries = sorted_entries(run->model);
    for (size_t i = 0; i < count; i++)
        run->report.matrices += entries[i].role >= LOOKED_UP;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_kinds(&entries[first], &entries[end]) == 0)
            end++;
        struct group group = {&entries[first], {entries[first].tensor, .count = end - first}};
        (entries[first].role < LOOKED_UP ? leave_out : run_group)(run, &group);
    }
    free(entries);
}

static int run(const struct arguments *arguments)
{
    struct model model = {0};
    struct run run = {
        .model = &model,
        .n = {1, option_number(arguments, OPTION_N, "512", QMAT_MAX_ROWS)},
        .warmup = option_warmup(arguments),
        .report.table.format = table_format(arguments),
        .report.precision = option_precision(arguments),
    };
    const char *path = arguments->operand_count ? arguments->operands[0] : NULL;
    int status = EXIT_FAILURE;
    if ((!path || model_open(path, &model)) && host_open(arguments, &run.host)) {
        const struct qmat_device_info *device = run.report.device = run.host.info;
        if (!path) {
            progress("generating weights");
            model_generate(device->kind == QMAT_DEVICE_DISCRETE ? 4096 : 1024, &model);
        }
        if (device_kind_is_slow(device->kind))
            run.n[BATCH] = option_number(arguments, OPTION_N, "32", QMAT_MAX_ROWS);
        run.report.batch = run.n[BATCH];
        run_report_start(&run.report, path, &model);
        run_model(&run);
        status = run_report_finish(&run.report);
        host_close(&run.host);
    }
    model_free(&model);
    return status;
}

const struct command run_command = {
    .name = "run",
    .operands = "[MODEL.gguf]",
    .summary = "Check and time every weight matrix of a model, or of a generated one",
    .most_operands = 1,
    .options = TAKES(CSV) | TAKES(JSON) | TAKES(N) | TAKES(WARMUP),
    .run = run,
};
