/* The ops of a layer beyond plain products, for session.c: a copy from pinned memory, packing on
 * the device, a fused product, attention, a router and a timestamp. */
#ifndef TESTS_FAULTS_LAYER_H
#define TESTS_FAULTS_LAYER_H

#include "tools/harness/matrices.h"

#include <stdbool.h>

/* Frees all that it makes. The first run, which meets no faults, sets the results that later ones
 * must give; other tests show that those are right. `w` is 40 rows of 512. */
enum qmat_status layer_run(qmat_device *device, const struct matrices *w, const float *x,
                           bool *wrong);

#endif
