/* A stream's programs, from the most recently used to the least. */
#include "program.h"

#include <string.h>

enum {
    /* A model whose ops partly run on the CPU has several short programs for each layer. */
    MAX_PROGRAMS = 512,
    MAX_STEPS = 8192,
    /* A list holds scratch memory on the device, in proportion to its activations. Of the large
     * ones, which are prompts and seldom come again, only the latest is kept. */
    LARGE_SCRATCH_BYTES = 4 << 20,
    MAX_SCRATCH_BYTES = 32 << 20, /* for all the others */
};

static struct store *input_store_of(const struct plan *plan)
{
    for (size_t i = 0; i < plan->store_count; i++)
        if (is_compute_store(plan->stores[i]) && plan->stores[i]->deferred.count)
            return plan->stores[i];
    return NULL;
}

static bool writes_waiting_inputs(const struct program *program)
{
    const struct store *store = input_store_of(&program->plan);
    if (!store || store != program->input_store)
        return store == program->input_store;
    return store->deferred.count == program->inputs.count &&
           memcmp(store->deferred.ranges, program->inputs.ranges,
                  program->inputs.count * sizeof(struct range)) == 0;
}

/* Looks by `plan`, or if that is NULL by `uid`. */
static struct program *find(struct program_cache *cache, uint64_t uid, const struct plan *plan)
{
    if (cache->epoch != cache->adapter->epoch)
        return NULL;
    for (struct program **link = &cache->newest, *it; (it = *link); link = &it->older) {
        /* NOLINTBEGIN(bugprone-suspicious-memory-comparison): steps are zeroed whole */
        const bool same = plan ? it->plan.step_count == plan->step_count &&
                                     memcmp(it->plan.steps, plan->steps,
                                            plan->step_count * sizeof(struct step)) == 0
                               : it->uid == uid;
        /* NOLINTEND(bugprone-suspicious-memory-comparison) */
        if (same && writes_waiting_inputs(it)) {
            *link = it->older;
            it->older = cache->newest;
            cache->newest = it;
            return it;
        }
    }
    return NULL;
}

struct program *cache_find_uid(struct program_cache *cache, uint64_t uid)
{
    return uid ? find(cache, uid, NULL) : NULL;
}

struct program *cache_find_plan(struct program_cache *cache, const struct plan *plan)
{
    return find(cache, 0, plan);
}

static void drop_programs(struct program_cache *cache)
{
    while (cache->newest) {
        struct program *program = cache->newest;
        cache->newest = program->older;
        program_destroy(program);
    }
    cache->epoch = cache->adapter->epoch;
}

void cache_clear(struct program_cache *cache)
{
    drop_programs(cache);
    qmat_buffer_destroy(cache->temporary);
    cache->temporary = NULL;
    cache->temporary_bytes = 0;
}

static bool reserve_temporary(struct program_cache *cache, uint64_t bytes)
{
    if (bytes <= cache->temporary_bytes)
        return true;
    cache_clear(cache);
    /* Copies of a KV cache grow with the context. */
    qmat_device *device = cache->adapter->device;
    bytes = MIN(bytes + bytes / 4, qmat_device_get_max_buffer(device));
    if (!succeeded(qmat_buffer_create(device, bytes, &cache->temporary)))
        return false;
    cache->temporary_bytes = bytes;
    return true;
}

/* Products convert their activations into scratch memory. A gate and attention keep partial results
 * there. */
static uint64_t estimate_scratch(const struct plan *plan)
{
    uint64_t most = 0;
    for (const struct step *it = plan->steps; it < plan->steps + plan->step_count; it++) {
        if (it->kind == STEP_MUL_MAT || it->kind == STEP_MUL_MAT_ID)
            most = MAX(most, extent_of(&it->src[1]));
        else if (it->kind == STEP_FUSED)
            most = MAX(most, extent_of(&it->src[FUSED_X]));
        else if (it->kind == STEP_EXPERTS)
            most = MAX(most, 2 * it->src[EXPERTS_IDS].shape[0] * extent_of(&it->dst));
        else if (it->gate)
            most = MAX(most, 2 * extent_of(&it->dst));
        else if (it->opcode == QMAT_NODE_ATTENTION)
            most = MAX(most, extent_of(&it->dst));
    }
    return most;
}

static bool is_large(const struct program *program)
{
    return program->scratch_bytes > LARGE_SCRATCH_BYTES;
}

/* Makes room for `added`. Returns the list of a large program that it replaces, whose scratch
 * memory need then not be allocated again; or NULL. */
static qmat_list *evict(struct program_cache *cache, const struct program *added)
{
    qmat_list *spare = NULL;
    uint64_t programs = 1, steps = added->plan.step_count;
    uint64_t scratch = is_large(added) ? 0 : added->scratch_bytes;
    for (struct program **link = &cache->newest, *it; (it = *link);) {
        const bool replaced = is_large(it) && is_large(added);
        steps += it->plan.step_count;
        scratch += is_large(it) ? 0 : it->scratch_bytes;
        if (!replaced && ++programs <= MAX_PROGRAMS && steps <= MAX_STEPS &&
            scratch <= MAX_SCRATCH_BYTES) {
            link = &it->older;
            continue;
        }
        if (replaced) {
            spare = it->parts[0].list;
            it->parts[0].list = NULL;
        }
        *link = it->older;
        program_destroy(it);
    }
    return spare;
}

static bool reserve_inputs(struct program *program)
{
    program->input_store = input_store_of(&program->plan);
    if (!program->input_store)
        return true;
    program->inputs = program->input_store->deferred;
    program->inputs.data = malloc(program->inputs.bytes);
    return allocated(program->inputs.data);
}

struct program *cache_add(struct program_cache *cache, struct plan *plan)
{
    struct program *program = calloc(1, sizeof *program);
    if (!allocated(program)) {
        plan_free(plan);
        return NULL;
    }
    program->plan = *plan;
    program->scratch_bytes = estimate_scratch(plan);
    if (cache->epoch != cache->adapter->epoch)
        drop_programs(cache);
    if (!reserve_inputs(program) || !reserve_temporary(cache, plan->temporary_bytes) ||
        !program_record(program, cache->temporary, evict(cache, program))) {
        program_destroy(program);
        return NULL;
    }
    program->older = cache->newest;
    cache->newest = program;
    return program;
}
