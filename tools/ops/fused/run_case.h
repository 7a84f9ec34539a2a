/* Runs a case of a fused op at each precision, and again in the other ways that it asks for. */
#ifndef QMAT_TOOLS_FUSED_RUN_CASE_H
#define QMAT_TOOLS_FUSED_RUN_CASE_H

#include "fused.h"

struct fused_run {
    struct check *check;
    uint64_t n;
    bool unfused, independent, splits; /* as in the case */
    void *device;
    /* As fused_device_verify() and fused_device_plugin(). */
    enum qmat_status (*verify)(void *device, enum qmat_precision precision, uint64_t tokens,
                               struct fused_verdict *verdict, uint64_t *digest);
    const char *(*plugin)(const void *device);
};

enum qmat_precision strictest_checked(const struct check *check);
void fused_run_precisions(const struct fused_run *run);

#endif
