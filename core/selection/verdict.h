/* What the known-answer checks of products and of nodes share. */
#ifndef QMAT_VERDICT_H
#define QMAT_VERDICT_H

#include "core/device/device.h"

static inline uint8_t random_byte(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return (uint8_t) (*seed >> 24);
}

#pragma GCC visibility push(hidden)

/* A verdict is cached for one plugin file and the device's settings. `kernels` and `identity` tell
 * the plugin's implementations apart. */
uint64_t qmat_verdict_key(const qmat_device *device, const struct plugin *plugin,
                          const char *kernels, const void *identity, size_t bytes);
/* A wrong verdict keeps qmat_last_error(), which says what was wrong: loading it sets that again,
 * and storing it leaves that as it was. */
bool qmat_verdict_load(const qmat_device *device, uint64_t key, bool *right);
void qmat_verdict_store(const qmat_device *device, uint64_t key, bool right);

/* If not, qmat_last_error() names the worst row, and the `steps` that led to it. */
bool qmat_is_near(const float *got, const double *expected, size_t count, double bound,
                  const char *steps);

/* Fills in `failure` from qmat_last_error(), and warns. `option` and `subject` select the failed
 * implementation's cases in `qmat check`. */
void qmat_set_aside(const qmat_device *device, const struct plugin *plugin, const char *option,
                    const char *subject, char failure[FAILURE_BYTES]);

#pragma GCC visibility pop

#endif
