/* The ggml back end, which runs graphs and copies without waiting for them. All streams share the
 * device's one queue, where lists run in the order of their submission. */
#include "profile.h"
#include "timeline.h"

#include <ggml-impl.h>

#include <string.h>

enum {
    COPY_LISTS = 8, /* asynchronous copies that can be under way */
};

struct stream {
    struct ggml_backend backend;
    struct adapter *adapter;
    struct program_cache cache;
    qmat_list *copies[COPY_LISTS];
    size_t next_copy;
    qmat_list *last; /* that was submitted, until it is waited for */
    /* A part whose time the profile has yet to count, or NULL; and its plan and submission. */
    const struct part *untimed;
    const struct plan *untimed_plan;
    uint64_t untimed_start;
    ggml_backend_t cpu; /* for fallbacks; or NULL */
    struct profile profile;
    struct timeline timeline;
};

static void count_device_time(struct stream *stream)
{
    uint64_t ns;
    if (stream->untimed && qmat_list_elapsed(stream->untimed->list, &ns) == QMAT_OK) {
        stream->profile.device_ns += ns;
        timeline_add(&stream->timeline, stream->untimed_plan, stream->untimed,
                     stream->untimed_start);
    }
    stream->untimed = NULL;
}

static bool wait_for_device(struct stream *stream)
{
    if (!stream->last)
        return true;
    const uint64_t start = profile_clock();
    const bool ok = succeeded(qmat_list_wait(stream->last, QMAT_FOREVER));
    stream->last = NULL;
    stream->profile.end = profile_clock();
    stream->profile.waiting_ns += stream->profile.end - start;
    count_device_time(stream);
    if (!ok)
        stream->adapter->failed = true;
    return ok;
}

static bool submit(struct stream *stream, qmat_list *list)
{
    const uint64_t start = profile_clock();
    const bool ok = succeeded(qmat_list_submit(list));
    stream->profile.submitting_ns += profile_clock() - start;
    stream->profile.submissions++;
    if (ok)
        stream->last = list;
    return ok;
}

/* Graphs */

static struct program *record(struct stream *stream, struct plan *plan)
{
    wait_for_device(stream);
    const uint64_t start = profile_clock();
    struct program *program = cache_add(&stream->cache, plan);
    stream->profile.recording_ns += profile_clock() - start;
    stream->profile.recordings++;
    if (program && stream->adapter->profile) {
        program->ops = count_ops(&program->plan);
        program->stages = count_stages(&program->plan);
    }
    return program;
}

/* `*program` is NULL for a graph that computes nothing. */
static bool find_program(struct stream *stream, const struct ggml_cgraph *graph,
                         struct program **program)
{
    *program = cache_find_uid(&stream->cache, graph->uid);
    if (*program)
        return true;
    const uint64_t start = profile_clock();
    struct plan plan = {.adapter = stream->adapter};
    const bool ok = plan_graph(&plan, graph), needed = ok && plan.step_count;
    *program = needed ? cache_find_plan(&stream->cache, &plan) : NULL;
    stream->profile.planning_ns += profile_clock() - start;
    stream->profile.plans++;
    if (needed && !*program)
        *program = record(stream, &plan);
    else
        plan_free(&plan);
    if (*program)
        (*program)->uid = graph->uid;
    return ok && (*program || !needed);
}

/* Hands the waiting inputs to the program's first list, and completes other writes that it needs.
 */
static bool load_inputs(struct stream *stream, struct program *program)
{
    if (program->input_store) {
        struct deferred *waiting = &program->input_store->deferred;
        if (!succeeded(qmat_list_wait(program->parts[0].list, QMAT_FOREVER)))
            return false;
        memcpy(program->inputs.data, waiting->data, waiting->bytes);
        stream->profile.inputs += waiting->count;
        waiting->count = waiting->bytes = 0;
    }
    for (size_t i = 0; i < program->plan.store_count; i++) {
        struct store *store = program->plan.stores[i];
        if (!flush_deferred(store, (struct range){0, store->owner->size}))
            return false;
    }
    return true;
}

static bool run_part(struct stream *stream, const struct plan *plan, const struct part *part,
                     const struct ggml_cgraph *graph)
{
    if (part->list) {
        count_device_time(stream);
        stream->untimed_start = profile_clock();
        if (!submit(stream, part->list))
            return false;
        stream->untimed = stream->adapter->profile ? part : NULL;
        stream->untimed_plan = plan;
    }
    for (int i = part->first_node; i < part->end_node; i++) {
        if (!is_computed(graph->nodes[i]))
            continue;
        if (!wait_for_device(stream) ||
            !fallback_compute(stream->adapter, &stream->cpu, graph->nodes[i]))
            return false;
        stream->profile.fallbacks++;
    }
    return true;
}

static bool run(struct stream *stream, const struct ggml_cgraph *graph)
{
    struct program *program;
    if (!find_program(stream, graph, &program))
        return false;
    if (!program)
        return true;
    bool ok = load_inputs(stream, program);
    for (size_t i = 0; ok && i < program->part_count; i++)
        ok = run_part(stream, &program->plan, &program->parts[i], graph);
    stream->profile.steps += program->ops;
    stream->profile.stages += program->stages;
    return ok;
}

static enum ggml_status graph_compute(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    struct stream *stream = backend->context;
    struct adapter *adapter = stream->adapter;
    if (!adapter->device) {
        report(GGML_LOG_LEVEL_ERROR, "there is no GPU to compute on");
        return GGML_STATUS_FAILED;
    }
    if (adapter->failed) {
        report(GGML_LOG_LEVEL_ERROR, "data on the device was lost in an earlier failure");
        return GGML_STATUS_FAILED;
    }
    pthread_mutex_lock(&adapter->lock);
    profile_begin_graph(&stream->profile, adapter);
    const bool ok = run(stream, graph);
    if (!ok) {
        wait_for_device(stream);
        cache_clear(&stream->cache);
    }
    profile_end_graph(&stream->profile, adapter);
    pthread_mutex_unlock(&adapter->lock);
    return ok ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

#ifdef HAVE_GRAPH_OPTIMIZE_PARAMS
static void graph_optimize(ggml_backend_t backend, struct ggml_cgraph *graph,
                           struct ggml_backend_graph_optimize_params *params)
{
    (void) backend;
    reorder_graph(graph, params ? params->add_alloc_dep : NULL, params ? params->user_data : NULL);
}
#else
static void graph_optimize(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    (void) backend;
    reorder_graph(graph, NULL, NULL);
}
#endif

/* Copies */

static bool submit_copy(struct stream *stream, qmat_buffer *to, uint64_t to_offset,
                        const qmat_buffer *from, struct range range)
{
    qmat_list **list = &stream->copies[stream->next_copy++ % COPY_LISTS];
    stream->profile.async_copies++;
    return succeeded(*list ? qmat_list_reset(*list)
                           : qmat_list_create(stream->adapter->device, list)) &&
           succeeded(qmat_list_copy(*list, to, to_offset, from, range.offset, range.bytes)) &&
           submit(stream, *list);
}

/* Starts a copy between pinned memory and a tensor in ggml's layout. Returns false for any other.
 */
static bool start_copy(struct stream *stream, const struct ggml_tensor *tensor, size_t offset,
                       const void *data, size_t bytes, bool writing)
{
    struct adapter *adapter = stream->adapter;
    struct store *store = store_of(adapter, tensor);
    if (!store)
        return false;
    pthread_mutex_lock(&adapter->lock);
    if (writing)
        store_will_load(store, tensor);
    struct range host = {.bytes = bytes};
    const struct range device = {range_of(tensor).offset + offset, bytes};
    qmat_buffer *pinned = find_pinned(adapter, data, bytes, &host.offset);
    const bool direct = pinned && store_is_raw(store, device, writing);
    if (direct && !(flush_deferred(store, device) &&
                    (writing ? submit_copy(stream, store->buffer, device.offset, pinned, host)
                             : submit_copy(stream, pinned, host.offset, store->buffer, device))))
        adapter->failed = true;
    pthread_mutex_unlock(&adapter->lock);
    return direct;
}

static void set_tensor_async(ggml_backend_t backend, struct ggml_tensor *tensor, const void *data,
                             size_t offset, size_t bytes)
{
    if (start_copy(backend->context, tensor, offset, data, bytes, true))
        return;
    wait_for_device(backend->context);
    ggml_backend_tensor_set(tensor, data, offset, bytes);
}

static void get_tensor_async(ggml_backend_t backend, const struct ggml_tensor *tensor, void *data,
                             size_t offset, size_t bytes)
{
    if (start_copy(backend->context, tensor, offset, data, bytes, false))
        return;
    wait_for_device(backend->context);
    ggml_backend_tensor_get(tensor, data, offset, bytes);
}

static void synchronize(ggml_backend_t backend)
{
    wait_for_device(backend->context);
}

/* An event is an empty list, which ends after all that was submitted before it. */
static void event_record(ggml_backend_t backend, ggml_backend_event_t event)
{
    const struct stream *stream = backend->context;
    if (!succeeded(qmat_list_submit(event->context)))
        stream->adapter->failed = true;
}

static void event_wait(ggml_backend_t backend, ggml_backend_event_t event)
{
    if (event->device != backend->device)
        ggml_backend_event_synchronize(event);
}

/* The back end */

static const char *get_name(ggml_backend_t backend)
{
    return ggml_backend_dev_name(backend->device);
}

static void destroy(ggml_backend_t backend)
{
    struct stream *stream = backend->context;
    wait_for_device(stream);
    if (stream->adapter->profile)
        profile_report(&stream->profile);
    timeline_finish(&stream->timeline, stream->adapter, stream->profile.graphs);
    pthread_mutex_lock(&stream->adapter->lock);
    cache_clear(&stream->cache);
    pthread_mutex_unlock(&stream->adapter->lock);
    for (size_t i = 0; i < COPY_LISTS; i++)
        qmat_list_destroy(stream->copies[i]);
    ggml_backend_free(stream->cpu);
    free(stream);
}

ggml_backend_t stream_create(ggml_backend_dev_t device, const char *params)
{
    (void) params;
    static ggml_guid guid = {0x9d, 0x41, 0x6e, 0x0b, 0x72, 0xc5, 0x4a, 0x38,
                             0xb1, 0x5f, 0xe2, 0x07, 0x8c, 0x63, 0xd9, 0x24};
    struct stream *stream = calloc(1, sizeof *stream);
    if (!allocated(stream))
        return NULL;
    stream->adapter = stream->cache.adapter = device->context;
    stream->backend = (struct ggml_backend){
        .guid = &guid,
        .iface = {.get_name = get_name,
                  .free = destroy,
                  .set_tensor_async = set_tensor_async,
                  .get_tensor_async = get_tensor_async,
                  .synchronize = synchronize,
                  .graph_compute = graph_compute,
                  .event_record = event_record,
                  .event_wait = event_wait,
                  .graph_optimize = graph_optimize},
        .device = device,
        .context = stream,
    };
    return &stream->backend;
}
