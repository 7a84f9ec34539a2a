/* What the device can do at best, measured with kernels that do nothing else. */
#ifndef BENCH_CEILINGS_H
#define BENCH_CEILINGS_H

#include <qmat.h>

struct ceilings;

struct ceilings *ceilings_open(const char *device_id, double warmup);
void ceilings_close(struct ceilings *ceilings);

/* The time of a kernel that only reads that many bytes, by the method of timing.h. Each size is
 * measured once. */
double ceilings_read_us(struct ceilings *ceilings, uint64_t bytes);

/* FLOP/s of f16 cooperative matrices with f32 sums and no memory traffic; 0 if there are none. */
double ceilings_tensor_flops(const struct ceilings *ceilings);

#endif
