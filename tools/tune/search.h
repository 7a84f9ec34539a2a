/* The search for the best settings for one kind of op. It works for any op and plugin, because it
 * only watches which settings the plugin reads while the op is recorded. */
#ifndef QMAT_TOOLS_TUNE_SEARCH_H
#define QMAT_TOOLS_TUNE_SEARCH_H

#include "ab_timing.h"

#define MAX_HINTS 3

struct search_params {
    const char *label;            /* for the progress line and warnings */
    const char *saved;            /* the settings that are tuned now, or "" */
    const char *hints[MAX_HINTS]; /* settings that did well on similar ops; NULL for none */
    /* By seconds_now(). No candidate is started after the first, and no hint after the second. */
    double deadline, hint_deadline;
};

struct search_result {
    char *settings;    /* for the caller to free(); "" for the defaults */
    char *as_defaults; /* likewise; a setting at its default value, or NULL if it is not tunable */
    bool tunable;      /* the op reads a setting with candidates */
    bool finished;     /* before the deadline */
    size_t tried;
    double default_us, tuned_us; /* 0 unless `settings` have just beaten the defaults */
};

/* Fails if the defaults do, or if the device is lost. The cause is in qmat_last_error(). */
enum qmat_status search_settings(struct ab_timing *ab, const struct search_params *params,
                                 struct search_result *result);

void search_result_free(struct search_result *result);

/* From now on, SIGINT or SIGTERM ends searches as their deadline does. A second one kills. */
void search_catch_signals(void);

/* The signal that has come, or 0. */
int search_caught_signal(void);

#endif
