/* Lists of commands, and the thread that runs them in the order of their submission. */
#ifndef CPU_QUEUE_H
#define CPU_QUEUE_H

#include "pool.h"

struct cpu_queue;

enum qmat_status cpu_queue_create(size_t threads, struct cpu_queue **queue);
void cpu_queue_destroy(struct cpu_queue *queue);

/* A command cannot fail: all the memory that it needs is taken while it is recorded. */
typedef void cpu_command_fn(const void *arguments, struct cpu_pool *pool, void *scratch);

/* Appends a command, with a copy of its arguments. */
enum qmat_status cpu_list_add(void *list, cpu_command_fn *run, const void *arguments,
                              size_t argument_bytes, uint64_t scratch_bytes);

/* These are members of qmat_runtime, whose `handle` is the queue. */
enum qmat_status cpu_list_create(void *handle, void **list);
void cpu_list_destroy(void *list);
enum qmat_status cpu_list_reset(void *list);
enum qmat_status cpu_list_submit(void *list);
enum qmat_status cpu_list_wait(void *list, uint64_t timeout_ns);
enum qmat_status cpu_list_elapsed(void *list, uint64_t *ns);
enum qmat_status cpu_list_timestamp(void *list, size_t index);
enum qmat_status cpu_list_get_timestamps(void *list, uint64_t *ns, size_t count);

#endif
