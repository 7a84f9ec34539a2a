/* ggml's Vulkan back end, timed by the method of timing.h. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include "tools/harness/profiler.h"
#include "tools/ops/mul_mat/ops.h"

struct peer;

/* Copies of the same weights in ggml's buffers, for the timed ops to rotate through. */
struct peer_weights;

/* Opens ggml on the GPU of that name. ggml reads its switches once, so a process has one peer. */
struct peer *peer_open(const char *device_name, bool tensor_cores);
void peer_close(struct peer *peer);
const char *peer_name(const struct peer *peer);

struct peer_weights *peer_weights_create(struct peer *peer, const struct matrices *w,
                                         const struct profiler_params *params);
void peer_weights_free(struct peer_weights *weights);

/* As profiler_time() and profiler_verify(). ggml promises no precision: `correct` only says that it
 * computed the same product. */
struct measurement peer_time(const struct peer_weights *weights, const struct problem *problem,
                             const struct reference *reference, double warmup);
struct measurement peer_verify(const struct peer_weights *weights, const struct problem *problem,
                               const struct reference *reference);

#endif
