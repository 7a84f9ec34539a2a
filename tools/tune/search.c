/* Coordinate descent: changes one setting at a time, first to the candidates next to its value,
 * and, when those bring no more gain, to all its candidates. Nearly all of the time goes into
 * compiling, so settings that the plugin declines cost next to nothing. */
#include "search.h"

#include "core/common/assignments.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MAX_READINGS 64

/* The settings that an op has read, in that order, with their values. */
struct readings {
    size_t count;
    struct reading {
        const struct qmat_setting *setting;
        int64_t value;
    } at[MAX_READINGS];
};

struct search {
    struct ab_timing *ab;
    const struct search_params *params;
    double deadline;
    const char *best;
    struct readings read_by_best;
    struct readings latest;
    char **tried;
    size_t tried_count;
    size_t improvements;
    bool out_of_time, device_lost;
};

static volatile sig_atomic_t caught_signal;

static void note_signal(int number)
{
    caught_signal = number;
}

void search_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM};
    const struct sigaction once = {.sa_handler = note_signal,
                                   .sa_flags = SA_RESETHAND | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &once, NULL);
    }
}

int search_caught_signal(void)
{
    return caught_signal;
}

/* Gives `readings->count` for a setting that was not read. */
static size_t index_of(const struct readings *readings, const struct qmat_setting *setting)
{
    size_t i = 0;
    while (i < readings->count && readings->at[i].setting != setting)
        i++;
    return i;
}

static void note_reading(void *data, const struct qmat_setting *setting, int64_t value)
{
    struct readings *readings = data;
    size_t i = index_of(readings, setting);
    if (i == MAX_READINGS)
        return;
    readings->at[i] = (struct reading){setting, value};
    readings->count = MAX(readings->count, i + 1);
}

static enum qmat_status dry_run(struct search *search, const char *settings, struct readings *read)
{
    search->latest.count = 0;
    enum qmat_status status = ab_dry_run(search->ab, settings);
    *read = search->latest;
    search->device_lost |= status == QMAT_DEVICE_LOST;
    return status;
}

static char *with_setting(const char *settings, const struct qmat_setting *setting, int64_t value)
{
    return must_format("%s%s%s=%" PRId64, settings, *settings ? " " : "", setting->name, value);
}

/* A canonical form of `settings`: each name once, in the order of reading, and none that the op no
 * longer reads, as happens after a change of kernel. */
static char *canonical_form(const char *settings, const struct readings *read)
{
    char *canonical = must_format("%s", "");
    for (const struct reading *reading = read->at; reading < read->at + read->count; reading++) {
        if (!find_assignment(settings, reading->setting->name, &(int64_t){0}))
            continue;
        char *longer = with_setting(canonical, reading->setting, reading->value);
        free(canonical);
        canonical = longer;
    }
    return canonical;
}

/* Takes ownership of `settings`, and returns them, or NULL if they have been tried before. */
static const char *remember(struct search *search, char *settings)
{
    for (size_t i = 0; i < search->tried_count; i++) {
        if (strcmp(search->tried[i], settings) == 0) {
            free(settings);
            return NULL;
        }
    }
    search->tried =
        (char **) must_grow((void *) search->tried, search->tried_count, sizeof(char *));
    return search->tried[search->tried_count++] = settings;
}

static bool must_stop(struct search *search)
{
    search->out_of_time |= caught_signal || seconds_now() >= search->deadline;
    return search->out_of_time || search->device_lost;
}

/* Also warns of settings that fail or give a wrong result. */
static bool is_accepted(struct search *search, const char *settings, enum outcome outcome)
{
    if (outcome == OUTCOME_WRONG)
        complain("warning: %s: discarding %s: the result is wrong", search->params->label,
                 settings);
    if (outcome == OUTCOME_FAILED)
        complain("warning: %s: discarding %s: %s", search->params->label, settings,
                 qmat_last_error());
    search->device_lost |= outcome == OUTCOME_DEVICE_LOST;
    return outcome == OUTCOME_ACCEPTED;
}

/* Times `proposal` against the best so far. Returns false if the plugin declines it, or if it no
 * longer reads the setting `required`, which may be NULL. */
static bool try_settings(struct search *search, const char *proposal,
                         const struct qmat_setting *required)
{
    if (must_stop(search))
        return true;
    progress("%s, %.0f s left: %s", search->params->label,
             MAX(search->params->deadline - seconds_now(), 0), proposal);
    struct readings read;
    enum qmat_status status = dry_run(search, proposal, &read);
    /* Any other failure recurs in the A/B timing, which reports it. */
    if (status == QMAT_UNSUPPORTED || (required && index_of(&read, required) == read.count))
        return false;
    const char *settings = remember(search, canonical_form(proposal, &read));
    if (settings && is_accepted(search, settings, ab_compare(search->ab, settings))) {
        search->best = settings;
        search->read_by_best = read;
        search->improvements++;
    }
    return true;
}

static bool is_between(int64_t value, int64_t a, int64_t b)
{
    return value > MIN(a, b) && value < MAX(a, b);
}

/* Whether to try `to`: the candidates next to the current value, or all others if `far`. */
static bool is_in_reach(const struct reading *from, int64_t to, bool far)
{
    for (size_t i = 0; i < from->setting->candidate_count && !far; i++)
        if (is_between(from->setting->candidates[i], from->value, to))
            return false;
    return to != from->value;
}

/* Tiles must fit together, so a change that is refused alone may pass with a second one. */
static void try_with_second_change(struct search *search, const char *proposal,
                                   const struct qmat_setting *changed)
{
    bool passed = false;
    for (size_t i = 0; i < search->read_by_best.count && !passed; i++) {
        const struct reading other = search->read_by_best.at[i];
        for (size_t j = other.setting->candidate_count;
             other.setting != changed && !passed && j-- > 0;) {
            if (!is_in_reach(&other, other.setting->candidates[j], false))
                continue;
            char *both = with_setting(proposal, other.setting, other.setting->candidates[j]);
            passed = try_settings(search, both, changed);
            free(both);
        }
    }
}

/* Tries other values of one setting, until one is faster. Defaults are conservative, so the last
 * candidates, which are the large ones, go first. */
static bool vary(struct search *search, size_t index, bool far)
{
    const struct reading from = search->read_by_best.at[index];
    const size_t before = search->improvements;
    for (size_t i = from.setting->candidate_count; search->improvements == before && i-- > 0;) {
        if (!is_in_reach(&from, from.setting->candidates[i], far))
            continue;
        char *proposal = with_setting(search->best, from.setting, from.setting->candidates[i]);
        /* A node whose settings are declined goes to another kernel, which does not read them. */
        if (!try_settings(search, proposal, from.setting))
            try_with_second_change(search, proposal, from.setting);
        free(proposal);
    }
    return search->improvements > before;
}

static void descend(struct search *search)
{
    for (bool far = false; !must_stop(search);) {
        const size_t before = search->improvements;
        for (size_t i = 0; i < search->read_by_best.count;)
            if (!vary(search, i, far))
                i++;
        if (search->improvements == before && far)
            return;
        far = search->improvements == before;
    }
}

static enum qmat_status use_defaults_as_baseline(struct search *search)
{
    enum outcome outcome = ab_set_baseline(search->ab, "");
    if (outcome == OUTCOME_WRONG)
        return qmat_fail(QMAT_FAILED, "the result is wrong even with the default settings");
    return outcome == OUTCOME_ACCEPTED ? QMAT_OK
           : outcome == OUTCOME_FAILED ? QMAT_FAILED
                                       : QMAT_DEVICE_LOST;
}

/* The first baseline is the saved settings, if these shapes can use them, and else the defaults.
 * `fallback` is what to report if nothing faster is found. */
static enum qmat_status start(struct search *search, const char **fallback)
{
    const char *saved = *fallback = search->params->saved;
    struct readings read;
    if (*saved && !dry_run(search, saved, &read)) {
        if (is_accepted(search, saved, ab_set_baseline(search->ab, saved))) {
            search->best = saved;
            search->read_by_best = read;
            remember(search, canonical_form(saved, &read));
            try_settings(search, "", NULL);
            return QMAT_OK;
        }
        *fallback = "";
    }
    search->best = remember(search, must_format("%s", ""));
    return use_defaults_as_baseline(search);
}

static enum qmat_status run(struct search *search, struct search_result *result,
                            const char **settings)
{
    enum qmat_status status = dry_run(search, "", &search->read_by_best);
    result->tunable = search->read_by_best.count > 0;
    if (status || !result->tunable)
        return status;
    const struct reading *first = search->read_by_best.at;
    result->as_defaults = with_setting("", first->setting, first->value);
    status = start(search, settings);
    if (status)
        return status;
    for (size_t i = 0; i < MAX_HINTS && search->params->hints[i]; i++)
        try_settings(search, search->params->hints[i], NULL);
    search->deadline = search->params->deadline;
    descend(search);
    if (search->device_lost || !search->improvements)
        return QMAT_OK;

    /* The best of many noisy comparisons may owe its place to luck, so confirm it against the
     * defaults in a new one. */
    if (*search->best)
        status = use_defaults_as_baseline(search);
    if (!status && *search->best &&
        !is_accepted(search, search->best, ab_compare(search->ab, search->best)))
        return QMAT_OK;
    *settings = search->best;
    result->default_us = *search->best ? search->ab->baseline_us : 0;
    result->tuned_us = *search->best ? search->ab->candidate_us : 0;
    return status;
}

enum qmat_status search_settings(struct ab_timing *ab, const struct search_params *params,
                                 struct search_result *result)
{
    struct search search = {.ab = ab, .params = params, .deadline = params->hint_deadline};
    const char *settings = params->saved;
    *result = (struct search_result){0};
    qmat_device_watch(ab->device, note_reading, &search.latest);
    enum qmat_status status = run(&search, result, &settings);
    qmat_device_watch(ab->device, NULL, NULL);

    result->settings = must_format("%s", settings);
    result->finished = !search.out_of_time;
    result->tried = search.tried_count;
    for (size_t i = 0; i < search.tried_count; i++)
        free(search.tried[i]);
    free((void *) search.tried);
    return search.device_lost ? QMAT_DEVICE_LOST : status;
}

void search_result_free(struct search_result *result)
{
    free(result->settings);
    free(result->as_defaults);
}
