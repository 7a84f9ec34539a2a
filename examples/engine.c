/* A Llama, from token ids to token ids: continues a prompt greedily, with its cache on the device.
 * Build: cc engine.c $(pkg-config --cflags --libs qmat-gguf) -lm
 * Usage: engine MODEL.gguf COUNT TOKEN...
 *
 * One list holds all ops of a token, which reads its embedding, position and mask from the host. So
 * the list is submitted again and again, and recorded anew only when its view of the cache grows.
 */
#include <qmat_gguf.h>

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define VIEW_STEP 256 /* tokens by which the view of the cache grows */
#define MAX_TOKENS (1 << 24)
#define NOT_FINITE "the logits are not finite; `qmat run` finds damaged weights"
#define HALF_MINUS_INFINITY 0xfc00

typedef struct qmat_tensor tensor;

struct engine {
    qmat_gguf *file;
    qmat_device *device;
    qmat_model *model;
    qmat_list *list;
    const struct qmat_gguf_tensor *embeddings;
    int64_t layers, heads, head_size;
    struct qmat_norm_params norm;
    struct qmat_rope_params rope;
    const tensor *rope_factors; /* or NULL */
    const qmat_weights *output;
    qmat_buffer **buffers;
    size_t buffer_count;
    tensor x, q, attended, hidden, logits, position, mask;
    tensor chunks, maxima, places; /* the logits in rows; each row's largest, and where that is */
    tensor *keys, *values;         /* for each layer, a row for each token */
    struct {
        float *x, *maxima;
        int32_t position, *places;
        uint16_t *mask;
    } host;
};

static void require(bool condition, const char *message)
{
    if (!condition)
        errx(EXIT_FAILURE, "%s", message);
}

static void check(enum qmat_status status)
{
    require(status == QMAT_OK, qmat_last_error());
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    require(memory, "out of memory");
    return memory;
}

static const qmat_weights *matrix(const struct engine *e, int layer, const char *kind)
{
    char name[64];
    snprintf(name, sizeof name, "blk.%d.%s.weight", layer, kind);
    const qmat_weights *weights = qmat_model_get_weights(e->model, name);
    require(weights, qmat_last_error());
    return weights;
}

static const tensor *norm_weight(const struct engine *e, int layer, const char *kind)
{
    char name[64] = "output_norm.weight";
    if (layer < e->layers)
        snprintf(name, sizeof name, "blk.%d.%s.weight", layer, kind);
    const tensor *weight = qmat_model_get_tensor(e->model, name);
    require(weight, qmat_last_error());
    return weight;
}

static uint64_t rows(const qmat_weights *weights)
{
    return qmat_weights_get_info(weights)->shape[1];
}

/* Embeddings are looked up on the host. Only a model with no output matrix multiplies by them. */
static uint32_t place(void *data, const struct qmat_gguf_tensor *stored, uint32_t usual)
{
    const struct engine *e = data;
    return stored == e->embeddings && qmat_gguf_find(e->file, "output.weight") ? 0 : usual;
}

static void load(struct engine *e, const char *path)
{
    check(qmat_gguf_open(path, &e->file));
    e->embeddings = qmat_gguf_find(e->file, "token_embd.weight");
    require(e->embeddings, qmat_last_error());
    double epsilon = 0, base = 10000, scaling = 1;
    check(qmat_gguf_get_integer(e->file, "llama.block_count", &e->layers));
    check(qmat_gguf_get_integer(e->file, "llama.attention.head_count", &e->heads));
    check(qmat_gguf_get_real(e->file, "llama.attention.layer_norm_rms_epsilon", &epsilon));
    qmat_gguf_get_real(e->file, "llama.rope.freq_base", &base);
    qmat_gguf_get_real(e->file, "llama.rope.scaling.factor", &scaling);
    require(scaling == 1, "this example has no rope scaling");
    check(qmat_model_load(e->device, e->file,
                          QMAT_PARAMS(qmat_model_params, .place = place, .data = e), &e->model));

    const qmat_weights *untied = qmat_model_get_weights(e->model, "output.weight");
    e->output = untied ? untied : qmat_model_get_weights(e->model, "token_embd.weight");
    require(e->output, qmat_last_error());
    e->rope_factors = qmat_model_get_tensor(e->model, "rope_freqs.weight");
    require(e->layers > 0 && e->layers < 1000 && e->heads > 0,
            "impossible numbers in the metadata");
    require(!qmat_gguf_tensor_at(e->file, 9 * e->layers + 2 + !!untied + !!e->rope_factors),
            "the model has tensors that a plain Llama lacks, such as biases or experts");
    int64_t dims = e->head_size = (int64_t) rows(matrix(e, 0, "attn_q")) / e->heads;
    require(e->head_size > 0, "the model has more heads than channels");
    qmat_gguf_get_integer(e->file, "llama.rope.dimension_count", &dims);
    e->norm = *QMAT_PARAMS(qmat_norm_params, .epsilon = (float) epsilon);
    e->rope = *QMAT_PARAMS(qmat_rope_params, .dims = (uint32_t) dims, .base = (float) base);
}

static tensor create(struct engine *e, enum qmat_type type, uint64_t length, uint64_t count)
{
    qmat_buffer **buffer = &e->buffers[e->buffer_count++];
    check(qmat_buffer_create(e->device, length * count * (type == QMAT_TYPE_F16 ? 2 : 4), buffer));
    return *QMAT_PARAMS(qmat_tensor, .buffer = *buffer, .type = type, .dims = count > 1 ? 2 : 1,
                        .shape = {length, count});
}

static void create_tensors(struct engine *e, uint64_t capacity)
{
    const uint64_t width = e->embeddings->shape[0], hidden = rows(matrix(e, 0, "ffn_up"));
    const uint64_t q_width = e->heads * e->head_size, kv_width = rows(matrix(e, 0, "attn_k"));
    e->buffers = (qmat_buffer **) allocate(2 * e->layers + 16, sizeof(void *));
    e->x = create(e, QMAT_TYPE_F32, width, 1);
    e->q = create(e, QMAT_TYPE_F32, q_width, 1);
    e->attended = create(e, QMAT_TYPE_F32, q_width, 1);
    e->hidden = create(e, QMAT_TYPE_F32, hidden, 1);
    uint64_t vocabulary = rows(e->output), chunk = 256;
    while (vocabulary % chunk != 0)
        chunk--;
    const uint64_t chunks = vocabulary / chunk;
    e->chunks = create(e, QMAT_TYPE_F32, chunk, chunks);
    e->logits =
        *QMAT_PARAMS(qmat_tensor, .buffer = e->chunks.buffer, .dims = 1, .shape = {vocabulary});
    e->maxima = create(e, QMAT_TYPE_F32, 1, chunks);
    e->places = create(e, QMAT_TYPE_I32, 1, chunks);
    e->position = create(e, QMAT_TYPE_I32, 1, 1);
    e->mask = create(e, QMAT_TYPE_F16, capacity, 1);
    e->keys = allocate(2 * e->layers, sizeof(tensor));
    e->values = e->keys + e->layers;
    for (int i = 0; i < 2 * e->layers; i++)
        e->keys[i] = create(e, QMAT_TYPE_F16, kv_width, capacity);
    e->host.x = allocate(width, sizeof(float));
    e->host.maxima = allocate(chunks, sizeof(float));
    e->host.places = allocate(chunks, sizeof(int32_t));
    e->host.mask = allocate(capacity, sizeof(uint16_t));
    for (uint64_t i = 0; i < capacity; i++)
        e->host.mask[i] = HALF_MINUS_INFINITY;
}

/* The first rows of `t` as [head_size, tokens, heads], which is what attention takes. */
static tensor by_head(const struct engine *e, tensor t, uint64_t tokens)
{
    const uint64_t bytes = t.type == QMAT_TYPE_F16 ? 2 : 4;
    return *QMAT_PARAMS(qmat_tensor, .buffer = t.buffer, .type = t.type, .dims = 3,
                        .shape = {e->head_size, tokens, t.shape[0] / e->head_size},
                        .stride = {0, t.shape[0] * bytes, e->head_size * bytes});
}

#define NODE(...) check(qmat_list_node(e->list, QMAT_PARAMS(qmat_node, .opcode = __VA_ARGS__)))

static void attend(const struct engine *e, int layer)
{
    const uint64_t seen = e->mask.shape[0];
    const tensor q = by_head(e, e->q, 1), result = by_head(e, e->attended, 1);
    const tensor k = by_head(e, e->keys[layer], seen), v = by_head(e, e->values[layer], seen);
    const void *softmax =
        QMAT_PARAMS(qmat_softmax_params, .scale = 1 / sqrtf((float) e->head_size));
    NODE(QMAT_NODE_ATTENTION, .src = {&q, &k, &v, &e->mask}, .dst = &result, .params = softmax);
}

/* Products on one input, after a norm if that has a weight, and each with its epilogue. */
#define PRODUCTS(input, weight, ...)                                                    \
    check(qmat_list_fused_mul_mat(                                                      \
        e->list, QMAT_PARAMS(qmat_fused_mul_mat, .x = (input), .norm_weight = (weight), \
                             .norm = (weight) ? &e->norm : NULL, .outputs = {__VA_ARGS__})))
#define OUTPUT(...) QMAT_PARAMS(qmat_fused_output, .weights = __VA_ARGS__)
#define WITH_ROPE                                                           \
    .rope = &e->rope, .head_size = e->head_size, .positions = &e->position, \
    .factors = e->rope_factors

static void record_layer(const struct engine *e, int i)
{
    const tensor *attn_norm = norm_weight(e, i, "attn_norm");
    const tensor *ffn_norm = norm_weight(e, i, "ffn_norm");
    const struct qmat_activation_params *silu =
        QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU);
    PRODUCTS(&e->x, attn_norm, OUTPUT(matrix(e, i, "attn_q"), .y = &e->q, WITH_ROPE),
             OUTPUT(matrix(e, i, "attn_k"), .y = &e->keys[i], .indices = &e->position, WITH_ROPE),
             OUTPUT(matrix(e, i, "attn_v"), .y = &e->values[i], .indices = &e->position));
    attend(e, i);
    PRODUCTS(&e->attended, NULL,
             OUTPUT(matrix(e, i, "attn_output"), .y = &e->x, .residual = &e->x));
    PRODUCTS(&e->x, ffn_norm,
             OUTPUT(matrix(e, i, "ffn_up"), .y = &e->hidden, .gate = matrix(e, i, "ffn_gate"),
                    .activation = silu));
    PRODUCTS(&e->hidden, NULL, OUTPUT(matrix(e, i, "ffn_down"), .y = &e->x, .residual = &e->x));
}

static void record(struct engine *e, uint64_t seen)
{
    e->mask.shape[0] = seen;
    check(qmat_list_reset(e->list));
    check(qmat_list_write(e->list, e->x.buffer, 0, e->host.x, e->x.shape[0] * 4));
    check(qmat_list_write(e->list, e->position.buffer, 0, &e->host.position, 4));
    check(qmat_list_write(e->list, e->mask.buffer, 0, e->host.mask, seen * 2));
    for (int layer = 0; layer < e->layers; layer++)
        record_layer(e, layer);
    const tensor *output_norm = norm_weight(e, (int) e->layers, NULL);
    PRODUCTS(&e->x, output_norm, OUTPUT(e->output, .y = &e->logits));
    /* The host then reads and searches a few hundred numbers, and not every logit. */
    NODE(QMAT_NODE_REDUCE, .src = {&e->chunks}, .dst = &e->maxima,
         .params = QMAT_PARAMS(qmat_reduce_params, .reduction = QMAT_REDUCE_MAX));
    NODE(QMAT_NODE_TOP_K, .src = {&e->chunks}, .dst = &e->places);
    check(qmat_list_read(e->list, e->maxima.buffer, 0, e->host.maxima, e->chunks.shape[1] * 4));
    check(qmat_list_read(e->list, e->places.buffer, 0, e->host.places, e->chunks.shape[1] * 4));
}

/* Takes the token at the next position, and gives the most likely one after it. */
static uint64_t step(struct engine *e, uint64_t token)
{
    const struct qmat_gguf_tensor *table = e->embeddings;
    require(token < table->shape[1], "a token is not in the model's vocabulary");
    const char *row = (const char *) table->data + token * (table->bytes / table->shape[1]);
    check(qmat_decode(table->type, row, table->shape[0], e->host.x));
    e->host.mask[e->host.position] = 0;
    if (e->host.position % VIEW_STEP == 0)
        record(e, (uint64_t) e->host.position + VIEW_STEP);
    check(qmat_list_submit(e->list));
    check(qmat_list_wait(e->list, QMAT_FOREVER));
    e->host.position++;
    uint64_t best = 0;
    for (uint64_t i = 0; i < e->chunks.shape[1]; i++) {
        require(isfinite(e->host.maxima[i]), NOT_FINITE);
        best = e->host.maxima[i] > e->host.maxima[best] ? i : best;
    }
    return best * e->chunks.shape[0] + e->host.places[best];
}

static uint64_t number(const char *text)
{
    char *end;
    const uint64_t value = strtoull(text, &end, 10);
    require(end > text && !*end && value <= MAX_TOKENS, "COUNT and TOKEN are numbers up to 2^24");
    return value;
}

int main(int argc, char **argv)
{
    require(argc > 3, "usage: engine MODEL.gguf COUNT TOKEN...");
    const uint64_t count = number(argv[2]);
    struct engine e = {0};
    qmat_context *context;
    check(qmat_context_create(NULL, &context));
    check(qmat_device_open(context, NULL, &e.device));
    check(qmat_list_create(e.device, &e.list));
    load(&e, argv[1]);
    create_tensors(&e, ((argc + count) / VIEW_STEP + 1) * VIEW_STEP);

    for (int i = 3; i < argc - 1; i++)
        step(&e, number(argv[i]));
    struct timespec start, end;
    timespec_get(&start, TIME_UTC);
    for (uint64_t i = 0, token = number(argv[argc - 1]); i < count; i++)
        printf("%llu\n", (unsigned long long) (token = step(&e, token)));
    timespec_get(&end, TIME_UTC);
    const double ns =
        difftime(end.tv_sec, start.tv_sec) * 1e9 + (double) (end.tv_nsec - start.tv_nsec);
    fprintf(stderr, "%.1f tokens/s on %s\n", (double) count * 1e9 / ns,
            qmat_device_get_info(e.device)->name);

    qmat_list_destroy(e.list);
    while (e.buffer_count)
        qmat_buffer_destroy(e.buffers[--e.buffer_count]);
    qmat_model_destroy(e.model);
    qmat_gguf_close(e.file);
    qmat_device_close(e.device);
    qmat_context_destroy(context);
    void *memory[] = {(void *) e.buffers, e.keys,        e.host.x,
                      e.host.maxima,      e.host.places, e.host.mask};
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)
        free(memory[i]);
    return EXIT_SUCCESS;
}
