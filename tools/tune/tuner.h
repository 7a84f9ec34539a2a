/* One run of qmat tune: its searches, each of which is saved and reported as soon as it ends. */
#ifndef QMAT_TOOLS_TUNER_H
#define QMAT_TOOLS_TUNER_H

#include "search.h"
#include "tools/cli/host.h"
#include "tools/files/model.h"

struct tuner {
    struct host host;
    struct list precisions;
    double deadline;
    size_t searches_left; /* not yet begun */
    size_t saved, cut_short;
    bool failed, must_stop;
};

/* The two kinds of run, in files of those names. */
void tune_types(struct tuner *tuner, const struct arguments *arguments);
void tune_model(struct tuner *tuner, const struct arguments *arguments, const struct model *model);

/* Prints the heading. `first_columns` come before the usual ones, here and in each row. */
void tuner_start(struct tuner *tuner, const char *subject, const char *first_columns,
                 size_t searches);
void tuner_report(struct tuner *tuner, const char *first_columns,
                  const struct qmat_tuning_entry *scope, const struct search_result *result);
void tuner_finish(const struct tuner *tuner);

bool tuner_can_continue(const struct tuner *tuner);

/* For a search that failed, with the cause in qmat_last_error(). */
void tuner_fail(struct tuner *tuner, const char *label, enum qmat_status status);

/* Gives the scope those settings, and the result's times as a note. Complains if it fails. */
bool tuner_save(struct tuner *tuner, struct qmat_tuning_entry scope, const char *settings,
                const struct search_result *result);

#endif
