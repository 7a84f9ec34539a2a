#include "verdict.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define EARLIER "in an earlier run, "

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

/* An entry is the byte 1, or the byte 0 and a text. */
bool qmat_verdict_load(const qmat_device *device, uint64_t key, bool *right)
{
    size_t bytes;
    char *cached = qmat_cache_load(device, key, &bytes);
    if (!cached)
        return false;
    *right = bytes == 1 && *cached == 1;
    if (!*right && bytes > 1)
        qmat_fail(QMAT_OK, EARLIER "%.*s", (int) MIN(bytes - 1, FAILURE_BYTES), cached + 1);
    else if (!*right)
        qmat_fail(QMAT_OK, EARLIER "the result was wrong");
    free(cached);
    return true;
}

void qmat_verdict_store(const qmat_device *device, uint64_t key, bool right)
{
    char entry[1 + MESSAGE_BYTES] = {(char) right}, *text = entry + 1;
    if (right) {
        qmat_cache_store(device, key, entry, 1);
        return;
    }
    (void) snprintf(text, MESSAGE_BYTES, "%s", qmat_last_error());
    qmat_cache_store(device, key, entry, 1 + strlen(text));
    qmat_fail(QMAT_OK, "%s", text);
}

void qmat_set_aside(const qmat_device *device, const struct plugin *plugin, const char *option,
                    const char *subject, char failure[FAILURE_BYTES])
{
    (void) snprintf(failure, FAILURE_BYTES, "failed its known-answer check: %.220s",
                    qmat_last_error());
    const char *overrides = device->overrides ? device->overrides : "";
    qmat_log(device, QMAT_LOG_WARNING,
             "setting %s aside for %s on %s: it %s; to debug, run: qmat check --device %s --plugin "
             "%s %s %s --settings '%s%s%s%score.known_answers=0'",
             plugin->info.name, subject, device->found->info.name, failure, device->found->info.id,
             plugin->info.name, option, subject, device->settings, *device->settings ? "," : "",
             overrides, *overrides ? "," : "");
}

bool qmat_is_near(const float *got, const double *expected, size_t count, double bound,
                  const char *steps)
{
    double error = 0, norm = 0, largest = 0;
    size_t worst = 0;
    for (size_t i = 0; i < count; i++) {
        const double square = (got[i] - expected[i]) * (got[i] - expected[i]);
        error += square;
        norm += expected[i] * expected[i];
        if (square > largest || isnan(square)) {
            largest = square;
            worst = i;
        }
    }
    if (error <= bound * bound * norm)
        return true;
    qmat_fail(QMAT_OK, "row %zu is %.7g, not %.7g, after %s", worst, got[worst], expected[worst],
              steps);
    return false;
}
