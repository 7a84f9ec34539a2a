/* Where a stream's time goes, for GGML_QMAT_PROFILE. */
#ifndef PROFILE_H
#define PROFILE_H

#include "plan.h"

/* Sums, from the start of a stream's first graph to the end of its last. */
struct profile {
    uint64_t start, end;
    uint64_t graphs, plans, recordings;
    uint64_t steps, stages, fallbacks, submissions;
    uint64_t inputs, async_copies;
    uint64_t device_ns, planning_ns, recording_ns, submitting_ns, waiting_ns;
    struct traffic traffic_at_start, traffic_at_end; /* the adapter's, over all streams */
};

uint64_t profile_clock(void);

/* The caller holds the lock. */
void profile_begin_graph(struct profile *profile, const struct adapter *adapter);
void profile_end_graph(struct profile *profile, const struct adapter *adapter);

uint64_t count_ops(const struct plan *plan);
uint64_t count_stages(const struct plan *plan);

void profile_report(const struct profile *profile);

#endif
