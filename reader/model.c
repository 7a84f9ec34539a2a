/* A file's tensors on a device. */
#include "core/common/import.h"
#include "reader.h"

#include <fnmatch.h>
#include <stdlib.h>

#define CHUNK_BYTES (UINT64_C(64) << 20) /* between two reports of progress */
#define BAND_ROWS 64                     /* weights are written quickest in multiples of this */

struct loaded {
    char *name;
    qmat_weights *weights;     /* or NULL */
    struct qmat_tensor tensor; /* its buffer may be NULL */
};

struct qmat_model {
    size_t count;
    struct loaded loaded[]; /* in the file's order while it loads, and then by name */
};

struct loader {
    struct qmat_model_params params;
    uint64_t done, total;
};

static uint32_t usual_placement(const struct qmat_gguf_tensor *tensor)
{
    if (tensor->data && !tensor->bytes)
        return 0;
    const bool is_matrix = tensor->dims >= 2 && tensor->dims <= QMAT_MAX_DIMS &&
                           qmat_type_get(tensor->type) && fnmatch("*.bias", tensor->name, 0) != 0;
    return is_matrix ? QMAT_PLACE_WEIGHTS : QMAT_PLACE_TENSOR;
}

/* Dimensions beyond qmat's four are folded into the last. */
static uint32_t fold_shape(const struct qmat_gguf_tensor *tensor, uint64_t shape[QMAT_MAX_DIMS])
{
    memcpy(shape, tensor->shape, QMAT_MAX_DIMS * sizeof *shape);
    for (uint32_t dim = QMAT_MAX_DIMS; dim < tensor->dims; dim++)
        shape[QMAT_MAX_DIMS - 1] *= tensor->shape[dim];
    return MAX(1, MIN(tensor->dims, QMAT_MAX_DIMS));
}

static enum qmat_status in_tensor(const struct qmat_gguf_tensor *tensor, enum qmat_status status)
{
    return status == QMAT_OK ? status
                             : FAIL(status, "tensor '%.200s': %s", tensor->name, qmat_last_error());
}

static enum qmat_status allocate(struct loader *loader, qmat_device *device,
                                 const struct qmat_gguf_tensor *tensor, struct loaded *loaded)
{
    loaded->name = strdup(tensor->name);
    if (!loaded->name)
        return NO_MEMORY();
    uint32_t placement = usual_placement(tensor);
    if (loader->params.place)
        placement = loader->params.place(loader->params.data, tensor, placement);
    REQUIRE(placement <= (QMAT_PLACE_WEIGHTS | QMAT_PLACE_TENSOR),
            "%" PRIu32 " is not a set of qmat_placement", placement);
    if (placement)
        TRY(require_known_type(tensor));
    if (placement & QMAT_PLACE_WEIGHTS) {
        struct qmat_weights_params params = {
            .size = sizeof params, .type = tensor->type, .strictest = loader->params.strictest};
        params.dims = fold_shape(tensor, params.shape);
        TRY(in_tensor(tensor, qmat_weights_create(device, &params, &loaded->weights)));
        loader->total += tensor->bytes;
    }
    if (placement & QMAT_PLACE_TENSOR) {
        loaded->tensor = (struct qmat_tensor){.size = sizeof loaded->tensor, .type = tensor->type};
        loaded->tensor.dims = fold_shape(tensor, loaded->tensor.shape);
        TRY(in_tensor(tensor, qmat_buffer_create(device, tensor->bytes, &loaded->tensor.buffer)));
        loader->total += tensor->bytes;
    }
    return QMAT_OK;
}

static enum qmat_status advance(struct loader *loader, uint64_t bytes)
{
    const struct qmat_model_params *params = &loader->params;
    loader->done += bytes;
    if (params->progress && !params->progress(params->data, loader->done, loader->total))
        return FAIL(QMAT_FAILED, "loading was cancelled");
    return QMAT_OK;
}

static enum qmat_status upload_weights(struct loader *loader, const struct qmat_gguf_tensor *tensor,
                                       qmat_weights *weights)
{
    if (loader->params.verify)
        TRY(qmat_gguf_verify(tensor));
    const uint64_t *shape = qmat_weights_get_info(weights)->shape;
    const uint64_t rows = shape[1] * shape[2] * shape[3];
    const uint64_t row_bytes = tensor->bytes / rows;
    const uint64_t step = roundup(howmany(CHUNK_BYTES, row_bytes), BAND_ROWS);
    for (uint64_t row = 0; row < rows; row += step) {
        const uint64_t count = MIN(step, rows - row);
        const uint8_t *blocks = (const uint8_t *) tensor->data + row * row_bytes;
        TRY(in_tensor(tensor, qmat_weights_write(weights, row, count, blocks)));
        TRY(advance(loader, count * row_bytes));
    }
    return QMAT_OK;
}

static enum qmat_status upload_tensor(struct loader *loader, const struct qmat_gguf_tensor *tensor,
                                      qmat_buffer *buffer)
{
    for (uint64_t at = 0; at < tensor->bytes; at += CHUNK_BYTES) {
        const uint64_t bytes = MIN(CHUNK_BYTES, tensor->bytes - at);
        const uint8_t *data = (const uint8_t *) tensor->data + at;
        TRY(in_tensor(tensor, qmat_buffer_write(buffer, at, data, bytes)));
        TRY(advance(loader, bytes));
    }
    return QMAT_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct loaded *) a)->name, ((const struct loaded *) b)->name);
}

static enum qmat_status load(struct loader *loader, qmat_device *device, const qmat_gguf *file,
                             qmat_model *model)
{
    for (size_t i = 0; i < model->count; i++)
        TRY(allocate(loader, device, &file->tensors[i], &model->loaded[i]));
    TRY(advance(loader, 0));
    for (size_t i = 0; i < model->count; i++) {
        const struct loaded *loaded = &model->loaded[i];
        if (loaded->weights && file->tensors[i].bytes)
            TRY(upload_weights(loader, &file->tensors[i], loaded->weights));
        if (loaded->tensor.buffer)
            TRY(upload_tensor(loader, &file->tensors[i], loaded->tensor.buffer));
    }
    qsort(model->loaded, model->count, sizeof *model->loaded, by_name);
    return QMAT_OK;
}

enum qmat_status qmat_model_load(qmat_device *device, const qmat_gguf *file,
                                 const struct qmat_model_params *params, qmat_model **model)
{
    REQUIRE(model, "the place for the model is NULL");
    *model = NULL;
    REQUIRE(device && file, "the device or the file is NULL");
    struct loader loader = {0};
    if (params)
        TRY(IMPORT(qmat_model_params, verify, &loader.params, params));
    qmat_model *made = calloc(1, sizeof *made + file->tensor_count * sizeof *made->loaded);
    if (!made)
        return NO_MEMORY();
    made->count = file->tensor_count;
    const enum qmat_status status = load(&loader, device, file, made);
    if (status == QMAT_OK)
        *model = made;
    else
        qmat_model_destroy(made);
    return status;
}

void qmat_model_destroy(qmat_model *model)
{
    for (size_t i = 0; model && i < model->count; i++) {
        qmat_weights_destroy(model->loaded[i].weights);
        qmat_buffer_destroy(model->loaded[i].tensor.buffer);
        free(model->loaded[i].name);
    }
    free(model);
}

static const struct loaded *find(const qmat_model *model, const char *name)
{
    const struct loaded *found = NULL;
    if (model && name)
        found = bsearch(&(struct loaded){.name = (char *) name}, model->loaded, model->count,
                        sizeof *found, by_name);
    if (!found)
        qmat_fail(QMAT_INVALID, "the model has no tensor '%.200s'", name ? name : "");
    return found;
}

const qmat_weights *qmat_model_get_weights(const qmat_model *model, const char *name)
{
    const struct loaded *found = find(model, name);
    if (found && !found->weights)
        qmat_fail(QMAT_INVALID, "tensor '%.200s' was not loaded as weights", name);
    return found ? found->weights : NULL;
}

const struct qmat_tensor *qmat_model_get_tensor(const qmat_model *model, const char *name)
{
    const struct loaded *found = find(model, name);
    if (found && !found->tensor.buffer)
        qmat_fail(QMAT_INVALID, "tensor '%.200s' was not loaded into a buffer", name);
    return found && found->tensor.buffer ? &found->tensor : NULL;
}
