/* Tuning for a model: one search for each of its ops, batch size and precision, whose result serves
 * that shape alone. The op is timed as a host runs it, and the core says which entries it reads. */
#include "tools/cli/model_workload.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"
#include "tuner.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* This part of the time is spread evenly, since every search must upload and compile. The rest goes
 * by the ops' shares. */
#define EVEN_PART 0.25

/* Of each matrix of the tail shape, at most. */
#define TAIL_ROWS 333

#define FIRST_COLUMNS "%-28s %-13s %6s %6s %5s "

/* One search. Layers that one entry serves are timed together, as where V has either of two types.
 */
struct task {
    struct model_op first; /* with the share of all */
    const struct model_op **ops;
    size_t op_count;
    enum qmat_precision precision;
    char *found; /* its settings, once it has ended with any */
};

struct tasks {
    struct task *at;
    size_t count;
};

/* The entries that an op reads: one, unless the core slices it. */
struct scopes {
    struct qmat_tuning_entry *at; /* they own their strings */
    size_t count;
};

static bool share_an_entry(const struct op_spec *a, const struct op_spec *b)
{
    return a->op == b->op && a->size.type == b->size.type && a->size.m == b->size.m &&
           a->size.k == b->size.k && a->size.n == b->size.n &&
           memcmp(a->size.params, b->size.params, sizeof a->size.params) == 0 &&
           a->heads == b->heads && a->node.kv_heads == b->node.kv_heads && a->node.dv == b->node.dv;
}

static uint64_t first_of_octave(uint64_t length)
{
    uint64_t end = 1;
    while (end < length)
        end *= 2;
    return end / 2 + 1;
}

/* An entry serves n, and the length of a cache, to a factor of 2. */
static struct op_spec at_least_sizes(struct op_spec spec)
{
    spec.size.n = first_of_octave(spec.size.n);
    if (spec.op->node)
        spec.size.m = first_of_octave(spec.size.m);
    return spec;
}

static void add_to_task(struct tasks *tasks, const struct model_op *op,
                        enum qmat_precision precision)
{
    const struct op_spec least = at_least_sizes(op->spec);
    size_t i = 0;
    for (; i < tasks->count; i++) {
        const struct op_spec other = at_least_sizes(tasks->at[i].first.spec);
        if (tasks->at[i].precision == precision && share_an_entry(&least, &other))
            break;
    }
    if (i == tasks->count) {
        tasks->at = must_grow(tasks->at, tasks->count++, sizeof *tasks->at);
        tasks->at[i] = (struct task){*op, .precision = precision};
    } else {
        tasks->at[i].first.share += op->share;
    }
    struct task *task = &tasks->at[i];
    task->ops =
        (const struct model_op **) must_grow((void *) task->ops, task->op_count, sizeof(void *));
    task->ops[task->op_count++] = op;
}

static int by_share(const void *a, const void *b)
{
    const struct task *left = a, *right = b;
    const int order = model_op_by_share(&left->first, &right->first);
    return order ? order : (int) right->precision - (int) left->precision;
}

/* Each batch size weighs the same: a token's time counts as much as a prompt's. */
static struct tasks plan(const struct model_workload *workload, const struct list *precisions)
{
    struct tasks tasks = {0};
    for (size_t i = 0; i < workload->count * precisions->count; i++) {
        const struct model_ops *batch = &workload->batches[i / precisions->count];
        for (size_t j = 0; j < batch->count; j++)
            add_to_task(&tasks, &batch->at[j],
                        (enum qmat_precision) precisions->at[i % precisions->count]);
    }
    if (tasks.count)
        qsort(tasks.at, tasks.count, sizeof *tasks.at, by_share);
    return tasks;
}

/* Time that a search does not use goes to those after it. */
static double seconds_for(const struct tuner *tuner, const struct tasks *tasks, size_t index)
{
    double all = 0, later = 0;
    for (size_t i = 0; i < tasks->count; i++) {
        all += tasks->at[i].first.share;
        later += i >= index ? tasks->at[i].first.share : 0;
    }
    const double even = EVEN_PART / (double) tasks->count, uneven = (1 - EVEN_PART) / all;
    return (tuner->deadline - seconds_now()) * (even + uneven * tasks->at[index].first.share) /
           (even * (double) (tasks->count - index) + uneven * later);
}

/* The latest different finds at this batch size. Those for attention do not suit products. */
static void choose_hints(const struct tasks *tasks, size_t index, const char *hints[MAX_HINTS])
{
    const struct op_spec *spec = &tasks->at[index].first.spec;
    size_t count = 0;
    for (size_t i = index; i-- > 0 && count < MAX_HINTS;) {
        const struct task *other = &tasks->at[i];
        bool is_new = other->found && other->first.spec.size.n == spec->size.n &&
                      other->first.spec.op->node == spec->op->node;
        for (size_t j = 0; j < count && is_new; j++)
            is_new = strcmp(hints[j], other->found) != 0;
        if (is_new)
            hints[count++] = other->found;
    }
}

/* The least n and cache that the entry serves, and an odd number of rows, so that all end inside a
 * tile. With few rows, the reference can afford many tokens. */
static struct op_spec tail_of(const struct op_spec *spec)
{
    struct op_spec tail = at_least_sizes(*spec);
    if (spec->op->kind)
        tail.size.m = MIN(tail.size.m | 1, TAIL_ROWS);
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && tail.fused.outputs[i].m; i++) {
        struct output_case *it = &tail.fused.outputs[i];
        it->m = it->head_size ? MIN(it->m, roundup(TAIL_ROWS, it->head_size))
                              : MIN(it->m | 1, TAIL_ROWS);
    }
    return tail;
}

/* Each op is timed on ordinary activations. A product is checked with outliers too, which slow some
 * kernels down. */
static enum qmat_status add_shapes(const struct tuner *tuner, const struct task *task,
                                   struct ab_timing *ab)
{
    const struct op_spec tail = tail_of(&task->first.spec);
    enum qmat_status status = host_use_defaults(&tuner->host);
    const size_t count = task->op_count, last = tail.op->node ? count : 2 * count;
    for (size_t i = 0; i <= last && !status; i++) {
        const bool is_timed = i < count;
        const struct op_spec *spec = i == last ? &tail : &task->ops[is_timed ? i : i - count]->spec;
        const struct timed_op_params params = {task->precision, .outliers = !is_timed,
                                               .untimed = !is_timed, .in_turns = count > 1};
        struct timed_op *op = NULL;
        status = timed_op_create(ab->device, spec, &params, &op);
        ab_add_shape(ab, op, is_timed);
    }
    return status;
}

static void note_scope(void *data, const struct qmat_tuning_entry *op)
{
    struct scopes *scopes = data;
    for (size_t i = 0; i < scopes->count; i++) {
        const struct qmat_tuning_entry *it = &scopes->at[i];
        if (strcmp(it->op, op->op) == 0 && strcmp(it->shape, op->shape) == 0 &&
            it->type == op->type && it->least_n == op->least_n)
            return;
    }
    scopes->at = must_grow(scopes->at, scopes->count, sizeof *scopes->at);
    scopes->at[scopes->count++] = *QMAT_PARAMS(
        qmat_tuning_entry, .plugin = must_format("%s", op->plugin), .op = must_format("%s", op->op),
        .shape = must_format("%s", op->shape), .type = op->type, .precision = op->precision,
        .least_n = op->least_n, .most_n = op->most_n, .settings = must_format("%s", op->settings));
}

static void scopes_free(struct scopes *scopes)
{
    for (size_t i = 0; i < scopes->count; i++) {
        const struct qmat_tuning_entry *it = &scopes->at[i];
        const char *strings[] = {it->plugin, it->op, it->shape, it->settings};
        for (size_t j = 0; j < COUNT_OF(strings); j++)
            free((char *) strings[j]);
    }
    free(scopes->at);
}

/* With the settings that the file has for each. There is at least one, unless this fails. */
static enum qmat_status find_scopes(const struct tuner *tuner, struct ab_timing *ab,
                                    struct scopes *scopes)
{
    enum qmat_status status = host_use_defaults(&tuner->host);
    qmat_device_watch_ops(ab->device, note_scope, scopes);
    if (!status)
        status = ab_dry_run(ab, "");
    qmat_device_watch_ops(ab->device, NULL, NULL);
    if (status || scopes->count)
        return status;
    qmat_fail(QMAT_FAILED, "it reached no plugin");
    return QMAT_FAILED;
}

/* If the defaults have won, the op's own entries go. Where that leaves it to an entry for other
 * shapes too, it gets one that keeps the defaults. */
static void save(struct tuner *tuner, struct ab_timing *ab, const struct scopes *scopes,
                 const struct search_result *result)
{
    bool saved = true;
    for (size_t i = 0; i < scopes->count && saved; i++)
        saved = tuner_save(tuner, scopes->at[i], result->settings, result);
    struct scopes now = {0};
    if (saved && !*result->settings && find_scopes(tuner, ab, &now) == QMAT_OK) {
        for (size_t i = 0; i < now.count && saved; i++) {
            if (*now.at[i].settings)
                saved = tuner_save(tuner, now.at[i], result->as_defaults, result);
        }
    }
    scopes_free(&now);
    tuner->saved += saved;
}

static void report(struct tuner *tuner, const struct task *task,
                   const struct qmat_tuning_entry *scope, const struct search_result *result)
{
    const struct model_op *op = &task->first;
    char *cells[] = {must_format("%" PRIu64, op->spec.size.m),
                     must_format("%" PRIu64, op->spec.size.k),
                     must_format("%.0f%%", 100 * op->share)};
    char *columns =
        must_format(FIRST_COLUMNS, op->layer, op->spec.op->name, cells[0], cells[1], cells[2]);
    tuner_report(tuner, columns, scope, result);
    free(columns);
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        free(cells[i]);
}

static void run_task(struct tuner *tuner, struct tasks *tasks, size_t index)
{
    struct task *task = &tasks->at[index];
    char *label = must_format("%s at n=%" PRIu64 ", precision %s", task->first.layer,
                              task->first.spec.size.n, precision_name(task->precision));
    struct search_params params = {label,
                                   .deadline = seconds_now() + seconds_for(tuner, tasks, index),
                                   .hint_deadline = tuner->deadline};
    choose_hints(tasks, index, params.hints);
    progress("%s", label);
    tuner->searches_left--;

    struct ab_timing ab = {tuner->host.device, .tolerated_ratio = 1};
    struct scopes scopes = {0};
    struct search_result result = {0};
    enum qmat_status status = add_shapes(tuner, task, &ab);
    if (!status)
        status = find_scopes(tuner, &ab, &scopes);
    if (!status) {
        params.saved = scopes.at->settings;
        status = search_settings(&ab, &params, &result);
    }
    if (status) {
        tuner_fail(tuner, label, status);
    } else {
        if (strcmp(result.settings, params.saved) != 0)
            save(tuner, &ab, &scopes, &result);
        report(tuner, task, scopes.at, &result);
        task->found = *result.settings ? must_format("%s", result.settings) : NULL;
    }
    search_result_free(&result);
    scopes_free(&scopes);
    ab_free(&ab);
    free(label);
}

void tune_model(struct tuner *tuner, const struct arguments *arguments, const struct model *model)
{
    struct model_workload workload;
    if (!model_workload_read(arguments, model, &tuner->host, 1, &workload)) {
        tuner->failed = true;
        model_workload_free(&workload);
        return;
    }
    struct tasks tasks = plan(&workload, &tuner->precisions);
    char *columns = must_format(FIRST_COLUMNS, "layer", "op", "m", "k", "share");
    tuner_start(tuner, arguments->operands[0], columns, tasks.count);
    free(columns);
    for (size_t i = 0; i < tasks.count && tuner_can_continue(tuner); i++)
        run_task(tuner, &tasks, i);
    tuner_finish(tuner);
    for (size_t i = 0; i < tasks.count; i++) {
        free((void *) tasks.at[i].ops);
        free(tasks.at[i].found);
    }
    free(tasks.at);
    model_workload_free(&workload);
}
