#include "run_case.h"

#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>

/* Runs the problem as ops of `tokens`, and gives the digest of the results, or 0 if there are none.
 */
static uint64_t run_once(const struct fused_run *run, enum qmat_precision precision,
                         uint64_t tokens, const char *how)
{
    struct check *check = run->check;
    char *label =
        must_format("n=%" PRIu64 ", precision %s%s", run->n, precision_name(precision), how);
    struct fused_verdict verdict;
    uint64_t digest = 0;
    const enum qmat_status status = run->verify(run->device, precision, tokens, &verdict, &digest);
    check_note_plugin(check, run->plugin(run->device));
    if (status == QMAT_UNSUPPORTED)
        check_decline(check, label);
    else if (check_ok(check, status))
        check->served++;
    if (verdict.failure)
        check_fail(check, "%s: %s", label, verdict.failure);
    free(verdict.failure);
    free(label);
    return digest;
}

static void run_precision(const struct fused_run *run, enum qmat_precision precision)
{
    struct check *check = run->check;
    const unsigned splits_before = check->devices->submission_splits;
    const uint64_t digest = run_once(run, precision, run->n, "");
    if (!digest)
        return;
    if (run->splits && check->devices->info->kind != QMAT_DEVICE_CPU &&
        check->devices->submission_splits == splits_before)
        check_fail(check, "the op went to the device as one submission");
    if (run_once(run, precision, run->n, ", again") != digest)
        check_fail(check, "n=%" PRIu64 ": a second run gave other bits", run->n);
    if (run->independent && precision == QMAT_PRECISION_EXACT &&
        run_once(run, precision, 1, ", token by token") != digest)
        check_fail(check, "n=%" PRIu64 ": single tokens gave other bits", run->n);
    if (run->unfused && check_ok(check, qmat_device_set(check->device, "core.fusion=0"))) {
        run_once(run, precision, run->n, ", as separate ops");
        check_ok(check, qmat_device_set(check->device, ""));
    }
}

enum qmat_precision strictest_checked(const struct check *check)
{
    enum qmat_precision strictest = QMAT_PRECISION_FAST;
    for (size_t i = 0; i < check->precisions.count; i++)
        strictest = MAX(strictest, (enum qmat_precision) check->precisions.at[i]);
    return strictest;
}

void fused_run_precisions(const struct fused_run *run)
{
    struct check *check = run->check;
    check_note_plugin(check, run->plugin(run->device));
    for (size_t i = 0; i < check->precisions.count && !check->device_lost; i++)
        run_precision(run, (enum qmat_precision) check->precisions.at[i]);
}
