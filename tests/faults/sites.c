#include "sites.h"

#include "tests/support/tap.h"
#include "tools/harness/util.h"

#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum fault armed;
static int depth;
static uint64_t sites[4096];
static atomic_size_t site_count;
static size_t chosen; /* the only site that fails, or SIZE_MAX */
static const char *_Atomic latest = "";

void sites_arm(enum fault fault, int frames)
{
    depth = frames;
    site_count = 0;
    chosen = SIZE_MAX;
    armed = fault;
}

void sites_choose(size_t index)
{
    chosen = index;
}

bool site_fails(enum fault fault, const char *function)
{
    if (fault != armed)
        return false;
    void *stack[WHOLE_STACK];
    uint64_t site =
        qmat_digest(0, (void *) stack, (size_t) backtrace(stack, depth) * sizeof *stack);

    pthread_mutex_lock(&lock);
    size_t known = 0;
    while (known < site_count && sites[known] != site)
        known++;
    bool is_new = known == site_count;
    if (known == COUNT_OF(sites))
        tap_bail_out("there are over %zu sites", known);
    if (is_new)
        sites[site_count++] = site;
    const bool fails = is_new && (chosen == SIZE_MAX || chosen == known);
    if (fails)
        latest = function;
    pthread_mutex_unlock(&lock);
    return fails;
}

size_t sites_failed(void)
{
    return site_count;
}

const char *sites_latest_function(void)
{
    return latest;
}
