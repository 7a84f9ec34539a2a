#include "guarded_tensor.h"

#include "matrices.h"
#include "util.h"

#include <stdlib.h>
#include <string.h>

#define GUARD_BYTES 4096

/* NaN as f32 and as a pair of f16 or bf16. Inputs and results have different ones, because
 * arithmetic propagates a NaN unchanged, and a stray write of it would otherwise go unnoticed. */
#define INPUT_GUARD 0xffffffffU
#define RESULT_GUARD 0x7fd57fd5U

static void set_strides(struct qmat_tensor *tensor, struct placement placement)
{
    unsigned inner = placement.interleaved ? 2 : 1;
    unsigned outer = placement.interleaved ? 1 : 2;
    tensor->stride[0] = type_bytes(tensor->type, 1);
    tensor->stride[inner] = tensor->stride[0] * (tensor->shape[0] + placement.row_gap);
    tensor->stride[outer] = tensor->stride[inner] * (tensor->shape[inner] + placement.matrix_gap);
    tensor->stride[3] =
        tensor->stride[outer] * tensor->shape[outer] + tensor->stride[inner] * placement.matrix_gap;
}

static uint64_t row_offset(const struct qmat_tensor *tensor, uint64_t row)
{
    uint64_t offset = tensor->offset;
    for (unsigned dim = 1; dim < QMAT_MAX_DIMS; dim++) {
        offset += row % tensor->shape[dim] * tensor->stride[dim];
        row /= tensor->shape[dim];
    }
    return offset;
}

enum qmat_status guarded_create(qmat_device *device, enum qmat_type type,
                                const uint64_t shape[QMAT_MAX_DIMS], struct placement placement,
                                const void *dense, struct guarded_tensor *guarded)
{
    struct qmat_tensor *tensor = &guarded->tensor;
    *tensor = (struct qmat_tensor){
        .size = sizeof *tensor,
        .offset = type_bytes(type, placement.offset),
        .type = type,
        .dims = QMAT_MAX_DIMS,
    };
    memcpy(tensor->shape, shape, sizeof tensor->shape);
    set_strides(tensor, placement);
    uint64_t end = tensor->offset + tensor->stride[3] * shape[3];
    guarded->bytes = roundup(end + GUARD_BYTES, sizeof(uint32_t));
    enum qmat_status status = qmat_buffer_create(device, guarded->bytes, &tensor->buffer);
    return status ? status : guarded_write(guarded, dense);
}

enum qmat_status guarded_write(const struct guarded_tensor *guarded, const void *dense)
{
    const struct qmat_tensor *tensor = &guarded->tensor;
    uint64_t row_bytes = type_bytes(tensor->type, tensor->shape[0]);
    uint64_t words = guarded->bytes / sizeof(uint32_t);
    uint32_t *image = must_alloc(words, sizeof *image);
    for (uint64_t i = 0; i < words; i++)
        image[i] = dense ? INPUT_GUARD : RESULT_GUARD;
    for (uint64_t row = 0; dense && row < shape_rows(tensor->shape); row++)
        memcpy((uint8_t *) image + row_offset(tensor, row),
               (const uint8_t *) dense + row * row_bytes, row_bytes);
    enum qmat_status status = qmat_buffer_write(tensor->buffer, 0, image, guarded->bytes);
    free(image);
    return status;
}

enum qmat_status guarded_read(const struct guarded_tensor *guarded, float *dense, bool *intact)
{
    const struct qmat_tensor *tensor = &guarded->tensor;
    uint64_t length = tensor->shape[0];
    uint64_t words = guarded->bytes / sizeof(uint32_t);
    uint32_t *image = must_alloc(words, sizeof *image);
    enum qmat_status status = qmat_buffer_read(tensor->buffer, 0, image, guarded->bytes);
    for (uint64_t row = 0; row < shape_rows(tensor->shape); row++) {
        uint32_t *elements = image + row_offset(tensor, row) / sizeof *image;
        memcpy(dense + row * length, elements, length * sizeof *dense);
        for (uint64_t i = 0; i < length; i++)
            elements[i] = RESULT_GUARD;
    }
    uint32_t changed = 0;
    for (uint64_t i = 0; i < words; i++)
        changed |= image[i] ^ RESULT_GUARD;
    *intact = !changed;
    free(image);
    return status;
}

void guarded_free(struct guarded_tensor *guarded)
{
    qmat_buffer_destroy(guarded->tensor.buffer);
    *guarded = (struct guarded_tensor){0};
}

struct qmat_tensor guarded_slice(const struct guarded_tensor *guarded, unsigned dim, uint64_t first,
                                 uint64_t count)
{
    struct qmat_tensor slice = guarded->tensor;
    slice.offset += first * slice.stride[dim];
    slice.shape[dim] = count;
    return slice;
}
