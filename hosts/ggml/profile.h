/* Where the time goes, for GGML_QMAT_PROFILE. */
#ifndef PROFILE_H
#define PROFILE_H

#include "batch.h"

/* Nanoseconds, from the start of a stream's first graph to the end of its last. */
struct profile {
    uint64_t first, last;
    uint64_t inside; /* the adapter's graphs; the next three are parts of it */
    uint64_t recording, kernels, copies;
    uint64_t copy_out; /* ggml copying results out of the adapter's buffers */
    uint64_t batches;
};

uint64_t profile_clock(void);

/* Runs a batch whose stages have a list each, which is what tells them apart. */
bool profile_run(struct profile *profile, qmat_list *const lists[STAGES]);

/* Counts a graph that began at `start` and ends now. */
void profile_graph(struct profile *profile, uint64_t start);

/* Counts a copy of a result that began at `start` and ends now, for this thread's next graph. */
void profile_copy_out(uint64_t start);

void profile_report(const struct profile *profile);

#endif
