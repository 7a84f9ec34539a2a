/* Recording an op compiles its kernels, so with cold caches a graph would compile them one after
 * another. This records one op of each kind first, on several threads, into lists that never run.
 */
#include "profile.h"
#include "program.h"

#include <string.h>
#include <sys/sysinfo.h>

enum {
    MAX_KINDS = 128,
    MAX_THREADS = 16, /* each has a list, with scratch memory on the device */
};

struct kinds {
    struct program *program;
    qmat_buffer *temporary;
    const struct step *examples[MAX_KINDS];
    size_t count;
    _Atomic size_t next;
};

static bool are_tensors_alike(const struct qmat_tensor *a, const struct qmat_tensor *b)
{
    return a->type == b->type && memcmp(a->shape, b->shape, sizeof a->shape) == 0;
}

static bool are_weights_alike(const qmat_weights *a, const qmat_weights *b)
{
    if (!a || !b)
        return a == b;
    const struct qmat_weights_info *left = qmat_weights_get_info(a),
                                   *right = qmat_weights_get_info(b);
    return left->type == right->type && memcmp(left->shape, right->shape, sizeof left->shape) == 0;
}

/* Whether two ops are likely to need the same kernels. */
static bool are_alike(const struct step *a, const struct step *b)
{
    bool alike = a->kind == b->kind && a->opcode == b->opcode && a->outputs == b->outputs;
    for (int i = 0; alike && i <= a->outputs; i++) {
        alike = are_weights_alike(a[i].weights, b[i].weights) &&
                are_weights_alike(a[i].gate, b[i].gate) &&
                are_weights_alike(a[i].down, b[i].down) && are_tensors_alike(&a[i].dst, &b[i].dst);
        for (int s = 0; alike && s < STEP_SOURCES; s++)
            alike = are_tensors_alike(&a[i].src[s], &b[i].src[s]);
    }
    return alike;
}

/* Failures are left for the real recording to report. */
static void *record_examples(void *data)
{
    struct kinds *kinds = data;
    for (size_t i; (i = kinds->next++) < kinds->count;) {
        qmat_list *list = NULL;
        if (qmat_list_create(kinds->program->plan.adapter->device, &list) == QMAT_OK)
            (void) record_op(kinds->program, list, kinds->examples[i], kinds->temporary);
        qmat_list_destroy(list);
    }
    return NULL;
}

void precompile(struct program *program, size_t first, qmat_buffer *temporary)
{
    struct kinds kinds = {.program = program, .temporary = temporary};
    const struct step *steps = program->plan.steps, *end = steps + program->plan.step_count;
    for (const struct step *it = steps + first; it < end && kinds.count < MAX_KINDS;
         it += 1 + it->outputs) {
        bool is_new = it->kind != STEP_FALLBACK && !packs_first(it);
        for (size_t i = 0; is_new && i < kinds.count; i++)
            is_new = !are_alike(it, kinds.examples[i]);
        if (is_new)
            kinds.examples[kinds.count++] = it;
    }

    const uint64_t start = profile_clock();
    pthread_t threads[MAX_THREADS];
    const size_t wanted = MIN(MIN(kinds.count, (size_t) get_nprocs()), MAX_THREADS);
    size_t started = 0;
    while (started + 1 < wanted &&
           !pthread_create(&threads[started], NULL, record_examples, &kinds))
        started++;
    if (started)
        record_examples(&kinds);
    while (started)
        pthread_join(threads[--started], NULL);
    program->plan.adapter->is_warm = profile_clock() - start < COMPILING_NS;
}
