/* A thread pool that runs one parallel for-loop at a time. Each iteration is a task. */
#ifndef CPU_POOL_H
#define CPU_POOL_H

#include <pthread.h>
#include <qmat_plugin.h>

struct cpu_pool;

typedef void cpu_task_fn(const void *data, size_t task);

/* Starts a thread that has a stack large enough for the kernels, and takes no signals. */
enum qmat_status cpu_thread_start(pthread_t *thread, void *(*run)(void *), void *data);

/* `threads` counts the caller of cpu_pool_for(), which works too. */
enum qmat_status cpu_pool_create(size_t threads, struct cpu_pool **pool);
void cpu_pool_destroy(struct cpu_pool *pool);

/* Returns once `run` has been called for every task below `count`. One caller at a time. */
void cpu_pool_for(struct cpu_pool *pool, size_t count, cpu_task_fn *run, const void *data);

#endif
