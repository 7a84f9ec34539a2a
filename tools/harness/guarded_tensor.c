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

static uint64_t block_length(enum qmat_type type)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    return info ? info->block_weights : 1;
}

static uint64_t element_bytes(enum qmat_type type)
{
    return type_bytes(type, block_length(type));
}

struct qmat_tensor placed_tensor(enum qmat_type type, const uint64_t shape[QMAT_MAX_DIMS],
                                 struct placement placement)
{
    struct qmat_tensor tensor = {
        .size = sizeof tensor,
        .offset = element_bytes(type) * placement.offset,
        .type = type,
        .dims = QMAT_MAX_DIMS,
    };
    memcpy(tensor.shape, shape, sizeof tensor.shape);
    const uint64_t lengths[] = {shape[0] / block_length(type), shape[1], shape[2]};
    const unsigned first = placement.transposed ? 1 : 0;
    const unsigned inner = placement.interleaved ? 2 : 1 - first;
    const unsigned outer = 3 - first - inner;
    uint64_t *stride = tensor.stride;
    stride[first] = element_bytes(type) * (1 + placement.element_gap);
    stride[inner] = stride[first] * (lengths[first] + placement.row_gap);
    stride[outer] = stride[inner] * (lengths[inner] + placement.matrix_gap);
    stride[3] = stride[outer] * lengths[outer] + stride[inner] * placement.matrix_gap;
    return tensor;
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

/* Copies the elements from a dense array to an image of the buffer, or else the other way. */
static void move_elements(const struct qmat_tensor *tensor, void *to, const void *from,
                          bool to_image)
{
    const uint64_t element = element_bytes(tensor->type);
    const uint64_t row_bytes = type_bytes(tensor->type, tensor->shape[0]);
    const uint64_t run = tensor->stride[0] == element ? row_bytes : element;
    for (uint64_t row = 0; row < shape_rows(tensor->shape); row++) {
        uint64_t placed = row_offset(tensor, row);
        for (uint64_t dense = row * row_bytes; dense < (row + 1) * row_bytes; dense += run) {
            memcpy((uint8_t *) to + (to_image ? placed : dense),
                   (const uint8_t *) from + (to_image ? dense : placed), run);
            placed += tensor->stride[0];
        }
    }
}

/* The bytes of the buffer, for the caller to free(). */
static uint32_t *make_image(const struct guarded_tensor *guarded, uint32_t guard, const void *dense)
{
    uint64_t words = guarded->bytes / sizeof(uint32_t);
    uint32_t *image = must_alloc(words, sizeof *image);
    for (uint64_t i = 0; i < words; i++)
        image[i] = guard;
    if (dense)
        move_elements(&guarded->tensor, image, dense, true);
    return image;
}

static enum qmat_status write_image(const struct guarded_tensor *guarded, uint32_t guard,
                                    const void *dense)
{
    uint32_t *image = make_image(guarded, guard, dense);
    enum qmat_status status = qmat_buffer_write(guarded->tensor.buffer, 0, image, guarded->bytes);
    free(image);
    return status;
}

enum qmat_status guarded_create(qmat_device *device, enum qmat_type type,
                                const uint64_t shape[QMAT_MAX_DIMS], struct placement placement,
                                const void *dense, struct guarded_tensor *guarded)
{
    struct qmat_tensor *tensor = &guarded->tensor;
    *tensor = placed_tensor(type, shape, placement);
    uint64_t end = tensor->offset + tensor->stride[3] * shape[3];
    guarded->bytes = roundup(end + GUARD_BYTES, sizeof(uint32_t));
    enum qmat_status status = qmat_buffer_create(device, guarded->bytes, &tensor->buffer);
    return status ? status : guarded_write(guarded, dense);
}

enum qmat_status guarded_write(const struct guarded_tensor *guarded, const void *dense)
{
    return write_image(guarded, dense ? INPUT_GUARD : RESULT_GUARD, dense);
}

enum qmat_status guarded_write_result(const struct guarded_tensor *guarded, const void *dense)
{
    return write_image(guarded, RESULT_GUARD, dense);
}

enum qmat_status guarded_read(const struct guarded_tensor *guarded, void *dense, bool *intact)
{
    void *image = must_alloc(guarded->bytes, 1);
    enum qmat_status status = qmat_buffer_read(guarded->tensor.buffer, 0, image, guarded->bytes);
    move_elements(&guarded->tensor, dense, image, false);
    uint32_t *expected = make_image(guarded, RESULT_GUARD, dense);
    *intact = memcmp(image, expected, guarded->bytes) == 0;
    free(expected);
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
