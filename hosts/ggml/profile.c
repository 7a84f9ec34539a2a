#include "profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

uint64_t profile_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

void profile_begin_graph(struct profile *profile, const struct adapter *adapter)
{
    if (profile->graphs++ == 0) {
        *profile = (struct profile){.graphs = 1, .start = profile_clock()};
        profile->traffic_at_start = adapter->traffic;
    }
}

void profile_end_graph(struct profile *profile, const struct adapter *adapter)
{
    profile->end = profile_clock();
    profile->traffic_at_end = adapter->traffic;
}

uint64_t count_stages(const struct plan *plan)
{
    uint64_t stages = 0;
    for (size_t first = 0; first < plan->step_count; first = stage_end(plan, first))
        stages += plan->steps[first].kind != STEP_FALLBACK;
    return stages;
}

uint64_t count_ops(const struct plan *plan)
{
    uint64_t ops = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        ops += plan->steps[i].kind != STEP_FUSED_OUTPUT;
    return ops;
}

/* Not to ggml's log: llama-bench drops that, and the other tools exit before its end is out. */
void profile_report(const struct profile *profile)
{
    if (!profile->graphs)
        return;
    const double each = 1 / (double) profile->graphs, us_each = each / 1e3;
    const struct traffic *from = &profile->traffic_at_start, *to = &profile->traffic_at_end;
    const double copying = (double) (to->ns - from->ns);
    const double inside = (double) (profile->planning_ns + profile->recording_ns +
                                    profile->submitting_ns + profile->waiting_ns);
    fprintf(stderr,
            "ggml-qmat: graphs %" PRIu64 ", planned %" PRIu64 ", recorded %" PRIu64
            ", nodes on the CPU %" PRIu64 "; ms in all: planning %.2f, recording %.2f\n",
            profile->graphs, profile->plans, profile->recordings, profile->fallbacks,
            (double) profile->planning_ns / 1e6, (double) profile->recording_ns / 1e6);
    fprintf(stderr,
            "ggml-qmat: for each graph: ops %.1f, stages %.1f, submissions %.2f, inputs %.2f, "
            "asynchronous copies %.2f, blocking copies %.2f of %.0f KiB\n",
            (double) profile->steps * each, (double) profile->stages * each,
            (double) profile->submissions * each, (double) profile->inputs * each,
            (double) profile->async_copies * each, (double) (to->copies - from->copies) * each,
            (double) (to->bytes - from->bytes) * each / 1024);
    fprintf(stderr,
            "ggml-qmat: us for each graph: device %.1f; host: submitting %.1f, waiting %.1f, "
            "blocking copies %.1f, outside the back end %.1f\n",
            (double) profile->device_ns * us_each, (double) profile->submitting_ns * us_each,
            (double) profile->waiting_ns * us_each, copying * us_each,
            ((double) (profile->end - profile->start) - inside - copying) * us_each);
}
