/* qmat tune: one search for each type, class of n and precision, each saved as soon as it ends. */
#include "search.h"
#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"
#include "tools/harness/work.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_SECONDS 120
#define MAX_SECONDS (7 * 24 * 3600)

/* Classes of n end at the powers of 2 up to this one, and the last takes all beyond. */
#define LAST_BOUND 128

/* The shape that is only checked. No tile divides its m, and its k is 5 times 256. */
#define RAGGED_M 333
#define RAGGED_K 1280

#define ROW "%-7s %-9s %-7s %-22s %5s %10s %10s  %s"

struct layer {
    struct matrices w;
    struct rotation *rotation;
};

struct tuner {
    struct host host;
    struct work work;
    struct list precisions;
    struct layer layers[MAX_SHAPES + 1];
    size_t layer_count; /* with the ragged one, which is the last */
    double deadline;
    size_t searches_left;
    char *hints[LIST_MAX]; /* the latest find for each n */
    size_t saved, cut_short;
    bool failed, must_end;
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
                               .plugin = rotation_plugin(tuner->layers[0].rotation),
                               .op = tuner->work.op,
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

/* For the caller to free(). */
static char *tuned_earlier(const qmat_device *device, const struct qmat_tuned *scope)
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
    tuner->must_end |= status == QMAT_DEVICE_LOST;
}

static void print_finding(const struct qmat_tuned *scope, const char *range,
                          const struct finding *finding)
{
    char tried[24];
    char default_us[24] = "";
    char tuned_us[24] = "";
    snprintf(tried, sizeof tried, "%zu%s", finding->tried, finding->finished ? "" : "+");
    if (finding->tuned_us > 0) {
        snprintf(default_us, sizeof default_us, "%.2f", finding->default_us);
        snprintf(tuned_us, sizeof tuned_us, "%.2f", finding->tuned_us);
    }
    const char *none = finding->tunable ? "(the defaults)" : "(nothing to tune)";
    say(ROW, qmat_type_get(scope->type)->name, precision_name(scope->precision), range,
        scope->plugin, tried, default_us, tuned_us, *finding->settings ? finding->settings : none);
}

static void save(struct tuner *tuner, struct qmat_tuned tuned, const struct finding *finding)
{
    char *note = must_format("%.2f us to %.2f us, qmat %s", finding->default_us, finding->tuned_us,
                             qmat_version());
    tuned.settings = finding->settings;
    tuned.note = note;
    if (qmat_device_tune(tuner->host.device, &tuned)) {
        complain("%s", qmat_last_error());
        tuner->failed = tuner->must_end = true;
    } else {
        tuner->saved++;
    }
    free(note);
}

/* The ragged shape gets an n from the other end of the class. */
static enum qmat_status add_shapes(const struct tuner *tuner, const struct qmat_tuned *scope,
                                   uint64_t n, struct duel *duel)
{
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; i < tuner->layer_count && !status; i++) {
        const struct layer *layer = &tuner->layers[i];
        uint64_t vectors = i == tuner->layer_count - 1 ? scope->least_n : n;
        status = duel_add_shape(duel, layer->rotation,
                                work_problem(&tuner->work, &layer->w, vectors), scope->precision);
    }
    return status;
}

/* Time that a search does not use goes to those after it. */
static void tune_class(struct tuner *tuner, size_t n_index, enum qmat_precision precision)
{
    uint64_t n = (uint64_t) tuner->work.ns.at[n_index];
    struct qmat_tuned scope = scope_of(tuner, n, precision);
    char *range = range_text(&scope);
    char *label = must_format("%s at n=%" PRIu64 ", precision %s", qmat_type_get(scope.type)->name,
                              n, precision_name(precision));
    char *earlier = tuned_earlier(tuner->host.device, &scope);
    char **hint = &tuner->hints[n_index];
    progress("%s", label);

    struct duel duel = {.device = tuner->host.device};
    struct finding finding = {0};
    enum qmat_status status = add_shapes(tuner, &scope, n, &duel);
    double share = (tuner->deadline - seconds_now()) / (double) tuner->searches_left--;
    struct search_params params = {label, earlier, *hint ? *hint : "", seconds_now() + share};
    if (!status)
        status = search_settings(&duel, &params, &finding);
    if (status) {
        fail(tuner, label, status);
    } else {
        if (strcmp(finding.settings, earlier) != 0)
            save(tuner, scope, &finding);
        print_finding(&scope, range, &finding);
        tuner->cut_short += !finding.finished;
    }
    if (!status && *finding.settings) {
        free(*hint);
        *hint = must_format("%s", finding.settings);
    }
    duel_free(&duel);
    free(finding.settings);
    free(earlier);
    free(label);
    free(range);
}

static void ignore_reading(void *data, const struct qmat_setting *setting, int64_t value)
{
    (void) data, (void) setting, (void) value;
}

static enum qmat_status load_layers(struct tuner *tuner, enum qmat_type type)
{
    /* Known-answer checks run now. Neither the last candidate nor a bad entry may steer them. */
    qmat_device_watch(tuner->host.device, ignore_reading, NULL);
    enum qmat_status status = qmat_device_set(tuner->host.device, "");
    for (size_t i = 0; i < tuner->layer_count && !status; i++) {
        struct layer *layer = &tuner->layers[i];
        layer->w.type = type;
        matrices_generate(&layer->w, type + i);
        /* Shapes that take turns share the work of emptying the caches. */
        size_t copies = timing_copies(tuner->host.info, matrices_bytes(&layer->w));
        if (tuner->layer_count > 2)
            copies = howmany(copies, 2);
        bool ragged = i == tuner->layer_count - 1;
        struct rotation_params params = {.op = tuner->work.op, .copies = ragged ? 1 : copies};
        status = rotation_create(tuner->host.device, &layer->w, &params, &layer->rotation);
    }
    return status;
}

static void unload_layers(struct tuner *tuner)
{
    for (struct layer *layer = tuner->layers; layer < tuner->layers + tuner->layer_count; layer++) {
        rotation_free(layer->rotation);
        free((void *) layer->w.blocks);
        layer->rotation = NULL;
        layer->w.blocks = NULL;
    }
}

static bool goes_on(const struct tuner *tuner)
{
    return !tuner->must_end && seconds_now() < tuner->deadline;
}

static void tune_type(struct tuner *tuner, enum qmat_type type)
{
    progress("preparing %s", qmat_type_get(type)->name);
    size_t searches = tuner->work.ns.count * tuner->precisions.count;
    enum qmat_status status = load_layers(tuner, type);
    if (status) {
        fail(tuner, qmat_type_get(type)->name, status);
        tuner->searches_left -= searches;
    }
    for (size_t i = 0; i < searches && !status && goes_on(tuner); i++)
        tune_class(tuner, i / tuner->precisions.count,
                   (enum qmat_precision) tuner->precisions.at[i % tuner->precisions.count]);
    unload_layers(tuner);
}

static void tune_all(struct tuner *tuner)
{
    const struct qmat_device_info *info = tuner->host.info;
    const struct work *work = &tuner->work;
    say("%s: %s, driver %s; %s", info->id, info->name, info->driver, work_op_name(work));
    say(ROW, "type", "precision", "n", "plugin", "tried", "default us", "tuned us", "settings");
    tuner->searches_left = work->types.count * work->ns.count * tuner->precisions.count;
    for (size_t i = 0; i < work->types.count && goes_on(tuner); i++)
        tune_type(tuner, (enum qmat_type) work->types.at[i]);

    say("Saved %zu %s in %s", tuner->saved, tuner->saved == 1 ? "change" : "changes",
        qmat_device_get_tuning(tuner->host.device)->path);
    if (!tuner->must_end && tuner->cut_short + tuner->searches_left > 0)
        say("Time ran out: searches cut short (+): %zu, not begun: %zu. A run with more --seconds "
            "goes on from here.",
            tuner->cut_short, tuner->searches_left);
}

/* One search serves a class, so only the last n that was given for it stays. */
static void keep_one_n_of_a_class(struct list *ns)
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

static void add_layer(struct tuner *tuner, int64_t m, int64_t k)
{
    tuner->layers[tuner->layer_count++].w =
        (struct matrices){.shape = {(uint64_t) k, (uint64_t) m, tuner->work.matrices, 1}};
}

/* A find serves every shape, so by default it must prove itself on a tall, a wide and a small layer
 * of an 8B model. Slower devices get less, and so do experts. */
static void read_shapes(const struct arguments *arguments, enum qmat_device_kind kind,
                        struct tuner *tuner)
{
    struct work *work = &tuner->work;
    bool slow = kind == QMAT_DEVICE_CPU || kind == QMAT_DEVICE_SOFTWARE;
    bool small = slow || work->matrices > 1 || work->batch > 1;
    work_read_shapes(arguments, small ? "768" : "4096,1024", small ? "2048" : "4096",
                     slow ? "1,64" : "1,512", work);
    if (work->ms.count * work->ks.count > MAX_SHAPES)
        usage_error("--m and --k may make at most %d shapes", MAX_SHAPES);
    keep_one_n_of_a_class(&work->ns);

    tuner->layer_count = 0;
    if (kind == QMAT_DEVICE_DISCRETE && !small && !arguments->value[OPTION_M] &&
        !arguments->value[OPTION_K]) {
        add_layer(tuner, 4096, 14336);
        add_layer(tuner, 14336, 4096);
        add_layer(tuner, 1024, 4096);
    } else {
        for (size_t i = 0; i < work->ms.count * work->ks.count; i++)
            add_layer(tuner, work->ms.at[i / work->ks.count], work->ks.at[i % work->ks.count]);
    }
    add_layer(tuner, MIN(RAGGED_M, work->ms.at[0] | 1), MIN(RAGGED_K, work->ks.at[0]));
}

static int tune(const struct arguments *arguments)
{
    struct tuner tuner = {
        .work = work_read(arguments, "q4_K,q6_K,q4_0,q8_0"),
        .precisions = option_precisions(arguments, "default"),
        .deadline =
            seconds_now() + option_seconds(arguments, OPTION_SECONDS, USUAL_SECONDS, MAX_SECONDS),
    };
    for (size_t i = 0; i < tuner.precisions.count; i++)
        if (tuner.precisions.at[i] == QMAT_PRECISION_EXACT)
            usage_error("precision exact is not tuned: its bits must not depend on the batch");
    read_shapes(arguments, QMAT_DEVICE_DISCRETE, &tuner); /* to refuse wrong usage first */
    if (!host_open(arguments, &tuner.host))
        return EXIT_FAILURE;
    read_shapes(arguments, tuner.host.info->kind, &tuner);

    /* Better to learn now than after two minutes that nothing can be saved. */
    if (qmat_device_tune(tuner.host.device, NULL))
        tuner.failed = complain("%s", qmat_last_error());
    else
        tune_all(&tuner);
    for (size_t i = 0; i < tuner.work.ns.count; i++)
        free(tuner.hints[i]);
    host_close(&tuner.host);
    return tuner.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command tune_command = {
    .name = "tune",
    .operands = "",
    .summary = "Search kernel settings on this device and remember the best",
    .options = WORK_OPTIONS | TAKES(SECONDS),
    .run = tune,
};
