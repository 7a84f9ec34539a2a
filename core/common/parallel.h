/* A fork-join loop, for the core and the plugins in this tree. Not installed. */
#ifndef QMAT_PARALLEL_H
#define QMAT_PARALLEL_H

#include "status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define PARALLEL_MAX_THREADS 16

typedef enum qmat_status parallel_task(void *data, size_t index);

struct parallel_loop {
    parallel_task *task;
    void *data;
    size_t count;
    atomic_size_t next;

    /* The failure of the lowest index. qmat_last_error() is per thread, so it is copied here. */
    pthread_mutex_t lock;
    size_t failed_index;
    enum qmat_status status;
    char message[MESSAGE_BYTES];
};

struct parallel_worker {
    struct parallel_loop *loop;
    size_t first_index;
    pthread_t thread;
    bool started;
};

static inline void *parallel_work(void *argument)
{
    const struct parallel_worker *worker = argument;
    struct parallel_loop *loop = worker->loop;
    for (size_t index = worker->first_index; index < loop->count; index = loop->next++) {
        const enum qmat_status status = loop->task(loop->data, index);
        if (status == QMAT_OK)
            continue;
        pthread_mutex_lock(&loop->lock);
        if (index < loop->failed_index) {
            loop->failed_index = index;
            loop->status = status;
            (void) snprintf(loop->message, sizeof loop->message, "%s", qmat_last_error());
        }
        pthread_mutex_unlock(&loop->lock);
    }
    return NULL;
}

/* Runs task(data, i) for every i below `count`, on up to `threads` threads, and returns the failure
 * of the lowest i. The calling thread is one of them, and does the work of any that cannot start.
 */
static inline enum qmat_status parallel_for(size_t count, size_t threads, parallel_task *task,
                                            void *data)
{
    threads = MAX(MIN(MIN(threads, count), PARALLEL_MAX_THREADS), 1);
    struct parallel_loop loop = {.task = task,
                                 .data = data,
                                 .count = count,
                                 .next = threads,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .failed_index = count};
    struct parallel_worker workers[PARALLEL_MAX_THREADS];
    for (size_t i = 0; i < threads; i++) {
        struct parallel_worker *worker = &workers[i];
        *worker = (struct parallel_worker){.loop = &loop, .first_index = i};
        worker->started = i > 0 && !pthread_create(&worker->thread, NULL, parallel_work, worker);
    }
    for (size_t i = 0; i < threads; i++) {
        if (workers[i].started)
            pthread_join(workers[i].thread, NULL);
        else
            parallel_work(&workers[i]);
    }
    pthread_mutex_destroy(&loop.lock);
    return loop.status == QMAT_OK ? QMAT_OK : FAIL(loop.status, "%s", loop.message);
}

#endif
