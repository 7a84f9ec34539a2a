/* ggml's Vulkan back end, timed by the method of timing.h. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include "tools/harness/timing.h"

struct peer;
struct peer_rotation;

/* Opens ggml on the GPU of that name. ggml reads its switches once, so a process has one peer. */
struct peer *peer_open(const char *device_name, bool tensor_cores);
void peer_close(struct peer *peer);
const char *peer_name(const struct peer *peer);

struct peer_rotation *peer_rotation_create(struct peer *peer, const struct matrices *w,
                                           const struct rotation_params *params);
void peer_rotation_free(struct peer_rotation *rotation);

/* As rotation_time() and rotation_check(). ggml promises no precision: `right` only says that it
 * computed the same product. */
struct measurement peer_time(const struct peer_rotation *rotation, const struct problem *problem,
                             const struct reference *reference, double warmup);
struct measurement peer_check(const struct peer_rotation *rotation, const struct problem *problem,
                              const struct reference *reference);

#endif
