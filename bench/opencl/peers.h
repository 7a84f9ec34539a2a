/* What opencl-adreno is measured against: CLBlast, and a kernel that only reads. They run in an
 * OpenCL context of their own, and a failure ends the program. */
#ifndef BENCH_OPENCL_PEERS_H
#define BENCH_OPENCL_PEERS_H

#include "tools/harness/profiler.h"
#include "tools/ops/mul_mat/ops.h"

struct peers;

/* On the OpenCL device of that name. */
struct peers *peers_open(const struct qmat_device_info *device, double warmup);
void peers_close(struct peers *peers);

/* The read floor for so many bytes, in microseconds: the best of several grids. */
double peers_read(struct peers *peers, uint64_t bytes);

/* SGEMM on the decoded weights. With `transposed` they are stored beforehand as its kernel wants
 * them, so that it need not transpose them in every call. */
struct measurement peers_sgemm(struct peers *peers, const struct problem *problem,
                               const struct reference *reference, bool transposed);

#endif
