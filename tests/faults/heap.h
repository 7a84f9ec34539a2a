/* The C library's allocations, as qmat's libraries call them: failed by sites.h, and counted. A
 * driver's own are left alone, since few survive a failure. */
#ifndef TESTS_FAULTS_HEAP_H
#define TESTS_FAULTS_HEAP_H

#include <stddef.h>

/* Starts to watch the built libraries and plugins that have been loaded. */
void heap_watch(void);

/* What they have allocated since, and not freed. */
size_t heap_live_blocks(void);

#endif
