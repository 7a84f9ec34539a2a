/* A program is a plan that has been recorded. Recording a model's graph takes milliseconds, and
 * each token runs the same graph, so a stream keeps its programs. Callers hold the adapter's lock.
 */
#ifndef PROGRAM_H
#define PROGRAM_H

#include "plan.h"

/* A list, and then the nodes that fall back to the CPU. Most programs are one list alone. */
struct part {
    qmat_list *list; /* or NULL */
    int first_node, end_node;
    /* For the profile by op: the first step of each stage, which ends with a timestamp. */
    size_t *stage_starts, stage_count;
};

struct program {
    struct program *older;
    uint64_t uid; /* of the latest graph that it ran for */
    struct plan plan;
    /* The first list starts with these writes to the compute buffer, which are a graph's inputs. */
    struct store *input_store; /* or NULL */
    struct deferred inputs;
    struct part *parts;
    size_t part_count;
    qmat_weights **weights; /* that its lists pack */
    size_t weights_count;
    uint64_t scratch_bytes; /* an estimate of the device memory that its lists hold */
    uint64_t ops, stages;   /* counted only for a profile */
};

struct program_cache {
    struct adapter *adapter;
    uint64_t epoch; /* the adapter's, when the programs were recorded */
    struct program *newest;
    qmat_buffer *temporary;
    uint64_t temporary_bytes;
};

/* record.c */

/* Records the program's plan. `spare` is a list that it takes over and reuses, or NULL. */
bool program_record(struct program *program, qmat_buffer *temporary, qmat_list *spare);
void program_destroy(struct program *program);
/* Any thread, unless the step packs. */
enum qmat_status record_op(struct program *program, qmat_list *list, const struct step *step,
                           qmat_buffer *temporary);

/* What takes this long to record has compiled a kernel, and not merely loaded one. */
#define COMPILING_NS 50000000

/* precompile.c: for the steps from `first` on. It sets the adapter's `is_warm`. */
void precompile(struct program *program, size_t first, qmat_buffer *temporary);

/* cache.c. A program is found only if it also writes the inputs that are waiting. */

struct program *cache_find_uid(struct program_cache *cache, uint64_t uid);
struct program *cache_find_plan(struct program_cache *cache, const struct plan *plan);

/* Records a plan, which it takes over even if it fails. It may destroy other programs, so none may
 * be running. */
struct program *cache_add(struct program_cache *cache, struct plan *plan);

void cache_clear(struct program_cache *cache);

#endif
