/* The profile by op: the time of each stage by the device's clock, as a table and as a trace. */
#ifndef TIMELINE_H
#define TIMELINE_H

#include "program.h"

/* One stream's. It starts as zeros. */
struct timeline {
    struct timeline_row *rows; /* one for all stages of the same name */
    size_t row_count;
    uint64_t end; /* of the latest stage, on the host's clock */
    int track;    /* in the trace */
};

/* Starts a trace in the JSON format that Perfetto and chrome://tracing open. NULL, with a message,
 * if it cannot. */
FILE *trace_open(const char *path);

/* Counts the latest run of a part's list, which was submitted at `submitted` by the host's clock.
 */
void timeline_add(struct timeline *timeline, const struct plan *plan, const struct part *part,
                  uint64_t submitted);

/* Prints the table, completes the trace, and frees the rows. */
void timeline_finish(struct timeline *timeline, const struct adapter *adapter, uint64_t graphs);

#endif
