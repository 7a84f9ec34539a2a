/* The devices that tests run on: the one that the user named, and the same with a limit lowered. */
#ifndef QMAT_TOOLS_TEST_DEVICES_H
#define QMAT_TOOLS_TEST_DEVICES_H

#include "tools/cli/options.h"

#include <stdatomic.h>

/* A setting that lowers a limit. A name without a dot is one of the device's runtime. */
struct device_limit {
    const char *name;
    int64_t value;
};

struct test_devices {
    const struct arguments *arguments;
    qmat_context *context;
    qmat_device *device;
    const struct qmat_device_info *info;
    const struct device_limit *limit; /* that `limited` was opened with */
    qmat_device *limited;
    atomic_uint
        submission_splits; /* how often the core has split a list into one more submission */
};

/* Complains if it fails. Call test_devices_close() either way. */
bool test_devices_open(const struct arguments *arguments, struct test_devices *devices);

void test_devices_close(struct test_devices *devices);

bool test_devices_have_limit(const struct test_devices *devices, const struct device_limit *limit);

/* The device with `limit` lowered, or the user's own for NULL. It lasts until the next call. */
enum qmat_status test_devices_get(struct test_devices *devices, const struct device_limit *limit,
                                  qmat_device **device);

#endif
