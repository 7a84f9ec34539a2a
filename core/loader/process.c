/* Tells a process from the one that it was forked from. A child has none of the threads of its
 * parent's runtimes and drivers, and may have locks that they held. */
#include "context.h"

#include <pthread.h>

/* Written only in a new child, which has one thread. Cheaper to read than getpid(). */
static unsigned generation;

static void count_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned qmat_process_generation(void)
{
    return generation;
}
