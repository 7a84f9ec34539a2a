/* Climbs one setting at a time: first to the candidates next to its value, and when that gains no
 * more, to all. Nearly all of the time goes into compiling, so a refusal costs next to nothing. */
#include "search.h"

#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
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
    struct duel *duel;
    const struct search_params *params;
    const char *best;
    struct readings under_best;
    struct readings latest;
    char **tried;
    size_t tried_count;
    size_t wins;
    bool out_of_time, device_lost;
};

/* The count, if it was not read. */
static size_t place_of(const struct readings *readings, const struct qmat_setting *setting)
{
    size_t i = 0;
    while (i < readings->count && readings->at[i].setting != setting)
        i++;
    return i;
}

static void note_reading(void *data, const struct qmat_setting *setting, int64_t value)
{
    struct readings *readings = data;
    size_t i = place_of(readings, setting);
    if (i == MAX_READINGS)
        return;
    readings->at[i] = (struct reading){setting, value};
    readings->count = MAX(readings->count, i + 1);
}

static enum qmat_status probe(struct search *search, const char *settings, struct readings *read)
{
    search->latest.count = 0;
    enum qmat_status status = duel_probe(search->duel, settings);
    *read = search->latest;
    search->device_lost |= status == QMAT_DEVICE_LOST;
    return status;
}

static char *with(const char *settings, const struct qmat_setting *setting, int64_t value)
{
    return must_format("%s%s%s=%" PRId64, settings, *settings ? " " : "", setting->name, value);
}

static bool assigns(const char *settings, const char *name)
{
    for (const char *at = settings; (at = strstr(at, name)); at++)
        if ((at == settings || strchr(" \t,", at[-1])) && at[strlen(name)] == '=')
            return true;
    return false;
}

/* Without repeats, and without what the op no longer reads, as after a change of kernel. */
static char *tidied(const char *settings, const struct readings *read)
{
    char *tidy = must_format("%s", "");
    for (const struct reading *reading = read->at; reading < read->at + read->count; reading++) {
        if (!assigns(settings, reading->setting->name))
            continue;
        char *longer = with(tidy, reading->setting, reading->value);
        free(tidy);
        tidy = longer;
    }
    return tidy;
}

/* Takes `settings` over, and gives NULL if they have been tried. */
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
    search->out_of_time |= seconds_now() >= search->params->deadline;
    return search->out_of_time || search->device_lost;
}

static bool wins(struct search *search, const char *settings, enum outcome outcome)
{
    if (outcome == OUTCOME_WRONG)
        complain("warning: %s: discarding %s: the result is wrong", search->params->label,
                 settings);
    if (outcome == OUTCOME_FAILED)
        complain("warning: %s: discarding %s: %s", search->params->label, settings,
                 qmat_last_error());
    search->device_lost |= outcome == OUTCOME_DEVICE_LOST;
    return outcome == OUTCOME_WON;
}

/* False if the plugin refuses them, or no longer reads the setting that is `at_issue`, if any. */
static bool try_settings(struct search *search, const char *wish,
                         const struct qmat_setting *at_issue)
{
    if (must_stop(search))
        return true;
    progress("%s, %.0f s left: %s", search->params->label, search->params->deadline - seconds_now(),
             wish);
    struct readings read;
    enum qmat_status status = probe(search, wish, &read);
    /* Any other failure comes again in the duel, which reports it. */
    if (status == QMAT_UNSUPPORTED || (at_issue && place_of(&read, at_issue) == read.count))
        return false;
    const char *settings = remember(search, tidied(wish, &read));
    if (settings && wins(search, settings, duel_challenge(search->duel, settings))) {
        search->best = settings;
        search->under_best = read;
        search->wins++;
    }
    return true;
}

static bool is_between(int64_t value, int64_t a, int64_t b)
{
    return value > MIN(a, b) && value < MAX(a, b);
}

static bool is_in_reach(const struct reading *from, int64_t to, bool far)
{
    for (size_t i = 0; i < from->setting->candidate_count && !far; i++)
        if (is_between(from->setting->candidates[i], from->value, to))
            return false;
    return to != from->value;
}

/* Tiles must fit together, so a change that is refused alone may pass with a second one. */
static void try_with_another(struct search *search, const char *wish,
                             const struct qmat_setting *changed)
{
    bool passed = false;
    for (size_t i = 0; i < search->under_best.count && !passed; i++) {
        const struct reading other = search->under_best.at[i];
        for (size_t j = other.setting->candidate_count;
             other.setting != changed && !passed && j-- > 0;) {
            if (!is_in_reach(&other, other.setting->candidates[j], false))
                continue;
            char *both = with(wish, other.setting, other.setting->candidates[j]);
            passed = try_settings(search, both, changed);
            free(both);
        }
    }
}

/* Until the first win. Defaults are cautious, so the last candidates, the large ones, go first. */
static bool vary(struct search *search, size_t index, bool far)
{
    const struct reading from = search->under_best.at[index];
    const size_t wins_before = search->wins;
    for (size_t i = from.setting->candidate_count; search->wins == wins_before && i-- > 0;) {
        if (!is_in_reach(&from, from.setting->candidates[i], far))
            continue;
        char *wish = with(search->best, from.setting, from.setting->candidates[i]);
        if (!try_settings(search, wish, NULL))
            try_with_another(search, wish, from.setting);
        free(wish);
    }
    return search->wins > wins_before;
}

static void climb(struct search *search)
{
    for (bool far = false; !must_stop(search);) {
        const size_t wins_before = search->wins;
        for (size_t i = 0; i < search->under_best.count;)
            if (!vary(search, i, far))
                i++;
        if (search->wins == wins_before && far)
            return;
        far = search->wins == wins_before;
    }
}

static enum qmat_status seat_defaults(struct search *search)
{
    enum outcome outcome = duel_seat(search->duel, "");
    if (outcome == OUTCOME_WRONG)
        return qmat_fail(QMAT_FAILED, "the result is wrong even with the default settings");
    return outcome == OUTCOME_WON      ? QMAT_OK
           : outcome == OUTCOME_FAILED ? QMAT_FAILED
                                       : QMAT_DEVICE_LOST;
}

/* What is tuned now holds its place until it is beaten, if these shapes can use it. */
static enum qmat_status start(struct search *search, const char **unless_beaten)
{
    const char *earlier = *unless_beaten = search->params->earlier;
    struct readings read;
    if (*earlier && !probe(search, earlier, &read)) {
        if (wins(search, earlier, duel_seat(search->duel, earlier))) {
            search->best = earlier;
            search->under_best = read;
            remember(search, tidied(earlier, &read));
            try_settings(search, "", NULL);
            return QMAT_OK;
        }
        *unless_beaten = "";
    }
    search->best = remember(search, must_format("%s", ""));
    return seat_defaults(search);
}

static enum qmat_status run(struct search *search, struct finding *finding, const char **settings)
{
    enum qmat_status status = probe(search, "", &search->under_best);
    finding->tunable = search->under_best.count > 0;
    if (status || !finding->tunable)
        return status;
    status = start(search, settings);
    if (status)
        return status;
    try_settings(search, search->params->hint, NULL);
    climb(search);
    if (search->device_lost || !search->wins)
        return QMAT_OK;

    /* Each win was picked from many tries. A fresh duel has no such luck in it. */
    if (*search->best)
        status = seat_defaults(search);
    if (!status && *search->best &&
        !wins(search, search->best, duel_challenge(search->duel, search->best)))
        return QMAT_OK;
    *settings = search->best;
    finding->default_us = *search->best ? search->duel->holder_us : 0;
    finding->tuned_us = *search->best ? search->duel->challenger_us : 0;
    return status;
}

enum qmat_status search_settings(struct duel *duel, const struct search_params *params,
                                 struct finding *finding)
{
    struct search search = {.duel = duel, .params = params};
    const char *settings = params->earlier;
    *finding = (struct finding){0};
    qmat_device_watch(duel->device, note_reading, &search.latest);
    enum qmat_status status = run(&search, finding, &settings);
    qmat_device_watch(duel->device, NULL, NULL);

    finding->settings = must_format("%s", settings);
    finding->finished = !search.out_of_time;
    finding->tried = search.tried_count;
    for (size_t i = 0; i < search.tried_count; i++)
        free(search.tried[i]);
    free((void *) search.tried);
    return search.device_lost ? QMAT_DEVICE_LOST : status;
}
