/* qmat tune: one search for each type, class of n and precision, each saved as soon as it ends. */
#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/cli/workload.h"
#include "tools/harness/outliers.h"
#include "tools/harness/util.h"
#include "tools/tune/search.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SECONDS 120
#define MAX_SECONDS (7 * 24 * 3600)

/* Batch sizes are tuned in classes: 1, 2, 3-4, 5-8 and so on up to this bound, and one for all
 * beyond it. */
#define LAST_BOUND 128

#define ROW "%-7s %-9s %-7s %-22s %5s %10s %10s  %s"

/* One shape, with its weights for the type that is being tuned. */
struct layer {
    struct workload_shape shape;
    struct matrices w;
    struct profiler *profiler;
};

struct tuner {
    struct host host;
    struct workload workload;
    struct list precisions;
    struct layer layers[MAX_SHAPES + 1];
    size_t layer_count; /* with the tail shape, which is the last */
    double deadline;
    size_t searches_left;
    char *hints[LIST_MAX]; /* the latest settings found for each n, to try on the next type */
    size_t saved, cut_short;
    bool failed, must_stop;
};

static uint32_t class_end(uint64_t n)
{
    uint32_t end = 1;
    while (end < n && end <= LAST_BOUND)
        end *= 2;
    return end;
}

static struct qmat_tuned scope_of(const struct tuner *tuner, uint64_t n,
                                  enum qmat_precision precision)
{
    uint32_t end = class_end(n);
    return (struct qmat_tuned){.size = sizeof(struct qmat_tuned),
                               .plugin = profiler_plugin(tuner->layers[0].profiler),
                               .op = tuner->workload.op->kind,
                               .type = tuner->layers[0].w.type,
                               .precision = precision,
                               .least_n = end / 2 + 1,
                               .most_n = end > LAST_BOUND ? UINT32_MAX : end};
}

static char *range_text(const struct qmat_tuned *scope)
{
    if (scope->most_n == UINT32_MAX)
        return must_format("%" PRIu32 "-", scope->least_n);
    return scope->least_n == scope->most_n
               ? must_format("%" PRIu32, scope->least_n)
               : must_format("%" PRIu32 "-%" PRIu32, scope->least_n, scope->most_n);
}

/* The settings that are saved for a scope, or "", for the caller to free(). */
static char *saved_settings(const qmat_device *device, const struct qmat_tuned *scope)
{
    const char *settings = "";
    const struct qmat_tuned *tuned = NULL;
    for (size_t i = 0; (tuned = qmat_tuned_at(device, i)); i++) {
        if (strcmp(tuned->plugin, scope->plugin) == 0 && tuned->type == scope->type &&
            tuned->op == scope->op && tuned->precision == scope->precision &&
            tuned->most_n == scope->most_n && tuned->least_n == scope->least_n)
            settings = tuned->settings;
    }
    return must_format("%s", settings);
}

static void fail(struct tuner *tuner, const char *label, enum qmat_status status)
{
    complain("%s: %s", label, qmat_last_error());
    tuner->failed = true;
    tuner->must_stop |= status == QMAT_DEVICE_LOST;
}

static void print_result(const struct qmat_tuned *scope, const char *range,
                         const struct search_result *result)
{
    char tried[24];
    char default_us[24] = "";
    char tuned_us[24] = "";
    snprintf(tried, sizeof tried, "%zu%s", result->tried, result->finished ? "" : "+");
    if (result->tuned_us > 0) {
        snprintf(default_us, sizeof default_us, "%.2f", result->default_us);
        snprintf(tuned_us, sizeof tuned_us, "%.2f", result->tuned_us);
    }
    const char *none = result->tunable ? "(the defaults)" : "(nothing to tune)";
    say(ROW, qmat_type_get(scope->type)->name, precision_name(scope->precision), range,
        scope->plugin, tried, default_us, tuned_us, *result->settings ? result->settings : none);
}

static void save(struct tuner *tuner, struct qmat_tuned tuned, const struct search_result *result)
{
    char *note = must_format("%.2f us to %.2f us, qmat %s", result->default_us, result->tuned_us,
                             qmat_version());
    tuned.settings = result->settings;
    tuned.note = note;
    if (qmat_device_tune(tuner->host.device, &tuned)) {
        complain("%s", qmat_last_error());
        tuner->failed = tuner->must_stop = true;
    } else {
        tuner->saved++;
    }
    free(note);
}

/* The tail shape gets the class's smallest n, and the others the n that was asked for. */
static enum qmat_status add_shapes(const struct tuner *tuner, const struct qmat_tuned *scope,
                                   uint64_t n, struct ab_timing *ab)
{
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; i < tuner->layer_count && !status; i++) {
        const struct layer *layer = &tuner->layers[i];
        struct problem_size size = workload_size(&tuner->workload, scope->type, layer->shape);
        size.n = i == tuner->layer_count - 1 ? scope->least_n : n;
        struct problem problem = tuner->workload.op->make_problem(&layer->w, &size);
        outliers_add(&problem, scope->precision);
        status = ab_add_shape(ab, layer->profiler, problem, scope->precision);
    }
    return status;
}

/* Time that a search does not use goes to those after it. */
static void tune_class(struct tuner *tuner, size_t n_index, enum qmat_precision precision)
{
    uint64_t n = (uint64_t) tuner->workload.ns.at[n_index];
    struct qmat_tuned scope = scope_of(tuner, n, precision);
    char *range = range_text(&scope);
    char *label = must_format("%s at n=%" PRIu64 ", precision %s", qmat_type_get(scope.type)->name,
                              n, precision_name(precision));
    char *saved = saved_settings(tuner->host.device, &scope);
    char **hint = &tuner->hints[n_index];
    progress("%s", label);

    struct ab_timing ab = {.device = tuner->host.device, .op = tuner->workload.op};
    struct search_result result = {0};
    enum qmat_status status = add_shapes(tuner, &scope, n, &ab);
    double seconds = (tuner->deadline - seconds_now()) / (double) tuner->searches_left--;
    struct search_params params = {label, saved, *hint ? *hint : "", seconds_now() + seconds};
    if (!status)
        status = search_settings(&ab, &params, &result);
    if (status) {
        fail(tuner, label, status);
    } else {
        if (strcmp(result.settings, saved) != 0)
            save(tuner, scope, &result);
        print_result(&scope, range, &result);
        tuner->cut_short += !result.finished;
    }
    if (!status && *result.settings) {
        free(*hint);
        *hint = must_format("%s", result.settings);
    }
    ab_free(&ab);
    free(result.settings);
    free(saved);
    free(label);
    free(range);
}

static void ignore_setting(void *data, const struct qmat_setting *setting, int64_t value)
{
    (void) data, (void) setting, (void) value;
}

static enum qmat_status load_layers(struct tuner *tuner, enum qmat_type type)
{
    /* Uploading runs the known-answer checks, which must see the default settings. Watching the
     * device turns saved tuning off, and the empty list clears the last candidate. */
    qmat_device_watch(tuner->host.device, ignore_setting, NULL);
    enum qmat_status status = qmat_device_set(tuner->host.device, "");
    for (size_t i = 0; i < tuner->layer_count && !status; i++) {
        struct layer *layer = &tuner->layers[i];
        struct problem_size size = workload_size(&tuner->workload, type, layer->shape);
        layer->w = weights_generate(tuner->workload.op, &size, type + i);
        outliers_clear_columns(&layer->w, (void *) layer->w.blocks);
        /* Shapes are timed alternately and evict each other's weights, so fewer copies do. */
        size_t copies = timing_copies(tuner->host.info, matrices_bytes(&layer->w));
        if (tuner->layer_count > 2)
            copies = howmany(copies, 2);
        bool is_tail = i == tuner->layer_count - 1;
        struct profiler_params params = {.op = tuner->workload.op, .copies = is_tail ? 1 : copies};
        status = profiler_create(tuner->host.device, &layer->w, &params, &layer->profiler);
    }
    return status;
}

static void unload_layers(struct tuner *tuner)
{
    for (struct layer *layer = tuner->layers; layer < tuner->layers + tuner->layer_count; layer++) {
        profiler_free(layer->profiler);
        free((void *) layer->w.blocks);
        layer->profiler = NULL;
        layer->w.blocks = NULL;
    }
}

static bool can_continue(const struct tuner *tuner)
{
    return !tuner->must_stop && seconds_now() < tuner->deadline;
}

static void tune_type(struct tuner *tuner, enum qmat_type type)
{
    progress("preparing %s", qmat_type_get(type)->name);
    size_t searches = tuner->workload.ns.count * tuner->precisions.count;
    enum qmat_status status = load_layers(tuner, type);
    if (status) {
        fail(tuner, qmat_type_get(type)->name, status);
        tuner->searches_left -= searches;
    }
    for (size_t i = 0; i < searches && !status && can_continue(tuner); i++)
        tune_class(tuner, i / tuner->precisions.count,
                   (enum qmat_precision) tuner->precisions.at[i % tuner->precisions.count]);
    unload_layers(tuner);
}

static void tune_all(struct tuner *tuner)
{
    const struct qmat_device_info *info = tuner->host.info;
    const struct workload *workload = &tuner->workload;
    say("%s: %s, driver %s; %s", info->id, info->name, info->driver, workload->op->name);
    say(ROW, "type", "precision", "n", "plugin", "tried", "default us", "tuned us", "settings");
    tuner->searches_left = workload->types.count * workload->ns.count * tuner->precisions.count;
    for (size_t i = 0; i < workload->types.count && can_continue(tuner); i++)
        tune_type(tuner, (enum qmat_type) workload->types.at[i]);

    say("Saved %zu %s in %s", tuner->saved, tuner->saved == 1 ? "change" : "changes",
        qmat_device_get_tuning(tuner->host.device)->path);
    if (!tuner->must_stop && tuner->cut_short + tuner->searches_left > 0)
        say("Time ran out: searches cut short (+): %zu, not begun: %zu. A run with more --seconds "
            "goes on from here.",
            tuner->cut_short, tuner->searches_left);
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

static void add_layers(struct tuner *tuner)
{
    const struct workload *workload = &tuner->workload;
    for (size_t i = 0; i < workload->shape_count; i++)
        tuner->layers[tuner->layer_count++].shape = workload->shapes[i];
    tuner->layers[tuner->layer_count++].shape = workload->tail_shape;
}

static int tune(const struct arguments *arguments)
{
    struct tuner tuner = {
        .precisions = option_precisions(arguments, "default"),
        .deadline =
            seconds_now() + option_seconds(arguments, OPTION_SECONDS, DEFAULT_SECONDS, MAX_SECONDS),
    };
    for (size_t i = 0; i < tuner.precisions.count; i++)
        if (tuner.precisions.at[i] == QMAT_PRECISION_EXACT)
            usage_error("precision exact is not tuned: its bits must not depend on the batch");
    workload_check_usage(arguments, FOR_TUNING);
    if (!host_open(arguments, &tuner.host))
        return EXIT_FAILURE;
    tuner.workload = workload_read(arguments, FOR_TUNING, tuner.host.info->kind);
    keep_one_n_per_class(&tuner.workload.ns);
    add_layers(&tuner);

    /* Check that the tuning file can be written before spending minutes on the search. */
    if (qmat_device_tune(tuner.host.device, NULL))
        tuner.failed = complain("%s", qmat_last_error());
    else
        tune_all(&tuner);
    for (size_t i = 0; i < tuner.workload.ns.count; i++)
        free(tuner.hints[i]);
    workload_free(&tuner.workload);
    host_close(&tuner.host);
    return tuner.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command tune_command = {
    .name = "tune",
    .operands = "",
    .summary = "Search kernel settings on this device and remember the best",
    .options = PROBLEM_OPTIONS | TAKES(SECONDS),
    .run = tune,
};
