/* The suites of bench/compare. Those that time kernels are in suites.c, and those that time the
 * host in host.c. */
#ifndef BENCH_SUITES_H
#define BENCH_SUITES_H

#include "bench.h"

void suite_types(struct bench *bench);
void suite_layers(struct bench *bench);
void suite_simt(struct bench *bench);
void suite_variants(struct bench *bench);
void suite_large(struct bench *bench);
void suite_ladder(struct bench *bench);

void suite_first_call(struct bench *bench);
void suite_submit(struct bench *bench);
void suite_load(struct bench *bench);

#endif
