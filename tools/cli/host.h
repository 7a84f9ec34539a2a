/* The context and the device that the common options ask for. */
#ifndef QMAT_TOOLS_HOST_H
#define QMAT_TOOLS_HOST_H

#include "options.h"

struct host {
    qmat_context *context;
    qmat_device *device;
    const struct qmat_device_info *info;
};

/* Both complain if they fail, and then leave nothing to close. */
bool host_open_context(const struct arguments *arguments, qmat_context **context);
bool host_open(const struct arguments *arguments, struct host *host);

void host_close(struct host *host);

/* Turns the tuning file off, by watching the device, and clears what qmat_device_set() gave. So the
 * known-answer checks of the next upload see the default settings. */
enum qmat_status host_use_defaults(const struct host *host);

/* Opens the device that `name` matches, or the default one for NULL, with the other options. */
enum qmat_status host_open_device(const struct arguments *arguments, qmat_context *context,
                                  const char *name, qmat_device **device);

/* Whether ops run on the processor, where default sizes are small. */
bool device_kind_is_slow(enum qmat_device_kind kind);

#endif
