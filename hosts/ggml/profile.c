#include "profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

/* A buffer does not know its stream, but ggml copies on the thread that computes. */
static _Thread_local uint64_t copy_out_since_graph;

uint64_t profile_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

bool profile_run(struct profile *profile, qmat_list *const lists[STAGES])
{
    /* The host's memcpy() calls happen in the first submission and in the last wait. */
    const uint64_t start = profile_clock();
    if (!succeeded(qmat_list_submit(lists[UPLOAD])))
        return false;
    const uint64_t staged = profile_clock();
    if (!succeeded(qmat_list_submit(lists[MULTIPLY])) ||
        !succeeded(qmat_list_submit(lists[DOWNLOAD])) ||
        !succeeded(qmat_list_wait(lists[MULTIPLY], QMAT_FOREVER)))
        return false;
    const uint64_t multiplied = profile_clock();
    if (!succeeded(qmat_list_wait(lists[DOWNLOAD], QMAT_FOREVER)))
        return false;
    const uint64_t downloaded = profile_clock();

    uint64_t upload, kernels;
    if (!succeeded(qmat_list_elapsed(lists[UPLOAD], &upload)) ||
        !succeeded(qmat_list_elapsed(lists[MULTIPLY], &kernels)))
        return false;
    profile->kernels += kernels;
    profile->copies += (staged - start) + upload + (downloaded - multiplied);
    profile->batches++;
    return true;
}

void profile_graph(struct profile *profile, uint64_t start)
{
    if (profile->first)
        profile->copy_out += copy_out_since_graph;
    else
        profile->first = start;
    copy_out_since_graph = 0;
    profile->last = profile_clock();
    profile->inside += profile->last - start;
}

void profile_copy_out(uint64_t start)
{
    copy_out_since_graph += profile_clock() - start;
}

static double ms(uint64_t ns)
{
    return (double) ns / 1e6;
}

void profile_report(const struct profile *profile)
{
    if (!profile->batches)
        return;
    const double whole = ms(profile->last - profile->first);
    const double counted = ms(profile->recording + profile->kernels + profile->copies);
    /* Not to ggml's log: llama-bench drops that, and the other tools exit before its end is out. */
    fprintf(stderr,
            "ggml-qmat: batches %" PRIu64 ", ms %.1f: kernels %.1f, copies %.1f, waits %.1f, "
            "recording %.1f, other back ends %.1f\n",
            profile->batches, whole, ms(profile->kernels), ms(profile->copies + profile->copy_out),
            ms(profile->inside) - counted, ms(profile->recording),
            whole - ms(profile->inside + profile->copy_out));
}
