/* The search for the best settings for one kind of op. It works for any op and plugin, because it
 * only watches which settings the plugin reads while the op is recorded. */
#ifndef QMAT_TOOLS_TUNE_SEARCH_H
#define QMAT_TOOLS_TUNE_SEARCH_H

#include "ab_timing.h"

struct search_params {
    const char *label; /* for the progress line and warnings */
    const char *saved; /* the settings that are tuned now, or "" */
    const char *hint;  /* settings that did well on similar ops, or "" */
    double deadline;   /* by seconds_now(); no candidate is started after it */
};

struct search_result {
    char *settings; /* for the caller to free(); "" for the defaults */
    bool tunable;   /* the op reads a setting with candidates */
    bool finished;  /* before the deadline */
    size_t tried;
    double default_us, tuned_us; /* 0 unless `settings` have just beaten the defaults */
};

/* Fails if the defaults do, or if the device is lost. The cause is in qmat_last_error(). */
enum qmat_status search_settings(struct ab_timing *ab, const struct search_params *params,
                                 struct search_result *result);

#endif
