/* Fake plugins, good and bad. A copy of fake.so named NAME.so acts as the fake NAME of fakes.c. All
 * share one runtime, which is the cpu plugin's with a counter added. */
#ifndef TESTS_FAKES_H
#define TESTS_FAKES_H

#include <qmat_plugin.h>

#include <semaphore.h>

/* What the fake "flawed" gets wrong. It offers every type, op and precision, and outranks
 * "generic". */
enum fake_flaw {
    FLAW_NONE,
    FLAW_WIDE_TILES,    /* over 32 tokens */
    FLAW_TALL_MATRICES, /* 1024 rows or more */
    FLAW_LONG_ROWS,     /* k over 4096 */
    FLAW_SUBNORMALS,    /* it flushes subnormal halves in f16 and q8_0 weights */
    FLAW_EXACT,         /* it sums in f16 at precision exact */
    FLAW_HALF_ACTIVATIONS,
    FLAW_SETTING, /* products and adds, under fake.tile=3 */
};

struct fake_state {
    enum fake_flaw flaw;
    size_t records;         /* ops that any fake has recorded */
    size_t fused_records;   /* apart from those */
    size_t partial_records; /* likewise: plain ops that a fake mat-vec has recorded */
    size_t barriers;        /* that the core has asked for */
    size_t finishes;        /* calls of qmat_plugin.finish */
    sem_t *gate;            /* if not NULL, each op of the fake "gated" takes it before it runs */
};

/* For tests that use the fakes from one thread. */
QMAT_API extern struct fake_state fake_state;

QMAT_API const struct qmat_plugin *fake_plugin(const char *file_name);

#endif
