#include "pool.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    STACK_BYTES = 2 << 20,
};

struct loop {
    cpu_task_fn *run;
    const void *data;
    size_t count;
    atomic_size_t next;
};

struct cpu_pool {
    pthread_mutex_t lock;
    pthread_cond_t wake, idle;
    struct loop *loop; /* NULL once all its tasks are taken, so that late threads stay asleep */
    size_t busy;
    bool stopping;
    size_t started;
    pthread_t threads[];
};

enum qmat_status cpu_thread_start(pthread_t *thread, void *(*run)(void *), void *data)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, &attributes, run, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    pthread_attr_destroy(&attributes);
    return error ? qmat_fail(QMAT_NO_MEMORY, "cannot start a thread: %s", strerror(error))
                 : QMAT_OK;
}

static void run_tasks(struct loop *loop)
{
    for (size_t task; (task = atomic_fetch_add(&loop->next, 1)) < loop->count;)
        loop->run(loop->data, task);
}

/* Called, and returns, with the lock held. */
static void join_loop(struct cpu_pool *pool)
{
    struct loop *loop = pool->loop;
    pool->busy++;
    pthread_mutex_unlock(&pool->lock);
    run_tasks(loop);
    pthread_mutex_lock(&pool->lock);
    pool->loop = NULL;
    if (--pool->busy == 0)
        pthread_cond_signal(&pool->idle);
}

static void *work(void *data)
{
    struct cpu_pool *pool = data;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->loop)
            join_loop(pool);
        else
            pthread_cond_wait(&pool->wake, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void cpu_pool_for(struct cpu_pool *pool, size_t count, cpu_task_fn *run, const void *data)
{
    struct loop loop = {.run = run, .data = data, .count = count};
    if (count <= 1) {
        run_tasks(&loop);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->loop = &loop;
    pthread_cond_broadcast(&pool->wake);
    join_loop(pool);
    while (pool->busy)
        pthread_cond_wait(&pool->idle, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

enum qmat_status cpu_pool_create(size_t threads, struct cpu_pool **out)
{
    struct cpu_pool *pool = calloc(1, sizeof(*pool) + threads * sizeof(pthread_t));
    if (!pool)
        return qmat_fail(QMAT_NO_MEMORY, "out of memory for %zu threads", threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    pthread_cond_init(&pool->idle, NULL);

    for (; pool->started + 1 < threads; pool->started++) {
        enum qmat_status status = cpu_thread_start(&pool->threads[pool->started], work, pool);
        if (status) {
            cpu_pool_destroy(pool);
            return status;
        }
    }
    *out = pool;
    return QMAT_OK;
}

void cpu_pool_destroy(struct cpu_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);

    pthread_cond_destroy(&pool->idle);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
