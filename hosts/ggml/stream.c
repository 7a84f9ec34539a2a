/* Runs graphs. Each token repeats the batches of the last, so their lists are cached. */
#include "adapter.h"
#include "batch.h"
#include "profile.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* A list holds staging memory for its copies. Past this size, recording it anew costs little
     * beside them, and all such batches reuse one list. */
    MAX_CACHED_BYTES = 1 << 20,
    MAX_CACHED_BATCHES = 1024,
};

struct recording {
    struct batch batch;
    qmat_list *lists[STAGES]; /* one list three times, unless profiling */
};

struct stream {
    struct ggml_backend backend;
    struct adapter *adapter;
    qmat_buffer *buffer; /* for the operands of the batch that is running */
    uint64_t buffer_bytes;
    struct recording large;
    struct recording cached[MAX_CACHED_BATCHES];
    size_t cached_count, next_cached;
    struct profile profile;
};

static void forget(struct recording *recording)
{
    for (int i = 0; i < STAGES; i++)
        if (i == 0 || recording->lists[i] != recording->lists[0])
            qmat_list_destroy(recording->lists[i]);
    *recording = (struct recording){0};
}

static void forget_all(struct stream *stream)
{
    forget(&stream->large);
    while (stream->cached_count)
        forget(&stream->cached[--stream->cached_count]);
}

static bool reserve(struct stream *stream, uint64_t bytes)
{
    if (bytes <= stream->buffer_bytes)
        return true;
    forget_all(stream);
    qmat_buffer_destroy(stream->buffer);
    bytes = MAX(bytes, MAX_CACHED_BYTES);
    const bool ok = succeeded(qmat_buffer_create(stream->adapter->device, bytes, &stream->buffer));
    stream->buffer_bytes = ok ? bytes : 0;
    return ok;
}

static bool empty_lists(const struct adapter *adapter, qmat_list *lists[STAGES])
{
    for (int i = 0; i < STAGES; i++) {
        if (i > 0 && !adapter->profile)
            lists[i] = lists[0];
        else if (!succeeded(lists[i] ? qmat_list_reset(lists[i])
                                     : qmat_list_create(adapter->device, &lists[i])))
            return false;
    }
    return true;
}

/* The batch's cached recording or, on a miss, a slot to record it into. */
static struct recording *find_recording(struct stream *stream, const struct batch *batch)
{
    if (batch->device_bytes > MAX_CACHED_BYTES)
        return &stream->large;
    /* Batches come in the order in which they were cached, so the first try is usually right. */
    for (size_t tries = 0; tries < stream->cached_count; tries++) {
        struct recording *recording = &stream->cached[stream->next_cached++ % stream->cached_count];
        if (memcmp(&recording->batch, batch, sizeof *batch) == 0)
            return recording;
    }
    if (stream->cached_count == MAX_CACHED_BATCHES)
        forget_all(stream);
    return &stream->cached[stream->cached_count++];
}

static const struct recording *record(struct stream *stream, const struct batch *batch)
{
    if (!reserve(stream, batch->device_bytes))
        return NULL;
    struct recording *recording = find_recording(stream, batch);
    if (memcmp(&recording->batch, batch, sizeof *batch) == 0)
        return recording;
    recording->batch = *batch;
    const bool ok =
        empty_lists(stream->adapter, recording->lists) &&
        batch_record(batch, stream->adapter->precision, stream->buffer, recording->lists);
    return ok ? recording : NULL;
}

/* Leaves the results in host memory, and the batch empty. */
static bool run(struct stream *stream, struct batch *batch)
{
    if (!batch->count)
        return true;
    const uint64_t start = profile_clock();
    const struct recording *recording = record(stream, batch);
    stream->profile.recording += profile_clock() - start;
    *batch = (struct batch){0};
    if (!recording)
        return false;
    if (stream->adapter->profile)
        return profile_run(&stream->profile, recording->lists);
    return succeeded(qmat_list_submit(recording->lists[0])) &&
           succeeded(qmat_list_wait(recording->lists[0], QMAT_FOREVER));
}

static bool add(struct stream *stream, struct batch *batch, const struct ggml_tensor *node)
{
    if (is_view_op(node) || ggml_is_empty(node))
        return true;
    const char *why = unsupported_reason(stream->adapter, node);
    if (why) {
        report(GGML_LOG_LEVEL_ERROR, "cannot compute %s: %s", node->name, why);
        return false;
    }
    return (batch_has_room_for(batch, node) || run(stream, batch)) && batch_add(batch, node);
}

static enum ggml_status graph_compute(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    struct stream *stream = backend->context;
    if (stream->adapter->failed) {
        report(GGML_LOG_LEVEL_ERROR, "weights were lost in an earlier failure");
        return GGML_STATUS_FAILED;
    }
    const uint64_t start = profile_clock();
    struct batch batch = {0};
    bool ok = true;
    for (int i = 0; ok && i < ggml_graph_n_nodes(graph); i++) {
        const struct ggml_tensor *node = ggml_graph_node(graph, i);
        /* A graph may hold branches that this run does not take. */
        if (node->flags & GGML_TENSOR_FLAG_COMPUTE)
            ok = add(stream, &batch, node);
    }
    ok = ok && run(stream, &batch);
    if (!ok)
        forget_all(stream);
    profile_graph(&stream->profile, start);
    return ok ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

static const char *get_name(ggml_backend_t backend)
{
    (void) backend;
    return ADAPTER_NAME;
}

static void destroy(ggml_backend_t backend)
{
    struct stream *stream = backend->context;
    profile_report(&stream->profile);
    forget_all(stream);
    qmat_buffer_destroy(stream->buffer);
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
    stream->adapter = device->context;
    stream->backend = (struct ggml_backend){
        .guid = &guid,
        .iface = {.get_name = get_name, .free = destroy, .graph_compute = graph_compute},
        .device = device,
        .context = stream,
    };
    return &stream->backend;
}
