#include "verdict.h"

#include <stdio.h>
#include <stdlib.h>

uint64_t qmat_verdict_key(const qmat_device *device, const struct plugin *plugin,
                          const char *kernels, const void *identity, size_t bytes)
{
    const char *texts[] = {"verdict", plugin->info.name, kernels, device->settings,
                           device->overrides ? device->overrides : ""};
    uint64_t key =
        qmat_digest(qmat_digest(0, &plugin->build, sizeof plugin->build), identity, bytes);
    for (size_t i = 0; i < COUNT(texts); i++)
        key = qmat_digest(key, texts[i], strlen(texts[i]) + 1);
    return key;
}

bool qmat_verdict_load(const qmat_device *device, uint64_t key, bool *right)
{
    size_t bytes;
    uint8_t *cached = qmat_cache_load(device, key, &bytes);
    if (!cached)
        return false;
    *right = bytes == 1 && *cached == 1;
    free(cached);
    return true;
}

void qmat_verdict_store(const qmat_device *device, uint64_t key, bool right)
{
    qmat_cache_store(device, key, &(uint8_t){right}, 1);
}

void qmat_set_aside(const qmat_device *device, const struct plugin *plugin, const char *subject,
                    enum qmat_status status, char failure[FAILURE_BYTES])
{
    (void) snprintf(failure, FAILURE_BYTES, "failed its known-answer check: %.200s",
                    status == QMAT_OK ? "the result was wrong" : qmat_last_error());
    qmat_log(device, QMAT_LOG_WARNING, "setting %s aside for %s on %s: it %s", plugin->info.name,
             subject, device->found->info.name, failure);
}
