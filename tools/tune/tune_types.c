/* Tuning without a model: one search for each type, class of n and precision, whose result serves
 * all shapes. */
#include "tools/cli/text.h"
#include "tools/cli/workload.h"
#include "tools/harness/outliers.h"
#include "tools/harness/util.h"
#include "tuner.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A result serves shapes that were not timed too, so it need not win on every one that was. */
#define TOLERATED_RATIO 1.03

/* Batch sizes are tuned in classes: 1, 2, 3-4, 5-8 and so on up to this bound, and one for all
 * beyond it. */
#define LAST_BOUND 128

/* One shape, with its weights for the type that is being tuned. */
struct layer {
    struct workload_shape shape;
    struct matrices w;
    struct profiler *profiler;
};

struct types_run {
    struct tuner *tuner;
    struct workload workload;
    struct layer layers[MAX_SHAPES + 1];
    size_t layer_count;    /* with the tail shape, which is the last */
    char *hints[LIST_MAX]; /* the latest settings found for each n, to try on the next type */
};

static uint32_t class_end(uint64_t n)
{
    uint32_t end = 1;
    while (end < n && end <= LAST_BOUND)
        end *= 2;
    return end;
}

static struct qmat_tuning_entry scope_of(const struct types_run *run, uint64_t n,
                                         enum qmat_precision precision)
{
    uint32_t end = class_end(n);
    return *QMAT_PARAMS(qmat_tuning_entry, .plugin = profiler_plugin(run->layers[0].profiler),
                        .op = run->workload.op->name, .type = run->layers[0].w.type,
                        .precision = precision, .least_n = end / 2 + 1,
                        .most_n = end > LAST_BOUND ? UINT32_MAX : end);
}

/* The settings that are saved for a scope, or "", for the caller to free(). */
static char *saved_settings(const qmat_device *device, const struct qmat_tuning_entry *scope)
{
    const char *settings = "";
    const struct qmat_tuning_entry *tuned = NULL;
    for (size_t i = 0; (tuned = qmat_tuning_entry_at(device, i)); i++) {
        if (strcmp(tuned->plugin, scope->plugin) == 0 && tuned->type == scope->type &&
            strcmp(tuned->op, scope->op) == 0 && !tuned->shape &&
            tuned->precision == scope->precision && tuned->most_n == scope->most_n &&
            tuned->least_n == scope->least_n)
            settings = tuned->settings;
    }
    return must_format("%s", settings);
}

/* The tail shape gets the class's smallest n, and the others the n that was asked for. Each is
 * timed on ordinary activations, and checked with outliers too, which slow some kernels down. */
static enum qmat_status add_shapes(const struct types_run *run,
                                   const struct qmat_tuning_entry *scope, uint64_t n,
                                   struct ab_timing *ab)
{
    const struct op *op = run->workload.op;
    enum qmat_status status = QMAT_OK;
    const size_t usual = run->layer_count - 1;
    for (size_t i = 0; i <= 2 * usual && !status; i++) {
        const bool is_timed = i < usual, is_tail = i == 2 * usual;
        const struct layer *layer = &run->layers[is_timed ? i : i - usual];
        struct problem_size size = workload_size(&run->workload, scope->type, layer->shape);
        size.n = is_tail ? scope->least_n : n;
        struct problem problem = op->make_problem(&layer->w, &size);
        if (!is_timed)
            outliers_add(&problem, scope->precision);
        struct timed_op *timed = NULL;
        status = timed_op_of_product(op, layer->profiler, problem, scope->precision, &timed);
        ab_add_shape(ab, timed, is_timed);
    }
    return status;
}

static void note_plugin(void *name, const struct qmat_tuning_entry *op)
{
    free(*(char **) name);
    *(char **) name = must_format("%s", op->plugin);
}

/* The plugin that runs the first shape need not be the one that holds its weights. */
static enum qmat_status find_plugin(struct ab_timing *ab, char **name)
{
    qmat_device_watch_ops(ab->device, note_plugin, (void *) name);
    const enum qmat_status status = ab_dry_run(ab, "");
    qmat_device_watch_ops(ab->device, NULL, NULL);
    return status;
}

/* Time that a search does not use goes to those after it. */
static void tune_class(struct types_run *run, size_t n_index, enum qmat_precision precision)
{
    struct tuner *tuner = run->tuner;
    uint64_t n = (uint64_t) run->workload.ns.at[n_index];
    struct qmat_tuning_entry scope = scope_of(run, n, precision);
    char *label = must_format("%s at n=%" PRIu64 ", precision %s", qmat_type_get(scope.type)->name,
                              n, precision_name(precision));
    char **hint = &run->hints[n_index];
    progress("%s", label);

    struct ab_timing ab = {tuner->host.device, .tolerated_ratio = TOLERATED_RATIO};
    struct search_result result = {0};
    char *plugin = NULL;
    enum qmat_status status = host_use_defaults(&tuner->host);
    if (!status)
        status = add_shapes(run, &scope, n, &ab);
    if (!status)
        status = find_plugin(&ab, &plugin);
    scope.plugin = plugin ? plugin : scope.plugin;
    char *saved = saved_settings(tuner->host.device, &scope);
    const double seconds = (tuner->deadline - seconds_now()) / (double) tuner->searches_left--;
    const double deadline = seconds_now() + seconds;
    const struct search_params params = {label, saved, {*hint}, deadline, deadline};
    if (!status)
        status = search_settings(&ab, &params, &result);
    if (status) {
        tuner_fail(tuner, label, status);
    } else {
        if (strcmp(result.settings, saved) != 0)
            tuner->saved += tuner_save(tuner, scope, result.settings, &result);
        tuner_report(tuner, "", &scope, &result);
    }
    if (!status && *result.settings) {
        free(*hint);
        *hint = must_format("%s", result.settings);
    }
    ab_free(&ab);
    search_result_free(&result);
    free(saved);
    free(plugin);
    free(label);
}

static enum qmat_status load_layers(struct types_run *run, enum qmat_type type)
{
    const struct host *host = &run->tuner->host;
    enum qmat_status status = host_use_defaults(host);
    for (size_t i = 0; i < run->layer_count && !status; i++) {
        struct layer *layer = &run->layers[i];
        struct problem_size size = workload_size(&run->workload, type, layer->shape);
        layer->w = weights_generate(run->workload.op, &size, type + i);
        outliers_clear_columns(&layer->w, (void *) layer->w.blocks);
        /* Shapes are timed alternately and evict each other's weights, so fewer copies do. */
        size_t copies = timing_copies(host->info, matrices_bytes(&layer->w));
        if (run->layer_count > 2)
            copies = howmany(copies, 2);
        bool is_tail = i == run->layer_count - 1;
        struct profiler_params params = {.op = run->workload.op, .copies = is_tail ? 1 : copies};
        status = profiler_create(host->device, &layer->w, &params, &layer->profiler);
    }
    return status;
}

static void unload_layers(struct types_run *run)
{
    for (struct layer *layer = run->layers; layer < run->layers + run->layer_count; layer++) {
        profiler_free(layer->profiler);
        free((void *) layer->w.blocks);
        layer->profiler = NULL;
        layer->w.blocks = NULL;
    }
}

static void tune_type(struct types_run *run, enum qmat_type type)
{
    struct tuner *tuner = run->tuner;
    progress("preparing %s", qmat_type_get(type)->name);
    size_t searches = run->workload.ns.count * tuner->precisions.count;
    enum qmat_status status = load_layers(run, type);
    if (status) {
        tuner_fail(tuner, qmat_type_get(type)->name, status);
        tuner->searches_left -= searches;
    }
    for (size_t i = 0; i < searches && !status && tuner_can_continue(tuner); i++)
        tune_class(run, i / tuner->precisions.count,
                   (enum qmat_precision) tuner->precisions.at[i % tuner->precisions.count]);
    unload_layers(run);
}

/* There is one search for each class, so keep only the last n that was given in it. */
static void keep_one_n_per_class(struct list *ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < ns->count; i++) {
        size_t place = 0;
        while (place < kept &&
               class_end((uint64_t) ns->at[place]) != class_end((uint64_t) ns->at[i]))
            place++;
        ns->at[place] = ns->at[i];
        kept = MAX(kept, place + 1);
    }
    ns->count = kept;
}

void tune_types(struct tuner *tuner, const struct arguments *arguments)
{
    struct types_run run = {
        tuner, .workload = workload_read(arguments, FOR_TUNING, tuner->host.info->kind)};
    struct workload *workload = &run.workload;
    keep_one_n_per_class(&workload->ns);
    for (size_t i = 0; i < workload->shape_count; i++)
        run.layers[run.layer_count++].shape = workload->shapes[i];
    run.layers[run.layer_count++].shape = workload->tail_shape;

    tuner_start(tuner, workload->op->name, "",
                workload->types.count * workload->ns.count * tuner->precisions.count);
    for (size_t i = 0; i < workload->types.count && tuner_can_continue(tuner); i++)
        tune_type(&run, (enum qmat_type) workload->types.at[i]);
    tuner_finish(tuner);
    for (size_t i = 0; i < workload->ns.count; i++)
        free(run.hints[i]);
    workload_free(workload);
}
