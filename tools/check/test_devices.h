/* The devices that tests run on: the one that the user named, and the same with a limit lowered. */
#ifndef QMAT_TOOLS_RIG_H
#define QMAT_TOOLS_RIG_H

#include "tools/cli/options.h"

#include <stdatomic.h>

/* A setting. A name without a dot is one of the device's runtime. */
struct mask {
    const char *name;
    int64_t value;
};

struct rig {
    const struct arguments *arguments;
    qmat_context *context;
    qmat_device *device;
    const struct qmat_device_info *info;
    const struct mask *mask; /* that `masked` was opened with */
    qmat_device *masked;
    atomic_uint cuts; /* how often the core has begun another submission */
};

/* Complains if it fails. Call rig_close() either way. */
bool rig_open(const struct arguments *arguments, struct rig *rig);

void rig_close(struct rig *rig);

bool rig_is_gpu(const struct rig *rig);

bool rig_has_mask(const struct rig *rig, const struct mask *mask);

/* `mask` may be NULL. The device is the rig's, and lasts until the next call. */
enum qmat_status rig_device(struct rig *rig, const struct mask *mask, qmat_device **device);

#endif
