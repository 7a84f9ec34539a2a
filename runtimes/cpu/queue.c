#include "queue.h"

#include "core/common/clock.h"
#include "memory.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

struct command {
    STAILQ_ENTRY(command) link;
    cpu_command_fn *run; /* NULL for a timestamp */
    uint64_t timestamp_ns;
    alignas(max_align_t) char arguments[];
};

struct list {
    struct cpu_queue *queue;
    STAILQ_HEAD(, command) commands;
    void *scratch; /* one serves all commands, since they run one after another */
    uint64_t scratch_bytes;

    /* Under the queue's lock. */
    STAILQ_ENTRY(list) link;
    bool running;
    uint64_t elapsed_ns;
};

struct cpu_queue {
    struct cpu_pool *pool;
    pthread_t runner;
    pthread_mutex_t lock;
    pthread_cond_t submitted, finished;
    STAILQ_HEAD(, list) waiting;
    bool stopping;
};

/* Called, and returns, with the lock held. */
static void run_first_list(struct cpu_queue *queue)
{
    struct list *list = STAILQ_FIRST(&queue->waiting);
    STAILQ_REMOVE_HEAD(&queue->waiting, link);
    pthread_mutex_unlock(&queue->lock);

    uint64_t start = now_ns();
    for (struct command *at = STAILQ_FIRST(&list->commands); at; at = STAILQ_NEXT(at, link)) {
        if (at->run)
            at->run(at->arguments, queue->pool, list->scratch);
        else
            at->timestamp_ns = now_ns() - start;
    }
    uint64_t end = now_ns();

    pthread_mutex_lock(&queue->lock);
    list->elapsed_ns = end - start;
    list->running = false;
    pthread_cond_broadcast(&queue->finished);
}

static void *run_lists(void *data)
{
    struct cpu_queue *queue = data;
    pthread_mutex_lock(&queue->lock);
    while (!queue->stopping) {
        if (STAILQ_EMPTY(&queue->waiting))
            pthread_cond_wait(&queue->submitted, &queue->lock);
        else
            run_first_list(queue);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static void free_queue(struct cpu_queue *queue)
{
    if (queue->pool)
        cpu_pool_destroy(queue->pool);
    pthread_cond_destroy(&queue->finished);
    pthread_cond_destroy(&queue->submitted);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

enum qmat_status cpu_queue_create(size_t threads, struct cpu_queue **out)
{
    struct cpu_queue *queue = calloc(1, sizeof(*queue));
    if (!queue)
        return qmat_fail(QMAT_NO_MEMORY, "out of memory for a queue");
    STAILQ_INIT(&queue->waiting);
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->submitted, NULL);

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->finished, &monotonic);
    pthread_condattr_destroy(&monotonic);

    enum qmat_status status = cpu_pool_create(threads, &queue->pool);
    if (!status)
        status = cpu_thread_start(&queue->runner, run_lists, queue);
    if (status)
        free_queue(queue);
    else
        *out = queue;
    return status;
}

void cpu_queue_destroy(struct cpu_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_signal(&queue->submitted);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->runner, NULL);
    free_queue(queue);
}

enum qmat_status cpu_list_create(void *handle, void **out)
{
    struct list *list = calloc(1, sizeof(*list));
    if (!list)
        return qmat_fail(QMAT_NO_MEMORY, "out of memory for a list");
    list->queue = handle;
    STAILQ_INIT(&list->commands);
    *out = list;
    return QMAT_OK;
}

enum qmat_status cpu_list_reset(void *handle)
{
    struct list *list = handle;
    for (struct command *at = STAILQ_FIRST(&list->commands), *next; at; at = next) {
        next = STAILQ_NEXT(at, link);
        free(at);
    }
    STAILQ_INIT(&list->commands);
    return QMAT_OK;
}

void cpu_list_destroy(void *handle)
{
    struct list *list = handle;
    cpu_list_reset(list);
    free(list->scratch);
    free(list);
}

static enum qmat_status reserve_scratch(struct list *list, uint64_t bytes)
{
    if (bytes <= list->scratch_bytes)
        return QMAT_OK;
    void *larger;
    enum qmat_status status = cpu_allocate(bytes, &larger);
    if (status)
        return status;
    free(list->scratch);
    list->scratch = larger;
    list->scratch_bytes = bytes;
    return QMAT_OK;
}

enum qmat_status cpu_list_add(void *handle, cpu_command_fn *run, const void *arguments,
                              size_t argument_bytes, uint64_t scratch_bytes)
{
    struct list *list = handle;
    enum qmat_status status = reserve_scratch(list, scratch_bytes);
    if (status)
        return status;
    struct command *command = malloc(sizeof(*command) + argument_bytes);
    if (!command)
        return qmat_fail(QMAT_NO_MEMORY, "out of memory for an op");
    command->run = run;
    memcpy(command->arguments, arguments, argument_bytes);
    STAILQ_INSERT_TAIL(&list->commands, command, link);
    return QMAT_OK;
}

enum qmat_status cpu_list_submit(void *handle)
{
    struct list *list = handle;
    struct cpu_queue *queue = list->queue;
    pthread_mutex_lock(&queue->lock);
    list->running = true;
    STAILQ_INSERT_TAIL(&queue->waiting, list, link);
    pthread_cond_signal(&queue->submitted);
    pthread_mutex_unlock(&queue->lock);
    return QMAT_OK;
}

static struct timespec deadline_after(uint64_t timeout_ns)
{
    /* Beyond this lies a time that a 32-bit time_t cannot hold, 68 years after boot. */
    const uint64_t latest = INT32_MAX * NS_PER_S;
    uint64_t now = now_ns();
    uint64_t end = timeout_ns < latest - now ? now + timeout_ns : latest;
    return (struct timespec){.tv_sec = (time_t) (end / NS_PER_S),
                             .tv_nsec = (long) (end % NS_PER_S)};
}

enum qmat_status cpu_list_wait(void *handle, uint64_t timeout_ns)
{
    struct list *list = handle;
    struct cpu_queue *queue = list->queue;
    struct timespec deadline = deadline_after(timeout_ns);

    pthread_mutex_lock(&queue->lock);
    for (int late = 0; list->running && !late;)
        late = pthread_cond_timedwait(&queue->finished, &queue->lock, &deadline);
    bool running = list->running;
    pthread_mutex_unlock(&queue->lock);
    return running ? qmat_fail(QMAT_TIMEOUT, "the list is still running") : QMAT_OK;
}

enum qmat_status cpu_list_elapsed(void *handle, uint64_t *ns)
{
    const struct list *list = handle;
    *ns = list->elapsed_ns;
    return QMAT_OK;
}

enum qmat_status cpu_list_timestamp(void *handle, size_t index)
{
    return cpu_list_add(handle, NULL, &index, 0, 0);
}

enum qmat_status cpu_list_get_timestamps(void *handle, uint64_t *ns, size_t count)
{
    const struct list *list = handle;
    size_t found = 0;
    for (const struct command *at = STAILQ_FIRST(&list->commands); found < count;
         at = STAILQ_NEXT(at, link))
        if (!at->run)
            ns[found++] = at->timestamp_ns;
    return QMAT_OK;
}
