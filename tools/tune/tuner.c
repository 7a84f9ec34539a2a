#include "tuner.h"

#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ROW "%s%-7s %-9s %-7s %-22s %5s %10s %10s  %s"

void tuner_start(struct tuner *tuner, const char *subject, const char *first_columns,
                 size_t searches)
{
    const struct qmat_device_info *info = tuner->host.info;
    say("%s: %s, driver %s; %s", info->id, info->name, info->driver, subject);
    say(ROW, first_columns, "type", "precision", "n", "plugin", "tried", "default us", "tuned us",
        "settings");
    tuner->searches_left = searches;
}

static char *range_text(const struct qmat_tuning_entry *scope)
{
    if (scope->most_n == UINT32_MAX)
        return must_format("%" PRIu32 "-", scope->least_n);
    return scope->least_n == scope->most_n
               ? must_format("%" PRIu32, scope->least_n)
               : must_format("%" PRIu32 "-%" PRIu32, scope->least_n, scope->most_n);
}

void tuner_report(struct tuner *tuner, const char *first_columns,
                  const struct qmat_tuning_entry *scope, const struct search_result *result)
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
    char *range = range_text(scope);
    say(ROW, first_columns, qmat_type_get(scope->type)->name, precision_name(scope->precision),
        range, scope->plugin, tried, default_us, tuned_us,
        *result->settings ? result->settings : none);
    free(range);
    tuner->cut_short += !result->finished;
}

void tuner_finish(const struct tuner *tuner)
{
    say("Saved %zu %s in %s", tuner->saved, tuner->saved == 1 ? "change" : "changes",
        qmat_device_get_tuning(tuner->host.device)->path);
    const bool interrupted = search_caught_signal();
    if (!tuner->must_stop && tuner->cut_short + tuner->searches_left > 0)
        say("%s: searches cut short (+): %zu, not begun: %zu. %s goes on from here.",
            interrupted ? "Interrupted" : "Time ran out", tuner->cut_short, tuner->searches_left,
            interrupted ? "Another run" : "A run with more --seconds");
}

bool tuner_can_continue(const struct tuner *tuner)
{
    return !tuner->must_stop && !search_caught_signal() && seconds_now() < tuner->deadline;
}

void tuner_fail(struct tuner *tuner, const char *label, enum qmat_status status)
{
    complain("%s: %s", label, qmat_last_error());
    tuner->failed = true;
    tuner->must_stop |= status == QMAT_DEVICE_LOST;
}

bool tuner_save(struct tuner *tuner, struct qmat_tuning_entry scope, const char *settings,
                const struct search_result *result)
{
    char *note = result->tuned_us > 0
                     ? must_format("%.2f us to %.2f us, qmat %s", result->default_us,
                                   result->tuned_us, qmat_version())
                     : must_format("the defaults, qmat %s", qmat_version());
    scope.settings = settings;
    scope.note = note;
    const bool saved = qmat_device_save_tuning(tuner->host.device, &scope) == QMAT_OK;
    if (!saved) {
        complain("%s", qmat_last_error());
        tuner->failed = tuner->must_stop = true;
    }
    free(note);
    return saved;
}
